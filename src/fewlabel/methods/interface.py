"""What passes between a training loop and a method."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor, nn

from fewlabel.models.network import Layers

PUBLISHED_STEPS = 2**20


@dataclass(frozen=True)
class Task:
    """The sizes from which a method builds its state and scales its defaults."""

    num_classes: int
    pool_size: int
    steps: int
    unlabeled_batch: int = 448
    labels: Sequence[int] = ()
    """The class of each labeled item."""
    features: int = 0
    """The width of `Outputs.features`, for methods with a head of their own."""
    feature_map: int = 0
    """The width of `Outputs.feature_map`."""
    images: bool = False
    """Whether inputs are square images, which can be turned."""
    fixed_features: bool = False
    """Whether inputs are features that were surveyed before training."""

    @property
    def momentum(self) -> float:
        """Running statistics look back over a thousandth of the run: 10 steps, up to the papers' 1,000."""
        return 1 - 1 / min(max(self.steps / 1000, 10), 1000)

    @property
    def warmup_steps(self) -> int:
        """A twentieth of the run, up to the papers' 2,048 steps."""
        return min(self.steps // 20, 2048)

    @property
    def visits(self) -> float:
        """How often the run sees each pool item."""
        return self.steps * self.unlabeled_batch / max(self.pool_size, 1)

    def scaled(self, published: int) -> int:
        """The same share of this run as `published` steps are of the papers' runs, and at least one step."""
        return max(round(published * self.steps / PUBLISHED_STEPS), 1)

    def require(self, name: str) -> None:
        if not getattr(self, name):
            raise ValueError(f"This method needs Task.{name}.")


@dataclass(frozen=True)
class Batch:
    """One step's input. The pool's true labels are never part of it."""

    x: Tensor
    """Labeled items, weakly augmented."""
    y: Tensor
    views: Mapping[str, Tensor] = field(default_factory=dict)
    """The views that the method asks for. Empty during a warm-up."""
    ids: Tensor = field(default_factory=lambda: torch.empty(0, dtype=torch.long))
    """The unlabeled items' positions in the pool."""
    progress: Tensor = field(default_factory=lambda: torch.zeros(()))
    """The share of the run that is done, t / T."""
    labeled_ids: Tensor | None = None
    """The labeled items' positions in `Task.labels`."""
    teacher: nn.Module | None = None
    """The moving average of the network's weights."""

    def ramp(self, share: float) -> Tensor:
        """Rises from 0 to 1 over the first `share` of the run."""
        return (self.progress / share).clamp(max=1) if share else torch.ones_like(self.progress)


@dataclass(frozen=True)
class Step:
    """One step's output. All but the losses is for diagnostics, and has one row for each of `Batch.ids`."""

    losses: dict[str, Tensor]
    """Named terms, each already multiplied by its weight."""
    pool_probs: Tensor | None = None
    """The predicted class probabilities, without gradient."""
    targets: Tensor | None = None
    """What the items were trained towards, as classes or probabilities. None means `pool_probs`."""
    weights: Mapping[str, Tensor] | None = None
    """How much each item counted, in each term. None means that all counted fully."""

    @property
    def loss(self) -> Tensor:
        return torch.stack(list(self.losses.values())).sum()

    def total_weight(self, rows: int) -> Tensor:
        """How much each pool item counted, from 0 to 1."""
        if not self.weights:
            return self.loss.new_ones(rows)
        return torch.stack(list(self.weights.values())).sum(0).clamp(max=1)


class Session(Protocol):
    """What a method may do with the run at one of its milestones. Networks are in evaluation mode."""

    network: nn.Module
    average: nn.Module

    def over_pool(self, layers: Layers, view: str) -> Iterator[tuple[Tensor, Tensor]]:
        """Blocks of pool positions, with the output of `layers` for that view of them."""

    def over_labeled(self, layers: Layers) -> tuple[Tensor, Tensor]:
        """The output of `layers` for every labeled item, and their classes."""

    def restart(self) -> None:
        """Go on with a newly initialized network and optimizer."""
