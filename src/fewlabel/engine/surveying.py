"""Surveying a training set, and telling a method what was found."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fewlabel.engine.batches import TrainingSet
from fewlabel.geometry import nearest
from fewlabel.methods import Alignment, Method
from fewlabel.methods.auto import Guide
from fewlabel.survey.labeling import Survey

MAX_POOL, MAX_LABELS = 8000, 4000


@dataclass(frozen=True)
class Sample:
    """Positions in a training set's `labeled` and `pool`, few enough to compare each item with every other."""

    labeled: Tensor
    pool: Tensor

    @classmethod
    def draw(cls, data: TrainingSet, seed: int, size: int = MAX_POOL) -> Self:
        rng, labels = np.random.default_rng(seed), data.labels.cpu().numpy()
        order = rng.permutation(len(labels))
        order = order[np.argsort(labels[order], kind="stable")]
        place_in_class = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
        labeled = order[np.argsort(place_in_class, kind="stable")][: max(min(MAX_LABELS, size), 2 * data.num_classes)]
        return cls(*(torch.from_numpy(np.sort(rows)) for rows in (labeled, rng.permutation(len(data.pool))[:size])))

    def rows(self, data: TrainingSet) -> Tensor:
        """The items' indices, the labeled ones first."""
        return torch.cat([data.labeled[self.labeled], data.pool[self.pool]])

    def labels(self, data: TrainingSet) -> Tensor:
        return data.labels[self.labeled].cpu()


def awaiting_mix(method: Method) -> list[Alignment]:
    return [part for part in method.modules() if isinstance(part, Alignment) and part.kind == "pool"]


def fill_guide(guide: Guide, survey: Survey, sample: Sample, data: TrainingSet) -> None:
    """Items beyond the sample take after their nearest neighbors in it."""
    revised = survey.review.revised[len(survey.labels) :].to(guide.probs.device)
    if len(sample.pool) < len(data.pool):
        surveyed = sample.pool.to(data.pool.device)
        _, neighbors = nearest(data.views("plain", data.pool), surveyed, 3)
        for column in torch.searchsorted(surveyed, neighbors).T.cpu():
            guide.probs += survey.pool_probs[column].to(guide.probs.device) / neighbors.shape[1]
            guide.revised += revised[column] / neighbors.shape[1]
    guide.probs[sample.pool] = survey.pool_probs.to(guide.probs.device)
    guide.revised[sample.pool] = revised

    # Only the pool can teach the head that a class is rare.
    guide.pool_weight.fill_(max(min(survey.trust / 0.6, 1) ** 3, float(survey.review.strength.max())))
    # Labels count halfway between how often they were given and how common their class is.
    labels = data.labels.cpu()
    weights = (survey.review.mix / labels.bincount()).sqrt()[labels]
    weights[sample.labeled] *= 1 - survey.doubts
    guide.label_weights.copy_(weights / weights.mean())
