"""The forms in which a survey looks at its items."""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from fewlabel.geometry import principal_components
from fewlabel.survey.graph import Graph

WIDTH, LANDMARKS = 256, 256


@dataclass(frozen=True)
class Features:
    linear: Tensor
    """The leading components."""
    curved: Tensor
    """The same, with room for curved borders if the points lie in few dimensions."""
    smoothed: Tensor
    """`curved`, averaged over the graph."""
    graph: Graph
    flatness: float
    """Near 1 for points in a few dimensions, where straight borders do not suffice, and near 0 for many."""

    @classmethod
    def of(cls, points: Tensor, width: int = WIDTH) -> Self:
        """`points` are at least two centered unit vectors."""
        curved = linear = principal_components(points, width)
        variances = linear.square().mean(0)
        flatness = float(1 / (1 + (variances.sum().square() / variances.square().sum().clamp(min=1e-12) / 12) ** 2))
        if flatness > 0.1:
            curved = principal_components(
                F.normalize(torch.cat([linear, 2 * flatness * _bumps(linear)], 1), dim=1), width
            )
        graph = Graph(F.normalize(linear, dim=1))
        # Slight whitening keeps the few largest directions from deciding everything.
        whitened = F.normalize(curved / curved.square().mean(0).clamp(min=1e-6) ** 0.12, dim=1)
        return cls(linear, curved, F.normalize(graph.smooth(whitened, 0.9, 10), dim=1), graph, flatness)


def _bumps(points: Tensor) -> Tensor:
    """Features whose inner products approximate a Gaussian kernel, from some of the points as landmarks."""
    chosen = torch.linspace(0, len(points) - 1, min(len(points), LANDMARKS)).long()
    distances = torch.cdist(points, points[chosen]).square()
    kernel = (-distances / (0.3 * distances.mean()).clamp(min=1e-6)).exp()
    values, vectors = torch.linalg.eigh(kernel[chosen].double())
    bumps = kernel @ (vectors / (values.clamp(min=0) + 0.01).sqrt()).float()
    bumps -= bumps.mean(0)
    return bumps / bumps.norm(dim=1).mean().clamp(min=1e-6)
