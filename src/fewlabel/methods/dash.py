"""Dash (Xu et al., 2021)."""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from fewlabel.methods.interface import Batch, Session, Task
from fewlabel.methods.losses import sharpen
from fewlabel.methods.pseudo_labeling import PseudoLabeling, Term

HEADROOM = 1.0001


class Dash(PseudoLabeling):
    """Learn from the items whose loss is under a limit, which starts at the labeled loss and decays."""

    class Options(PseudoLabeling.Options):
        warmup_steps: NonNegativeInt | None = None
        temperature: PositiveFloat = 0.5
        decay: PositiveFloat = 1.27
        decay_every: PositiveInt | None = None
        lowest_limit: NonNegativeFloat = 0.05

    options: Options
    initial_loss: Tensor

    def setup(self, task: Task) -> None:
        self.warmup_steps = self.options.fill("warmup_steps", task.warmup_steps)
        self.decay_every = self.options.fill("decay_every", task.scaled(10240))
        self.milestones = [self.warmup_steps]
        self.register_buffer("initial_loss", torch.zeros(()))

    def pause(self, step: int, session: Session) -> None:
        self.initial_loss.copy_(F.cross_entropy(*session.over_labeled(session.network)))

    def schedule_progress(self, progress: float) -> float:
        start = self.warmup_steps / self.task.steps
        return progress if progress < start else (progress - start) / (1 - start)

    def select(self, probs: Tensor, batch: Batch, labeled_probs: Tensor | None) -> list[Term]:
        chosen = self.options
        decays = ((batch.progress * self.task.steps).round() - self.warmup_steps) // self.decay_every
        limit = HEADROOM * self.initial_loss * chosen.decay**-decays
        hard = F.one_hot(probs.argmax(-1), probs.shape[1]).float()
        target = torch.where(limit > chosen.lowest_limit, sharpen(probs, chosen.temperature), hard)
        loss = -torch.xlogy(target, probs).sum(-1)
        return [Term("unlabeled", target, (loss <= limit.clamp(min=chosen.lowest_limit)).float())]
