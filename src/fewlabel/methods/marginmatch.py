"""MarginMatch (Sosea and Caragea, 2023)."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveInt
from torch import Tensor, nn

from fewlabel.common.config import Fraction
from fewlabel.methods.fixmatch import FlexMatch
from fewlabel.methods.interface import Batch, Session, Step, Task
from fewlabel.methods.pseudo_labeling import Term
from fewlabel.methods.state import LastCopy
from fewlabel.models.network import Network, as_network

SMOOTHING = 0.997
FROZEN_SHARE = 0.1


class MarginMatch(FlexMatch):
    """FlexMatch, for items whose class has also led by a good margin over their past visits.

    What counts as good is learned from decoys: a few pool items that are trained towards a class that does not exist.
    """

    class Options(FlexMatch.Options):
        percentile: Fraction = 0.95
        gate_start: NonNegativeInt | None = None
        settle_steps: PositiveInt | None = None
        redraw_every: PositiveInt | None = None

    options: Options
    margins: Tensor
    visits: Tensor
    is_decoy: Tensor
    gate: Tensor

    def setup(self, task: Task) -> None:
        super().setup(task)
        task.require("features")
        self.virtual_class = nn.Linear(task.features, 1)
        self.register_buffer("margins", torch.zeros(task.pool_size, task.num_classes + 1))
        self.register_buffer("visits", torch.zeros(task.pool_size))
        self.register_buffer("is_decoy", torch.zeros(task.pool_size, dtype=torch.bool))
        self.register_buffer("gate", torch.tensor(-torch.inf))
        self.last_copy = LastCopy(task.pool_size)

        # However short the run, decoys need a pass over the pool to be seen at all.
        one_pass = min(task.pool_size // task.unlabeled_batch, 1000)
        settle = self.options.fill("settle_steps", max(task.scaled(1000), one_pass))
        every = self.options.fill("redraw_every", max(task.scaled(50_000), 4 * settle))
        start, end = self.options.fill("gate_start", task.scaled(80_000)), int((1 - FROZEN_SHARE) * task.steps)
        self.redraws = range(start, end, every)
        updates = [step for step in range(start, end, task.scaled(200)) if (step - start) % every >= settle]
        self.milestones = {*self.redraws, *updates}

    def pause(self, step: int, session: Session) -> None:
        if step in self.redraws:
            size = self.task.pool_size
            decoys = torch.randperm(size, device=self.gate.device)[: size // max(self.task.num_classes, 100)]
            self.is_decoy.zero_()[decoys] = True
            self.margins[decoys] = self.visits[decoys] = 0
            if step == self.redraws.start:
                self.gate.zero_()
        elif self.is_decoy.any():
            self.gate.copy_(self.margins[self.is_decoy, -1].quantile(self.options.percentile))

    def step(self, net: nn.Module, batch: Batch) -> Step:
        network = as_network(net)
        result = super().step(Network(network.body, _SideBySide(network.classifier, self.virtual_class)), batch)
        assert result.pool_probs is not None
        return replace(result, pool_probs=_real_classes(result.pool_probs))

    def select(self, probs: Tensor, batch: Batch, labeled_probs: Tensor | None) -> list[Term]:
        logits, top = probs.clamp(min=1e-37).log(), probs.argmax(-1, keepdim=True)
        first, second = logits.topk(2).values.split(1, dim=1)
        margins = (logits - first).scatter_(1, top, first - second)[self.last_copy(batch.ids)[0]]
        visits = self.visits[batch.ids] + 1
        self.margins[batch.ids] = average = self.margins[batch.ids].lerp(margins, SMOOTHING / visits[:, None])
        self.visits[batch.ids] = visits

        real, is_decoy = _real_classes(probs), self.is_decoy[batch.ids]
        weight = self.trust(real, batch.ids, may_record=~is_decoy) * (average.gather(1, top)[:, 0] >= self.gate)
        target = torch.where(is_decoy, self.task.num_classes, real.argmax(-1))
        return [Term("unlabeled", target, torch.where(is_decoy, weight.mean(), weight))]


class _SideBySide(nn.Module):
    def __init__(self, *heads: nn.Module) -> None:
        super().__init__()
        self.heads = nn.ModuleList(heads)

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([head(features) for head in self.heads], dim=1)


def _real_classes(probs: Tensor) -> Tensor:
    return F.normalize(probs[:, :-1], p=1, dim=-1, eps=1e-37)
