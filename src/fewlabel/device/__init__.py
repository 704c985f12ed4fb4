"""The machine: its accelerator, its memory, and the other processes of a run."""

from fewlabel.device.hardware import Hardware, to_device
from fewlabel.device.memory import keep_freed_memory

__all__ = ["Hardware", "keep_freed_memory", "to_device"]
