"""Keeping memory use low, and reusing it."""

import ctypes
import platform

import torch


def has_room(device: torch.device, size: int) -> bool:
    """Whether so many bytes would leave most of a GPU's free memory for training."""
    return device.type != "cuda" or size < torch.cuda.mem_get_info(device)[0] / 3


def keep_freed_memory() -> None:
    """Make glibc reuse freed blocks, where it would return each large tensor to the kernel and fault it back.

    This lasts for the whole process, so the command calls it and the library does not.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 1 << 30)
        libc.mallopt(trim_threshold, (1 << 31) - 1)


def return_freed_memory() -> None:
    """Between stages whose tensors differ in size, so that one's leftovers do not add to the next one's peak."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
