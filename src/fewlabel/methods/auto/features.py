"""The forms in which a survey looks at its items."""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from fewlabel.methods.auto.graph import Graph
from fewlabel.models.geometry import principal_components

SMALLEST_WIDTH, LARGEST_WIDTH = 256, 1024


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
    """Near 1 if the points lie in too few dimensions for straight borders between the classes, and near 0 if not."""

    @classmethod
    def of(cls, points: Tensor, num_classes: int = 2) -> Self:
        """`points` are at least two centered unit vectors."""
        width = min(max(SMALLEST_WIDTH, 4 * num_classes), LARGEST_WIDTH)
        curved = linear = principal_components(points, width)
        variances = linear.square().mean(0)
        dimensions = float(variances.sum().square() / variances.square().sum().clamp(min=1e-12))
        flatness = 1 / (1 + (dimensions / max(12, 0.8 * num_classes)) ** 2)
        if flatness > 0.1:
            bumps = _bumps(linear, min(3 * width - 2 * SMALLEST_WIDTH, LARGEST_WIDTH))
            curved = principal_components(F.normalize(torch.cat([linear, 2 * flatness * bumps], 1), dim=1), width)
        graph = Graph(F.normalize(linear, dim=1))
        # Slight whitening keeps the few largest directions from deciding everything.
        whitened = F.normalize(curved / curved.square().mean(0).clamp(min=1e-6) ** 0.12, dim=1)
        return cls(linear, curved, F.normalize(graph.smooth(whitened, 0.9, 10), dim=1), graph, flatness)


def _bumps(points: Tensor, landmarks: int) -> Tensor:
    """Features whose inner products approximate a Gaussian kernel, from some of the points as landmarks."""
    chosen = torch.linspace(0, len(points) - 1, min(len(points), landmarks)).long()
    distances = torch.cdist(points, points[chosen]).square()
    kernel = (-distances / (0.3 * distances.mean()).clamp(min=1e-6)).exp()
    values, vectors = torch.linalg.eigh(kernel[chosen].double())
    bumps = kernel @ (vectors / (values.clamp(min=0) + 0.01).sqrt()).float()
    bumps -= bumps.mean(0)
    return bumps / bumps.norm(dim=1).mean().clamp(min=1e-6)
