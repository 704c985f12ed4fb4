"""Confidence thresholds that follow the model as it learns."""

import torch
from torch import Tensor, nn

from fewlabel.state import Running


class AdaptiveThreshold(nn.Module):
    """The running mean confidence.

    With `per_class`, a class that is predicted less gets a lower threshold, as in FreeMatch.
    `clamp` bounds the threshold in use; the stored mean stays free.
    """

    def __init__(
        self,
        num_classes: int,
        momentum: float,
        *,
        per_class: bool = False,
        clamp: tuple[float, float] | None = None,
    ) -> None:
        super().__init__()
        self.clamp = clamp
        self.mean = Running(1 / num_classes, momentum)
        self.class_mean = Running(torch.full((num_classes,), 1 / num_classes), momentum) if per_class else None

    def forward(self, probs: Tensor) -> Tensor:
        """Update, then return whether each item reaches its threshold."""
        confidence, label = probs.max(-1)
        threshold = self.mean(confidence.mean())
        if self.class_mean is not None:
            class_mean = self.class_mean(probs.mean(0))
            threshold = threshold * class_mean[label] / class_mean.max()
        return confidence >= (threshold if self.clamp is None else threshold.clamp(*self.clamp))
