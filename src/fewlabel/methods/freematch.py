"""FreeMatch (Wang et al., 2023)."""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor

from fewlabel.common.config import Fraction, Interval, Momentum
from fewlabel.methods.interface import Batch, Task
from fewlabel.methods.pseudo_labeling import PseudoLabeling, Term
from fewlabel.methods.state import Running
from fewlabel.methods.thresholds import AdaptiveThreshold


class FreeMatch(PseudoLabeling):
    """Thresholds that follow the model's own confidence, and a loss that keeps its predictions diverse."""

    class Options(PseudoLabeling.Options):
        momentum: Momentum | None = None
        fairness_weight: NonNegativeFloat = 0.01
        quantile: Fraction | None = None
        clip: Fraction | None = None
        threshold_clamp: Interval | None = None

    options: Options

    def setup(self, task: Task) -> None:
        chosen, classes = self.options, task.num_classes
        momentum = chosen.fill("momentum", task.momentum)
        self.trust = AdaptiveThreshold(
            classes, momentum, per_class=True, quantile=chosen.quantile, clip=chosen.clip, clamp=chosen.threshold_clamp
        )
        self.histogram = Running(torch.full((classes,), 1 / classes), momentum)

    def select(self, probs: Tensor, batch: Batch, labeled_probs: Tensor | None) -> list[Term]:
        self.histogram(_votes(probs).mean(0))
        return [Term("unlabeled", probs.argmax(-1), self.trust(probs, batch.ids))]

    def losses(self, logits: dict[str, Tensor], probs: Tensor, terms: list[Term], batch: Batch) -> dict[str, Tensor]:
        assert self.trust.class_mean is not None
        accepted, strong = terms[0].weight[:, None], logits["strong"].softmax(-1)
        expected = _per_vote(self.trust.class_mean.value, self.histogram.value)
        actual = _per_vote((accepted * strong).sum(0), (accepted * _votes(strong)).sum(0))
        fairness = (expected * (actual + 1e-12).log()).sum() * accepted.amax()
        return super().losses(logits, probs, terms, batch) | {"fairness": self.options.fairness_weight * fairness}


def _votes(probs: Tensor) -> Tensor:
    return F.one_hot(probs.argmax(-1), probs.shape[1]).float()


def _per_vote(probability: Tensor, votes: Tensor) -> Tensor:
    """Each class's probability over its votes, normalized. A class without votes gets 0."""
    # The floor keeps the ratio finite when a class's running share of votes has decayed to almost nothing.
    return F.normalize(torch.where(votes > 0, probability / votes.clamp(min=1e-30), 0), p=1, dim=0)
