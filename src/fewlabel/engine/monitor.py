"""Sorting the pool into easy, ambiguous and hard items, whichever method ran."""

import torch
from torch import Tensor, nn

from fewlabel.state import CountGap
from fewlabel.types import Task

STATUSES = ("easy", "ambiguous", "hard")
WINDOW = 32


class PoolMonitor(nn.Module):
    """Watches the pool's predictions during training. It never affects the training."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.count_gap = CountGap(task.pool_size, task.num_classes, WINDOW)

    def finish(self, probs: Tensor) -> tuple[Tensor, Tensor]:
        """Each item's index into `STATUSES` and its Count-Gap, with the final model's `probs` as last vote."""
        everyone = torch.arange(len(probs), device=probs.device)
        for ids in everyone.split(65536):
            self.count_gap(ids, probs[ids])
        assert self.count_gap.votes is not None
        # Items differ in how often they were drawn, so gaps are compared as a share of the votes.
        lead = self.count_gap.gaps / self.count_gap.votes.visits.clamp(max=WINDOW)
        confidence = probs.amax(1)
        unsure = torch.where(lead >= lead.mean(), 1, 2)
        return torch.where(confidence >= confidence.mean(), 0, unsure), self.count_gap.gaps
