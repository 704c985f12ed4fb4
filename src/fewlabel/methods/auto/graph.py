"""Items joined to their nearest neighbors."""

import warnings

import torch
import torch.nn.functional as F
from torch import Tensor

from fewlabel.models.geometry import nearest

NEIGHBORS = 12
ONE_SIDED = 0.5
"""The weight of an edge that only one of its ends chose. Those lead out of rare classes."""


class Graph:
    def __init__(self, points: Tensor) -> None:
        """`points` are at least two unit vectors."""
        everyone = torch.arange(len(points))
        similarity, index = nearest(points, everyone, min(NEIGHBORS, len(points) // 8 + 1))
        distance = (1 - similarity).clamp(min=1e-6)
        mutual = similarity >= similarity[:, -1][index]
        weights = (torch.exp(-2 * distance / distance[:, -1:]) * torch.where(mutual, 1, ONE_SIDED)).flatten().repeat(2)
        edges = torch.stack([everyone.repeat_interleave(index.shape[1]), index.flatten()])
        edges = torch.cat([edges, edges.flip(0)], dim=1)
        degree = torch.zeros(len(points)).index_add_(0, edges[0], weights)
        with torch.sparse.check_sparse_tensor_invariants(), warnings.catch_warnings(action="ignore"):  # CSR is "beta".
            walk = torch.sparse_coo_tensor(edges, weights / degree[edges[0]], (len(points),) * 2)
            self._walk = walk.coalesce().to_sparse_csr()

    def around(self, values: Tensor) -> Tensor:
        """The mean of each item's neighbors' rows."""
        return self._walk @ values

    def smooth(self, values: Tensor, reach: float, steps: int) -> Tensor:
        """The mean of the rows that a random walk ends at, if it goes on with probability `reach`."""
        smoothed = values
        for _ in range(steps):
            smoothed = torch.addmm(values, self._walk, smoothed, beta=1 - reach, alpha=reach)
        return smoothed

    def cut(self, scores: Tensor) -> float:
        """The share of edges between predicted classes, relative to that of a random labeling with the same counts."""
        member = F.one_hot(scores.argmax(1), scores.shape[1]).float()
        crossing, by_chance = 1 - (member * self.around(member)).sum(1).mean(), 1 - member.mean(0).square().sum()
        return float((crossing + 1e-4) / (by_chance + 1e-4))

    def leaks(self, scores: Tensor) -> Tensor:
        """Like `cut`, for the edges that leave each predicted class."""
        member = F.one_hot(scores.argmax(1), scores.shape[1]).float()
        staying = (member * self.around(member)).sum(0) / member.sum(0).clamp(min=1)
        return (1 - staying) / (1 - member.mean(0)).clamp(min=1e-4)
