"""The classifier that is trained on fixed vectors."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.models.geometry import class_directions


class CosineHead(nn.Module):
    """Logits are a unit vector's scaled similarity to each class's prototype.

    Several prototypes let a class have parts. Their lengths are then free, for sharp borders between close classes.
    """

    SCALE = 16

    def __init__(self, width: int, num_classes: int, per_class: int = 1) -> None:
        super().__init__()
        self.per_class = per_class
        self.prototypes = nn.Parameter(torch.zeros(per_class * num_classes, width))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *others: Any) -> None:
        """Saved weights say how many prototypes a class has."""
        classes, saved = len(self.prototypes) // self.per_class, state.get(f"{prefix}prototypes", self.prototypes)
        if (per_class := max(len(saved) // classes, 1)) != self.per_class:
            self.per_class = per_class
            self.prototypes = nn.Parameter(self.prototypes.new_zeros(per_class * classes, self.prototypes.shape[1]))
        super()._load_from_state_dict(state, prefix, *others)

    @torch.no_grad()
    def start_at_class_means(self, vectors: Tensor, labels: Tensor) -> None:
        """Several prototypes of a class each lean towards another of its items."""
        starts = class_directions(vectors, labels).repeat(self.per_class, 1)
        if self.per_class > 1:
            counts = labels.bincount()
            turns = torch.arange(self.per_class, device=labels.device)[:, None] % counts
            items = labels.argsort(stable=True)[counts.cumsum(0) - counts + turns].flatten()
            starts += 0.1 * vectors[items] + 0.02 * F.normalize(torch.randn_like(starts), dim=1)
        self.prototypes.copy_(F.normalize(starts, dim=1))

    def forward(self, x: Tensor) -> Tensor:
        if self.per_class == 1:
            return F.linear(x, self.SCALE * F.normalize(self.prototypes, dim=1))
        return F.linear(x, self.SCALE * self.prototypes).unflatten(-1, (self.per_class, -1)).logsumexp(-2)
