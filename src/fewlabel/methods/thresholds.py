"""Rules for which pseudo-labels to trust.

Each takes a batch's probabilities and pool positions, updates its state and returns one weight per item, so any
of them fits any method's `trust`.
"""

import torch
from torch import Tensor, nn

from fewlabel.methods.interface import Task
from fewlabel.methods.state import LastCopy, Running


class FixedThreshold(nn.Module):
    def __init__(self, threshold: float = 0.95) -> None:
        super().__init__()
        self.threshold = threshold

    def forward(self, probs: Tensor, ids: Tensor) -> Tensor:
        return (probs.amax(-1) >= self.threshold).float()


class AdaptiveThreshold(nn.Module):
    """The running mean confidence, or the running `quantile` of it.

    With `per_class`, a class that is predicted less gets a lower threshold, as in FreeMatch.
    `clip` caps the stored value. `clamp` bounds only the threshold in use.
    """

    def __init__(
        self,
        num_classes: int,
        momentum: float,
        *,
        per_class: bool = False,
        quantile: float | None = None,
        clip: float | None = None,
        clamp: tuple[float, float] | None = None,
    ) -> None:
        super().__init__()
        self.quantile, self.clip, self.clamp = quantile, clip, clamp
        self.mean = Running(1 / num_classes, momentum)
        self.class_mean = Running(torch.full((num_classes,), 1 / num_classes), momentum) if per_class else None

    def forward(self, probs: Tensor, ids: Tensor) -> Tensor:
        confidence, label = probs.max(-1)
        threshold = self.mean(confidence.mean() if self.quantile is None else confidence.quantile(self.quantile))
        if self.clip is not None:
            threshold.clamp_(max=self.clip)
        if self.class_mean is not None:
            class_mean = self.class_mean(probs.mean(0))
            threshold = threshold * class_mean[label] / class_mean.max()
        return (confidence >= (threshold if self.clamp is None else threshold.clamp(*self.clamp))).float()


class CurriculumThreshold(nn.Module):
    """FlexMatch's: a class's threshold rises with the number of pool items that have reached the full one as it.

    With `warmup`, all thresholds stay low while most items have never reached it.
    """

    records: Tensor
    counts: Tensor

    def __init__(self, task: Task, threshold: float = 0.95, *, warmup: bool = True) -> None:
        super().__init__()
        self.threshold, self.warmup = threshold, warmup
        # Items without a record belong to one more class.
        self.register_buffer("records", torch.full((task.pool_size,), task.num_classes))
        self.register_buffer("counts", torch.tensor([0] * task.num_classes + [task.pool_size]))
        self.last_copy = LastCopy(task.pool_size)

    def learning_effect(self) -> Tensor:
        return self.counts[:-1] / (self.counts if self.warmup else self.counts[:-1]).max().clamp(min=1)

    def forward(self, probs: Tensor, ids: Tensor, may_record: Tensor | bool = True) -> Tensor:
        confidence, label = probs.max(-1)
        effect = self.learning_effect()[label]
        accepted = confidence >= self.threshold * effect / (2 - effect)

        last, is_last = self.last_copy(ids)
        old = self.records[ids]
        self.records[ids] = new = torch.where((confidence >= self.threshold) & may_record, label, old)[last]
        self.counts.index_add_(0, new, is_last.long()).index_add_(0, old, -is_last.long())
        return accepted.float()
