"""Where and in which precision networks run."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Self

import numpy as np
import torch

from fewlabel.common.config import Precision
from fewlabel.common.errors import InputError, first_line


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype
    fault: str | None = None
    """Why the machine's accelerator is not used."""

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Self:
        """The accelerator if there is one that works, and bfloat16 where it has instructions of its own."""
        name = str(torch.accelerator.current_accelerator(check_available=True) or "cpu") if device == "auto" else device
        chosen, fault = torch.device("cpu"), None
        try:
            chosen = _working(name)
        except (RuntimeError, AssertionError, ImportError) as error:
            if device != "auto":
                raise InputError(f"Cannot use device {device!r}: {first_line(error)}. Set device=cpu.") from None
            fault = f"Using the CPU, since this build of PyTorch cannot use the GPU: {first_line(error)}."
        if precision == "auto":
            precision = "bfloat16" if _has_bfloat16(chosen) else "float32"
        return cls(chosen, getattr(torch, precision), fault)

    def can_compile(self) -> bool:
        """Compiling for a GPU takes Triton, a card that it supports, and a C compiler for its launchers."""
        has_tools = find_spec("triton") and (shutil.which("gcc") or shutil.which("clang"))
        return bool(has_tools) and torch.cuda.get_device_capability(self.device) >= (8, 0)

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


def _working(name: str) -> torch.device:
    """A card that PyTorch was not built for gives memory, and fails only when a kernel runs."""
    (probe := torch.ones(2, device=name)).add(1).cpu()
    return probe.device


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
