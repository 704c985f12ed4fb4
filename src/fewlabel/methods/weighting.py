"""Soft weights for pseudo-labels."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.state import Running


class TruncatedGaussian(nn.Module):
    """Weight 1 at or above the running mean confidence, and a Gaussian tail below it.

    With `per_class`, each predicted class has its own mean and variance.
    """

    def __init__(self, num_classes: int, momentum: float, n_sigma: float, *, per_class: bool = False) -> None:
        super().__init__()
        self.n_sigma = n_sigma
        self.groups = num_classes if per_class else 1
        self.mean = Running(torch.full((self.groups,), 1 / num_classes), momentum)
        self.variance = Running(torch.ones(self.groups), momentum)

    def forward(self, probs: Tensor, observed: Tensor) -> Tensor:
        """Update the statistics from the probabilities `observed`, then weigh the rows of `probs`."""
        confidence, group = self._confidence_and_group(observed)
        member = F.one_hot(group, self.groups).float()
        count = member.sum(0)
        mean = (member * confidence[:, None]).sum(0) / count.clamp(min=1)
        variance = (member * (confidence[:, None] - mean).square()).sum(0) / (count - 1).clamp(min=1)
        # A group with too few items for a statistic keeps the one it has.
        mean = self.mean(torch.where(count > 0, mean, self.mean.value))
        variance = self.variance(torch.where(count > 1, variance, self.variance.value))

        confidence, group = self._confidence_and_group(probs)
        shortfall = self.n_sigma * (mean[group] - confidence).clamp(min=0)
        return torch.exp(-shortfall.square() / (2 * variance[group].clamp(min=1e-12)))

    def _confidence_and_group(self, probs: Tensor) -> tuple[Tensor, Tensor]:
        confidence, label = probs.max(-1)
        return confidence, label % self.groups
