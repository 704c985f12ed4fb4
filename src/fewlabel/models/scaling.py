"""Layers that bring raw input to the scale a network expects. Their statistics are saved with the model."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.models.geometry import between_classes, class_directions

LUMA = (0.299, 0.587, 0.114)


class PixelScale(nn.Module):
    """From uint8 images shaped (N, H, W, C) to standardized, channels-last (N, C, H, W)."""

    mean: Tensor
    std: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("std", torch.ones(channels))

    def set(self, mean: Sequence[float], std: Sequence[float]) -> Self:
        """Use these statistics of pixels that run from 0 to 1."""
        self.mean.copy_(255 * torch.tensor(mean))
        self.std.copy_(255 * torch.tensor(std))
        return self

    def fit(self, images: Tensor, rows: np.ndarray) -> Self:
        stride = max(len(rows) * images[0].numel() // 2**23, 1)
        pixels = images[rows[::stride].copy()].flatten(0, 2) / 255
        return self.set(pixels.mean(0).tolist(), pixels.std(0).clamp(min=1 / 255).tolist())

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[-1] > len(self.mean):  # Color images for a network that was trained on grey ones.
            images = (images * images.new_tensor(LUMA, dtype=torch.float32)).sum(-1, keepdim=True).round()
        return (images - self.mean).div_(self.std).permute(0, 3, 1, 2)


class FeatureScale(nn.Module):
    """From features in any units to unit vectors. A missing value becomes its column's median.

    One constant coordinate is added first. It is lost among many features, but with few it keeps apart
    items that lie in the same direction from the center.
    """

    center: Tensor
    spread: Tensor
    filler: Tensor
    LIFT = 0.5
    OUTLIER = 3
    INDICATOR = 3

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("center", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.register_buffer("filler", torch.zeros(width))

    def fit(self, features: Tensor, labels: Tensor) -> Self:
        """Measure the columns on all items, and center between the classes. `labels` is -1 for the pool."""
        sample = features[:: max(len(features) // 4096, 1)]
        self.filler.copy_(sample[:: len(sample) // 512 + 1].nanmedian(0).values.nan_to_num())
        if features.sum().isnan():
            features, sample = self._filled(features), self._filled(sample)
        trimmed = len(sample) // 100
        ordered = sample.sort(0).values
        low, high = ordered[trimmed], ordered[-1 - trimmed]
        # A column that seldom varies is measured by its whole range, and a constant one is left out.
        spread = torch.where(high > low, high - low, features.amax(0) - features.amin(0))
        # A column of only 0 and 1 varies far more within its range than a measurement does.
        spread = torch.where(((sample == 0) | (sample == 1)).all(0), self.INDICATOR * spread, spread)
        self.spread.copy_(torch.where(spread > 0, spread, torch.inf))

        if not (known := labels >= 0).any():
            self.center.copy_(sample.clamp(low - spread, high + spread).mean(0))
            return self
        points = torch.cat([features[known], sample]).clamp(low - spread, high + spread)
        labels = labels[known]
        self.center.copy_(between_classes(points[: len(labels)], labels))
        # A few labels place the center only roughly, so the sample joins in, under its nearest class.
        given, others = self(points).split([len(labels), len(sample)])
        guesses = (others @ class_directions(given, labels).T).argmax(1)
        self.center.copy_(between_classes(points, torch.cat([labels, guesses])))
        return self

    def _filled(self, features: Tensor) -> Tensor:
        return torch.where(features.isnan(), self.filler, features)

    def forward(self, features: Tensor) -> Tensor:
        scaled = self._filled(features).sub_(self.center).div_(self.spread).clamp_(-self.OUTLIER, self.OUTLIER)
        return F.normalize(F.pad(scaled, (0, 1), value=self.LIFT), dim=1)
