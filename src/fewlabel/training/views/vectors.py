"""Views of fixed feature vectors, which have no pixels left to change."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewlabel.device import to_device
from fewlabel.models.geometry import nearest

MAX_CANDIDATES = 8192
"""Neighbors come from a sample this large, so that their cost is linear in the number of items."""
NEIGHBORS = 10
MASKS = 1024


class VectorViews:
    """Weak: the vector itself. Strong: a short random walk among neighbors, then some features dropped.

    A second weak view only drops features, and a medium one walks a single step.
    """

    def __init__(self, vectors: Tensor, rng: np.random.Generator, *, hops: int, dropout: float) -> None:
        self.vectors, self.rng, self.hops = vectors, rng, hops
        # Drawing a ready mask is far cheaper than drawing every feature's fate.
        self.masks = self._on_device(rng.random((MASKS, vectors.shape[1])) >= dropout).float()
        if hops:
            candidates = self._on_device(rng.permutation(len(vectors))[:MAX_CANDIDATES])
            similarity, index = nearest(vectors, candidates, NEIGHBORS)
            # An item moves only to a neighbor that finds it near too, which keeps a rare class from
            # draining into a common one.
            mutual = similarity >= similarity[:, -1][index]
            itself = torch.arange(len(vectors), device=self.device)[:, None]
            self.moves = torch.where(mutual, index, itself)

    @property
    def device(self) -> torch.device:
        return self.vectors.device

    def __call__(self, name: str, indices: Tensor) -> Tensor:
        if name in ("plain", "weak"):
            return self.vectors.index_select(0, indices)
        for _ in range({"weak2": 0, "medium": min(self.hops, 1)}.get(name, self.hops)):
            indices = self.moves[indices, self._draw(self.moves.shape[1], len(indices))]
        masks = self.masks.index_select(0, self._draw(MASKS, len(indices)))
        return F.normalize(self.vectors.index_select(0, indices).mul_(masks), dim=1)

    def _draw(self, choices: int, count: int) -> Tensor:
        return self._on_device(self.rng.integers(choices, size=count))

    def _on_device(self, values: np.ndarray) -> Tensor:
        return to_device(values, self.device)
