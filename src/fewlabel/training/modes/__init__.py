"""The `--train` modes. Each has its settings, and says how a network starts and which views it learns from."""

from fewlabel.training.modes.base import Mode
from fewlabel.training.modes.finetune import Finetune
from fewlabel.training.modes.head import Head
from fewlabel.training.modes.scratch import Scratch

MODES: dict[str, type[Mode]] = {mode.name: mode for mode in (Head, Finetune, Scratch)}
