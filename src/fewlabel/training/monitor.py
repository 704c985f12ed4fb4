"""Sorting the pool into easy, ambiguous and hard items, whichever method ran."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from fewlabel.common.progress import Point
from fewlabel.methods.interface import Step, Task
from fewlabel.methods.state import CountGap
from fewlabel.runs.record import STATUSES

WINDOW = 32


class DataMap(NamedTuple):
    """One row for each pool item."""

    status: Tensor
    """0 for easy, 1 for ambiguous and 2 for hard."""
    gap: Tensor
    mean_confidence: Tensor
    variability: Tensor


class PoolMonitor(nn.Module):
    """Watches the pool's predictions during training. It never affects the training."""

    moments: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.count_gap = CountGap(task.pool_size, task.num_classes, WINDOW)
        self.register_buffer("moments", torch.zeros(task.pool_size, 3))

    def forward(self, ids: Tensor, probs: Tensor) -> None:
        self._record(ids, *probs.max(-1))

    def _record(self, ids: Tensor, confidence: Tensor, labels: Tensor) -> None:
        self.count_gap.vote(ids, confidence, labels)
        self.moments.index_add_(0, ids, torch.stack([torch.ones_like(confidence), confidence, confidence.square()], 1))

    def _status(self, ids: Tensor, confidence: Tensor) -> Tensor:
        assert self.count_gap.votes is not None
        # Items differ in how often they were drawn, so gaps are compared as a share of the votes.
        lead = self.count_gap.gaps[ids] / self.count_gap.votes.visits[ids].clamp(1, WINDOW)
        return torch.where(confidence >= confidence.mean(), 0, torch.where(lead >= lead.mean(), 1, 2))

    def describe(self, ids: Tensor, result: Step) -> Point:
        """One step's figures. Reading them waits for the device."""
        figures = {f"loss/{name}": loss for name, loss in result.losses.items()}
        if result.pool_probs is not None:
            confidence = result.pool_probs.amax(1)
            status, weight = self._status(ids, confidence), result.total_weight(len(ids))
            figures |= {name: (status == code).float().mean() for code, name in enumerate(STATUSES)}
            figures |= {"quantity": weight.mean(), "confidence": confidence.mean()}
            figures["threshold"] = confidence.masked_fill(weight < 1, 1).min()
            figures["count_gap"] = self.count_gap.gaps[ids].float().mean()
        values = torch.stack(list(figures.values())).nan_to_num().tolist()
        return {name: round(value, 5) for name, value in zip(figures, values, strict=True)}

    def finish(self, confidence: Tensor, labels: Tensor) -> DataMap:
        """With the final model's predictions as the last vote."""
        everyone = torch.arange(len(labels), device=self.moments.device)
        confidence, labels = confidence.to(everyone.device), labels.to(everyone.device)
        for ids in everyone.split(8192):
            self._record(ids, confidence[ids], labels[ids])
        columns = self._status(everyone, confidence), self.count_gap.gaps, *self._spread()
        return DataMap(*(column.cpu() for column in columns))

    def _spread(self) -> tuple[Tensor, Tensor]:
        """The mean and sample standard deviation of each item's confidence."""
        count, total, squares = self.moments.T
        return total / count, ((squares - total.square() / count) / (count - 1).clamp(min=1)).clamp(min=0).sqrt()

    def snapshot(self, size: int) -> dict[str, list[float]]:
        """The data map so far, for up to `size` of the items that have been seen."""
        seen = self.moments[:, 0].nonzero()[:, 0]
        columns = zip(("confidence", "variability", "count_gap"), (*self._spread(), self.count_gap.gaps), strict=True)
        return {
            name: column[seen[:: len(seen) // size + 1]].cpu().double().round(decimals=3).tolist()
            for name, column in columns
        }
