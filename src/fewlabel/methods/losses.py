"""Losses with one value per row, from logits and a target of classes or probabilities."""

import torch.nn.functional as F
from torch import Tensor


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return F.cross_entropy(logits, target, reduction="none")


def generalized_cross_entropy(logits: Tensor, target: Tensor, q: float) -> Tensor:
    """(1 - p^q) / q. It is bounded by 1 / q, so a wrong target does limited harm."""
    probability = logits.softmax(-1).gather(1, target[:, None]).squeeze(1)
    return (1 - probability.clamp(min=1e-7) ** q) / q


def squared_error(logits: Tensor, target: Tensor) -> Tensor:
    """The mean over classes of the squared difference in probability."""
    return (logits.softmax(-1) - target).square().mean(-1)


def kl_divergence(logits: Tensor, target: Tensor, temperature: float = 1.0) -> Tensor:
    """KL(target ‖ softmax(logits / temperature))."""
    return F.kl_div((logits / temperature).log_softmax(-1), target, reduction="none").sum(-1)


def sharpen(probs: Tensor, temperature: float) -> Tensor:
    """Probabilities raised to the power 1 / temperature and normalized."""
    return (probs.log() / temperature).softmax(-1)


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """The mean of the `values` that a 0/1 mask selects, or 0 if it selects none."""
    return (values * weights).sum() / weights.sum().clamp(min=1)
