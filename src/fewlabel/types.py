"""What passes between a training loop and a method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass(frozen=True)
class Task:
    """The sizes from which a method builds its state and scales its defaults."""

    num_classes: int
    pool_size: int
    steps: int
    unlabeled_batch: int = 448
    label_counts: Sequence[int] | None = None

    @property
    def momentum(self) -> float:
        """Running statistics look back over a thousandth of the run: 10 steps, up to the papers' 1,000."""
        return 1 - 1 / min(max(self.steps / 1000, 10), 1000)

    @property
    def visits(self) -> float:
        """How often the run sees each pool item."""
        return self.steps * self.unlabeled_batch / max(self.pool_size, 1)


@dataclass(frozen=True)
class Batch:
    """One step's input. The pool's true labels are never part of it."""

    x: Tensor
    """Labeled items, weakly augmented."""
    y: Tensor
    views: Mapping[str, Tensor] = field(default_factory=dict)
    """The same pool items in each view that the method asks for. Empty during a warm-up."""
    ids: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.long))
    """Those items' positions in the pool."""
    progress: Tensor = field(default_factory=lambda: torch.zeros(()))
    """The share of the run that is done, t / T."""


@dataclass(frozen=True)
class Step:
    """One step's output."""

    losses: dict[str, Tensor]
    """Named terms, each already multiplied by its weight."""
    pool_probs: Tensor | None = None
    """The class probabilities predicted for `Batch.ids`, without gradient."""

    @property
    def loss(self) -> Tensor:
        return torch.stack(list(self.losses.values())).sum()
