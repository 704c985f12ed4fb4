"""Views of the training data: `plain` and those that methods ask for, made in batches on the training device."""

from typing import Protocol

import torch
from torch import Tensor


class Views(Protocol):
    @property
    def device(self) -> torch.device: ...

    def __call__(self, name: str, indices: Tensor) -> Tensor:
        """The network's input for the items at `indices`, with fresh random choices for each."""
