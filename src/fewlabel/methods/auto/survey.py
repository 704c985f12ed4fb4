"""Labeling a sample of the pool from fixed features, without training a network."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from fewlabel.common.config import SurveyPart
from fewlabel.methods.auto.class_mix import balanced, candidate_mixes, plausibility
from fewlabel.methods.auto.features import Features
from fewlabel.methods.auto.graph import Graph
from fewlabel.methods.auto.rare import Review, review
from fewlabel.methods.auto.ridge import (
    LabelFit,
    PoolFit,
    as_logits,
    doubts,
    explained,
    fit_labels,
    has_classmate,
    unit_lead,
)

ROUNDS = 10
RAW_PENALTY, SMOOTH_PENALTY = 0.7, 0.15


@dataclass(frozen=True)
class Survey:
    """Tensors with a row for each item have the labeled items first."""

    labels: Tensor
    alone: LabelFit
    """What the labels give without the pool."""
    start: LabelFit
    """What they give on features that were averaged over neighbors."""
    held_out: Tensor
    """Each label's probabilities from the others, with as much of the pool as is trusted."""
    trust: float
    """The pool's share in `probs`. It is low when the labels cut across the pool's clusters."""
    doubts: Tensor
    """The probability that each label is wrong."""
    mix: Tensor
    """The pool's, before the review."""
    smoothed: Tensor
    review: Review

    @property
    def probs(self) -> Tensor:
        """The best guess for each item."""
        return self.review.probs

    @property
    def pool_probs(self) -> Tensor:
        return self.probs[len(self.labels) :]


def survey(
    points: Tensor,
    labels: Tensor,
    *,
    mix: Tensor | None = None,
    labeling_noise: float = 0.65,
    without: SurveyPart | None = None,
) -> Survey:
    """`points` are centered unit vectors, whose first rows have `labels`. `mix` is the pool's, if it is known."""
    num_classes = int(labels.max()) + 1
    features = Features.of(points, num_classes)
    graph, smoothed = features.graph, features.curved if without == "smoothing" else features.smoothed
    straight = fit_labels(features.linear, labels, RAW_PENALTY)
    curved = straight if features.curved is features.linear else fit_labels(features.curved, labels, RAW_PENALTY)
    alone = curved if curved.evidence > straight.evidence + 1 else straight
    start = fit_labels(smoothed, labels, SMOOTH_PENALTY)
    trust = 1.0 if without == "fallback" else _trust(alone, start, labels)
    held_out = alone.held_out.lerp(start.held_out, trust)
    doubt = doubts(held_out, labels) * (without != "doubts")
    logits = fit_labels(smoothed, labels, SMOOTH_PENALTY, 1.01 - doubt).logits

    # Among many dimensions the linear fit ends up knowing better than an item's neighbors do.
    reliances = torch.linspace(1, 0.2 + 0.6 * features.flatness, 0 if without == "refining" else ROUNDS).tolist()
    mixes, freedom = candidate_mixes(logits[len(labels) :]), min(num_classes / 100, 0.5)
    if mix is not None or without == "mix":
        mixes, freedom = mixes[:1] if mix is None else mix[None], 0
    refine = _Refiner(graph, PoolFit(features.curved), logits, labels, doubt, reliances, freedom)
    labelings, weights = [refine(candidate) for candidate in mixes], torch.ones(1)
    if len(mixes) > 1:
        cuts = list(map(graph.cut, labelings))
        weights = plausibility(logits[len(labels) :], cuts, len(labels) / num_classes, labeling_noise)
    voted = torch.einsum("c,cnk->nk", weights, torch.stack(labelings))
    probs = alone.logits.softmax(1).lerp(voted, trust)
    reviewed = review(features, labels, probs, weights @ mixes, mix_is_known=mix is not None)
    return Survey(labels, alone, start, held_out, trust, doubt, weights @ mixes, smoothed, reviewed)


def _trust(alone: LabelFit, start: LabelFit, labels: Tensor) -> float:
    """High if the pool helps to predict held-out labels. With few labels to check, it starts high."""
    advantage = (start.evidence - alone.evidence) / math.sqrt(has_classmate(labels).sum() + 1)
    per_class = len(labels) / alone.logits.shape[1]
    return float(
        torch.tensor(
            0.7 * advantage + 2.5 * explained(start.evidence, labels) - 0.3 * math.log(per_class) - 0.2
        ).sigmoid()
    )


@dataclass(frozen=True)
class _Refiner:
    """Relabels each item from a linear fit to all of the others and from its neighbors, keeping to a class mix."""

    graph: Graph
    fit: PoolFit
    start: Tensor
    labels: Tensor
    doubts: Tensor
    reliances: list[float]
    """For each round, how much the neighbors and the start count."""
    freedom: float
    """How far the mix follows the labeling. Among many classes, the first count of each is very rough."""

    def __call__(self, mix: Tensor) -> Tensor:
        known, given = len(self.labels), F.one_hot(self.labels).float()
        everyone = first = (mix * (len(self.start) - known) + given.sum(0)) / len(self.start)
        logits = self.start
        for reliance in self.reliances:
            probs = balanced(logits, everyone).softmax(1)
            probs[:known] = given.lerp(probs[:known], self.doubts[:, None])
            opinions = _unit(self.fit(probs)) + 0.5 * reliance * _unit(self.graph.around(probs))
            anchor = (0.2 + 0.4 * self.freedom) * reliance * _unit(self.start)
            logits = as_logits(self.graph.smooth(opinions, 0.6 * reliance, 4) + anchor)
            counted = (logits + 2 * self.start).softmax(1).mean(0).clamp(min=1e-6)
            everyone = F.normalize(first * (counted / first) ** self.freedom, p=1, dim=0)
        return balanced(logits, everyone, 20).softmax(1)


def _unit(scores: Tensor) -> Tensor:
    return scores * unit_lead(scores)
