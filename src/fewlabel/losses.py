"""Losses with one value per row, from logits and class indices."""

import torch.nn.functional as F
from torch import Tensor


def cross_entropy(logits: Tensor, target: Tensor) -> Tensor:
    return F.cross_entropy(logits, target, reduction="none")


def generalized_cross_entropy(logits: Tensor, target: Tensor, q: float) -> Tensor:
    """(1 - p^q) / q. It is bounded by 1 / q, so a wrong target does limited harm."""
    probability = logits.softmax(-1).gather(1, target[:, None]).squeeze(1)
    return (1 - probability.clamp(min=1e-7) ** q) / q
