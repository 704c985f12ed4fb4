"""Layers whose sizes follow from the data."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn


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
