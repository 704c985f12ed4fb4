"""The default method."""

from dataclasses import replace
from typing import Literal

import torch
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor, nn

from fewlabel.common.config import Fraction, SurveyPart
from fewlabel.methods.alignment import AlignedPseudoLabeling
from fewlabel.methods.cgmatch import default_window
from fewlabel.methods.interface import Batch, Task
from fewlabel.methods.losses import cross_entropy, sharpen
from fewlabel.methods.pseudo_labeling import Term
from fewlabel.methods.state import CountGap, Running
from fewlabel.methods.weighting import SoftWeights

MANY_LABELS = 100
"""With so many labels in a class, the network's own opinion is worth as much as the survey's."""


class Guide(nn.Module):
    """What a survey of fixed features says: each pool item's probabilities, and how much labels and pool count."""

    probs: Tensor
    revised: Tensor
    """How far each item's probabilities are chances, to be learned as they are and not sharpened."""
    label_weights: Tensor
    pool_weight: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.register_buffer("probs", torch.zeros(task.pool_size, task.num_classes))
        self.register_buffer("revised", torch.zeros(task.pool_size))
        self.register_buffer("label_weights", torch.ones(len(task.labels)))
        self.register_buffer("pool_weight", torch.ones(()))


class Auto(AlignedPseudoLabeling):
    """CGMatch's three sets, with SoftMatch's weights for the ambiguous one. On fixed features, a survey guides it."""

    class Options(AlignedPseudoLabeling.Options):
        align: Literal["pool", "uniform"] = "pool"
        warmup_steps: NonNegativeInt | None = None
        n_sigma: PositiveFloat | None = None
        gap_filter: bool = True
        guidance: Fraction | None = None
        temperature: PositiveFloat = 0.5
        without: SurveyPart | None = None

    options: Options

    def setup(self, task: Task) -> None:
        super().setup(task)
        chosen, per_class = self.options, len(task.labels) / task.num_classes
        self.guide = Guide(task) if task.fixed_features else None
        self.guidance = chosen.fill("guidance", 1 / (1 + (per_class / MANY_LABELS) ** 2) if self.guide else 0.0)
        self.warmup_steps = chosen.fill("warmup_steps", 0 if self.guide else task.warmup_steps)
        self.count_gap = CountGap(task.pool_size, task.num_classes, default_window(task))
        self.gap_threshold = Running(0.0, self.momentum, adopt_first=True)
        self.trust = SoftWeights(task.num_classes, self.momentum, chosen.fill("n_sigma", 0.7 if self.guide else 2.0))

    def select(self, probs: Tensor, batch: Batch, labeled_probs: Tensor | None) -> list[Term]:
        belief = self.align(self.align.steer(probs))
        gap = self.count_gap(batch.ids, belief)
        steady = gap >= self.gap_threshold(gap.float().mean())
        target = belief.argmax(-1)
        revised = self.guide.revised[batch.ids] if self.guide else torch.zeros_like(belief[:, 0])
        if self.guide:
            belief = belief.lerp(self.guide.probs[batch.ids], self.guidance)
            target = sharpen(belief, self.options.temperature).lerp(belief, revised[:, None])
        weight = self.trust(belief, batch.ids)
        easy = (weight == 1).float()
        ambiguous = (1 - easy) * torch.maximum(weight * (steady | (not self.options.gap_filter)), revised)
        return [Term("easy", target, easy), Term("ambiguous", target, ambiguous)]

    def losses(self, logits: dict[str, Tensor], probs: Tensor, terms: list[Term], batch: Batch) -> dict[str, Tensor]:
        # A pool that is small beside the labels must not outweigh them.
        share = self.task.pool_size / (self.task.pool_size + len(self.task.labels))
        scale = share * (self.guide.pool_weight if self.guide else 1)
        losses = super().losses(logits, probs, [replace(term, scale=scale) for term in terms], batch)
        if self.guide:
            weights = self.guide.label_weights[batch.labeled_ids]
            losses["labeled"] = (weights * cross_entropy(logits["labeled"], batch.y)).mean()
        return losses
