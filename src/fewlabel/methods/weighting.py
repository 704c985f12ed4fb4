"""Soft weights for pseudo-labels."""

from collections.abc import Callable
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.methods.state import Running

Shape = Literal["truncated-gaussian", "gaussian", "laplacian", "quadratic", "linear"]
SHAPES: dict[Shape, Callable[[Tensor, Tensor], Tensor]] = {
    # From the confidence, and how many widths it lies below the mean.
    "truncated-gaussian": lambda confidence, below: torch.exp(-below.clamp(min=0).square() / 2),
    "gaussian": lambda confidence, below: torch.exp(-below.square() / 2),
    "laplacian": lambda confidence, below: torch.exp(-below.abs()),
    "quadratic": lambda confidence, below: confidence.square(),
    "linear": lambda confidence, below: confidence,
}


class SoftWeights(nn.Module):
    """SoftMatch's: weight 1 at or above the running mean confidence, and a Gaussian tail below it.

    With `per_class`, each predicted class has its own mean and variance. `fixed_mean` and `fixed_std` replace the
    estimates.
    """

    def __init__(
        self,
        num_classes: int,
        momentum: float,
        n_sigma: float = 2.0,
        *,
        shape: Shape = "truncated-gaussian",
        per_class: bool = False,
        fixed_mean: float | None = None,
        fixed_std: float | None = None,
    ) -> None:
        super().__init__()
        self.n_sigma, self.shape = n_sigma, shape
        self.groups = num_classes if per_class else 1
        ones = torch.ones(self.groups)
        self.mean = Running(ones / num_classes, momentum) if fixed_mean is None else Running(ones * fixed_mean, 1)
        self.variance = Running(ones, momentum) if fixed_std is None else Running(ones * fixed_std**2, 1)

    def forward(self, probs: Tensor, ids: Tensor, observed: Tensor | None = None) -> Tensor:
        """Update the statistics, from the probabilities `observed` if given, then weigh the rows of `probs`."""
        confidence, group = self._confidence_and_group(probs if observed is None else observed)
        member = F.one_hot(group, self.groups).float()
        count = member.sum(0)
        mean = (member * confidence[:, None]).sum(0) / count.clamp(min=1)
        variance = (member * (confidence[:, None] - mean).square()).sum(0) / (count - 1).clamp(min=1)
        # A group with too few items for a statistic keeps the one it has.
        mean = self.mean(torch.where(count > 0, mean, self.mean.value))
        variance = self.variance(torch.where(count > 1, variance, self.variance.value))

        confidence, group = self._confidence_and_group(probs)
        below = self.n_sigma * (mean[group] - confidence) / variance[group].clamp(min=1e-12).sqrt()
        return SHAPES[self.shape](confidence, below)

    def _confidence_and_group(self, probs: Tensor) -> tuple[Tensor, Tensor]:
        confidence, label = probs.max(-1)
        return confidence, label % self.groups
