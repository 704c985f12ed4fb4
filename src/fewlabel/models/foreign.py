"""Scoring items for belonging to none of the classes."""

from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.models.geometry import between_classes, class_directions


class Foreignness(nn.Module):
    """From features to a score from 0 to 1, which passes a half where an item is far less familiar than the labels.

    An item is familiar if it is near the core of a class, and unlike the parts of the pool that no label reaches.
    """

    origin: Tensor
    cores: Tensor
    direction: Tensor
    border: Tensor
    softness: Tensor

    def __init__(self, width: int, num_classes: int) -> None:
        super().__init__()
        shapes = {
            "origin": (width,),
            "cores": (num_classes, width),
            "direction": (width,),
            "border": (),
            "softness": (),
        }
        for name, shape in shapes.items():
            self.register_buffer(name, torch.zeros(shape))

    def center(self, features: Tensor, labels: Tensor) -> Tensor:
        """Set the origin from the first rows, which have `labels`, and return unit vectors from there."""
        self.origin.copy_(between_classes(features[: len(labels)], labels))
        return self._points(features)

    def fit(self, features: Tensor, smoothed: Tensor, guesses: Tensor, labels: Tensor) -> Self:
        """`smoothed` are the features averaged over neighbors, and `guesses` a class for every row."""
        points, known = self._points(features), len(labels)
        guesses = torch.cat([labels, guesses[known:]])
        reach = (smoothed * class_directions(smoothed[:known], labels)[guesses]).sum(1)
        self.cores.copy_(class_directions(points * (reach.clamp(min=0.01)[:, None] ** 12), guesses))
        self.direction.copy_(0.7 * _regress(points, reach - reach.mean()))
        # The labeled items shaped the cores, so the better half of the pool also says what is usual.
        familiarity = self._familiarity(points)
        usual = torch.cat([familiarity[:known], familiarity.topk((len(points) + 1) // 2).values[::8]])
        # Familiarity varies more among few features, and few labels or a small pool understate how much.
        spread = familiarity[:known].std().clamp(min=max(0.06, 0.8 / points.shape[1] ** 0.5))
        allowance = (2.3 + 3 * len(self.cores) / known + 50 * len(self.cores) / len(points)) * spread
        self.border.copy_(torch.minimum(usual.mean(), familiarity[:known].mean()) - allowance)
        self.softness.copy_(spread * 0.7)
        return self

    def _points(self, features: Tensor) -> Tensor:
        return F.normalize(features - self.origin, dim=1)

    def _familiarity(self, points: Tensor) -> Tensor:
        return (points @ self.cores.T).amax(1) + points @ self.direction

    def forward(self, features: Tensor) -> Tensor:
        return ((self.border - self._familiarity(self._points(features))) / self.softness).sigmoid()


def _regress(points: Tensor, target: Tensor) -> Tensor:
    penalty = 1e-3 * len(points)
    if len(points) < points.shape[1]:
        return points.T @ torch.linalg.solve(points @ points.T + penalty * torch.eye(len(points)), target)
    return torch.linalg.solve(points.T @ points + penalty * torch.eye(points.shape[1]), points.T @ target)
