"""Sharing one run among the processes that `torchrun` starts. In a single process, all of this does nothing.

Every process builds the same batch and runs the same method on all of it. Only the passes through the network are
split by rows, so a method's state is the same everywhere without the method knowing.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from fewlabel.common.errors import InputError, first_line

_joined = ContextVar("joined", default=False)


def size() -> int:
    return dist.get_world_size() if _joined.get() else 1


def rank() -> int:
    return dist.get_rank() if _joined.get() else 0


@contextmanager
def joined(device: str) -> Iterator[None]:
    """Work together with the other processes, in the program's own process group if it has one."""
    if ours := not dist.is_initialized():
        if on_gpus := device != "cpu" and torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
        try:
            dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpus else "gloo")
        except ValueError as error:
            raise InputError(f"Cannot join the other processes: {first_line(error)}. Start with torchrun.") from None
    token = _joined.set(True)
    try:
        yield
    finally:
        _joined.reset(token)
        if ours:
            dist.destroy_process_group()


@contextmanager
def alone() -> Iterator[None]:
    """Work that each process does for itself."""
    token = _joined.set(False)
    try:
        yield
    finally:
        _joined.reset(token)


def from_everyone[T](value: T) -> list[T]:
    """Each process's value, in the order of their ranks."""
    values = [value] * size()
    if size() > 1:
        dist.all_gather_object(values, value)
    return values


def from_first[T](value: T) -> T:
    """The first process's value, for what only it knows and for what depends on a clock."""
    box = [value]
    if size() > 1:
        dist.broadcast_object_list(box)
    return box[0]


def average(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor with its mean over the processes."""
    flat = torch.cat([tensor.flatten() for tensor in tensors]) / size()
    dist.all_reduce(flat)
    for tensor, mean in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(mean.view(tensor.shape))


class _Gather(torch.autograd.Function):
    """All processes' rows. Each gets the gradient of its own, scaled so that the mean over processes is the whole."""

    @staticmethod
    def forward(_: Any, rows: Tensor) -> Tensor:
        parts = rows.new_empty(size(), *rows.shape)
        dist.all_gather(list(parts), rows.contiguous())
        return parts.flatten(0, 1)

    @staticmethod
    def backward(_: Any, gradient: Tensor) -> Tensor:
        # A GPU's backward pass runs on another thread, which has not joined.
        return gradient.chunk(dist.get_world_size())[dist.get_rank()] * dist.get_world_size()


@contextmanager
def splitting_rows(*modules: nn.Module) -> Iterator[None]:
    """Each process runs these modules on its share of any input's rows, and all get the whole output."""
    counts: list[int] = []

    def take(_: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        (x,) = inputs
        counts.append(len(x))
        share = max(-(-len(x) // size()), 2)  # Equal shares keep the random streams alike, and BatchNorm needs two.
        return x[torch.arange(rank() * share, (rank() + 1) * share, device=x.device) % len(x)]

    def join(_: nn.Module, __: Any, output: Tensor) -> Tensor:
        return _Gather.apply(output)[: counts.pop()]

    hooks = [
        hook
        for module in (modules if size() > 1 else ())
        if not isinstance(module, nn.Identity)
        for hook in (module.register_forward_pre_hook(take), module.register_forward_hook(join))
    ]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()
