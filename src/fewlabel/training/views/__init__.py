"""Views of the training data: `plain` and those that methods ask for, made in batches on the training device."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from fewlabel.device import Hardware
from fewlabel.models.inference import in_chunks
from fewlabel.models.network import Layers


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


class Subset:
    """Views that hold only some rows, asked for by those rows' own numbers."""

    def __init__(self, views: Views, rows: np.ndarray) -> None:
        self._views, self.device = views, views.device
        self._places = torch.zeros(rows[-1] + 1, dtype=torch.long, device=views.device)
        self._places[rows] = torch.arange(len(rows), device=views.device)

    def __call__(self, name: str, indices: Tensor) -> Tensor:
        return self._views(name, self._places[indices])


def rows_of(inputs: Tensor, rows: np.ndarray) -> Tensor:
    """These ascending rows, without a copy if they are all."""
    return inputs if len(rows) == len(inputs) else inputs[rows]


def apply(layers: Layers, views: Views, view: str, indices: Tensor, hardware: Hardware) -> Tensor:
    """The output of `layers` for one view of the items at `indices`."""
    return in_chunks(layers, partial(views, view), indices, hardware)
