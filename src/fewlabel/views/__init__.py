"""Views of the training data: `plain` and those that methods ask for, made in batches on the training device."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor


class Views(Protocol):
    @property
    def device(self) -> torch.device: ...

    def __call__(self, name: str, indices: Tensor) -> Tensor:
        """The network's input for the items at `indices`, with fresh random choices for each."""


@dataclass(frozen=True)
class Substituted:
    """Gives other views in place of some that are asked for."""

    views: Views
    instead: Mapping[str, str]

    @property
    def device(self) -> torch.device:
        return self.views.device

    def __call__(self, name: str, indices: Tensor) -> Tensor:
        return self.views(self.instead.get(name, name), indices)
