"""Layers whose sizes follow from the data."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn


def in_blocks(work: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
    """For work that takes much memory for each row. An exported graph has no loop."""
    return work(rows) if torch.compiler.is_exporting() else torch.cat(list(map(work, rows.split(512))))


class Fitted(nn.Module):
    """Its buffers, and those of its parts, take the shape and type of the saved ones."""

    def __init__(self, *buffers: str) -> None:
        super().__init__()
        for name in buffers:
            self.register_buffer(name, torch.zeros(0))

    def _load_from_state_dict(self, state: Mapping[str, Tensor], prefix: str, *others: Any) -> None:
        for name, _ in list(self.named_buffers()):
            path, _, own = name.rpartition(".")
            setattr(self.get_submodule(path), own, torch.empty_like(state[prefix + name]))
        super()._load_from_state_dict(state, prefix, *others)
