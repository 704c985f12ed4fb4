"""Where and in which precision networks run."""

import ctypes
import platform
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Self

import numpy as np
import torch

from fewlabel.config import Precision
from fewlabel.errors import InputError, first_line


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Self:
        """The accelerator if there is one, and bfloat16 where it has instructions of its own."""
        if device == "auto":
            device = str(torch.accelerator.current_accelerator(check_available=True) or "cpu")
        try:
            chosen = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError, ImportError) as error:
            raise InputError(f"Cannot use device {device!r}: {first_line(error)}. Set device=cpu.") from None
        if precision == "auto":
            precision = "bfloat16" if _has_bfloat16(chosen) else "float32"
        return cls(chosen, getattr(torch, precision))

    @property
    def precision(self) -> Precision:
        return "bfloat16" if self.dtype == torch.bfloat16 else "float32"

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16)

    def place(self, module: torch.nn.Module) -> torch.nn.Module:
        return module.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """PyTorch's random streams start from `seed`, and are put back afterwards."""
        devices = [] if self.device.type == "cpu" else [self.device]
        with torch.random.fork_rng(devices, device_type=self.device.type if devices else "cuda"):
            torch.default_generator.manual_seed(seed)
            for device in devices:
                state = torch.Generator(device).manual_seed(seed).get_state()
                torch.get_device_module(device).set_rng_state(state, device)
            yield

    def random_state(self) -> dict[str, torch.Tensor]:
        state = {"cpu": torch.get_rng_state()}
        if self.device.type != "cpu":
            state[self.device.type] = torch.get_device_module(self.device).get_rng_state(self.device)
        return state

    def set_random_state(self, state: Mapping[str, torch.Tensor]) -> None:
        torch.set_rng_state(state["cpu"])
        if self.device.type != "cpu":
            torch.get_device_module(self.device).set_rng_state(state[self.device.type], self.device)

    def wait(self) -> None:
        """Let queued work finish, so that a clock can be read."""
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)


def to_device(values: np.ndarray, device: torch.device, dtype: torch.dtype | None = None) -> torch.Tensor:
    """Values drawn on the host. From pinned memory, the copy does not wait for a GPU's queued work."""
    tensor = torch.from_numpy(values).to(dtype)
    # Only CUDA keeps the host's memory alive until a copy that does not block has read it.
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


@contextmanager
def fastest_kernels() -> Iterator[None]:
    """cuDNN times its convolutions and keeps the fastest, which pays when shapes repeat."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


def has_room(device: torch.device, size: int) -> bool:
    """Whether so many bytes would leave most of a GPU's free memory for training."""
    return device.type != "cuda" or size < torch.cuda.mem_get_info(device)[0] / 3


def can_compile() -> bool:
    """Compiling for a GPU takes Triton, and a C compiler for its launchers."""
    return bool(find_spec("triton") and (shutil.which("gcc") or shutil.which("clang")))


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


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
