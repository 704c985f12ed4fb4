"""Surveying a fit's items, and telling a method what was found."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewlabel.common.config import SurveyPart
from fewlabel.common.errors import listing
from fewlabel.data.selection import Selection
from fewlabel.methods.alignment import Alignment
from fewlabel.methods.auto.method import Auto, Guide
from fewlabel.methods.auto.revising import Revised, Trees, revise
from fewlabel.methods.auto.survey import Survey, survey
from fewlabel.methods.base import Method
from fewlabel.models.geometry import between_classes, nearest

MAX_POOL, MAX_LABELS = 8000, 4000
"""Few enough to compare each item with every other."""
MAX_PROTOTYPES = 128
"""Over all classes. With many classes, each gets fewer."""
LOW_TRUST = 0.4
Features = Callable[[np.ndarray], Tensor]
"""A vector for each of these rows."""


@dataclass(frozen=True)
class Findings:
    selection: Selection
    points: Features | None
    """Centered unit vectors that training will not change, if there are such."""
    mix: Tensor | None
    """Each class's share of the pool, if the user knows it."""
    seed: int
    labeling_noise: float
    without: SurveyPart | None
    columns: np.ndarray | None = None
    """Each item's cells, if trees are to be grown on them."""
    columns_are_extra: bool = False

    @cached_property
    def sample(self) -> Selection:
        return self.selection.sample(MAX_LABELS, MAX_POOL, self.seed)

    @cached_property
    def survey(self) -> Survey | None:
        """Of `sample`. It is made on first use, so that a benchmark charges it only to methods that need it."""
        return self._survey(self.points(self.sample.rows).cpu(), self.sample) if self.points else None

    @cached_property
    def revised(self) -> Revised:
        assert self.survey
        trees, counts = None, torch.from_numpy(self.selection.labels).bincount()
        if self.columns is not None:
            trees = Trees(torch.from_numpy(self.columns[self.sample.rows]), self.columns_are_extra, self.seed)
        return revise(self.survey, counts, trees, mix_is_known=self.mix is not None or self.without == "mix")

    def _survey(self, points: Tensor, sample: Selection) -> Survey:
        labels = torch.from_numpy(sample.labels)
        return survey(points, labels, mix=self.mix, labeling_noise=self.labeling_noise, without=self.without)

    def preferred_settings(self, method: type[Method]) -> dict[str, Any]:
        """For `auto`, a head that can take the shape of the survey's classes, as far as the survey is trusted."""
        if not (issubclass(method, Auto) and self.points and self.survey):
            return {}
        # The survey has walked the graph already, and holds the head to its labels.
        settings: dict[str, Any] = {"steps": 600, "neighbor_hops": 0}
        if len(self.selection.pool):
            prototypes = min(max(MAX_PROTOTYPES // len(self.survey.mix), 1), 4) if self.survey.trust > 0.5 else 1
            # Adam moves each coordinate alike, so a short vector needs a higher rate to move as far.
            width = self.points(self.selection.labeled[:1]).shape[1] - 1
            rate = min(0.01 * (768 / width) ** 0.5, 0.1) if prototypes > 1 else 0.01
            settings |= {"prototypes": prototypes, "learning_rate": rate}
        return settings

    def inform(self, method: Method, learned: Features) -> None:
        """Give the method's parts what they wait for. `learned` are the features of the network so far."""
        if alignments := [part for part in method.modules() if isinstance(part, Alignment) and part.kind == "pool"]:
            mix = self._estimated_mix(method, learned) if self.mix is None else self.mix
            for alignment in alignments:
                alignment.set_class_mix(mix)
        for guide in (part for part in method.modules() if isinstance(part, Guide)):
            self._fill(guide)

    def _estimated_mix(self, method: Method, learned: Features) -> Tensor:
        """Estimated once. A second estimate would feed on the first one's errors."""
        if self.survey:
            return self.survey.mix
        size = min(MAX_POOL, method.task.steps * method.task.unlabeled_batch // 20 + 1)  # A short run must not linger.
        sample = self.selection.sample(min(MAX_LABELS, size), size, self.seed)
        features = learned(sample.rows).cpu()
        origin = between_classes(features[: len(sample.labels)], torch.from_numpy(sample.labels))
        return self._survey(F.normalize((features - origin).nan_to_num(), dim=1), sample).mix

    def _fill(self, guide: Guide) -> None:
        """Items beyond the sample take after their nearest neighbors in it."""
        assert self.points and self.survey
        found, everyone, device = self.survey, self.selection, guide.probs.device
        surveyed = torch.from_numpy(everyone.pool.searchsorted(self.sample.pool)).to(device)
        answers = (guide.probs, found.pool_probs), (guide.revised, found.review.revised[len(found.labels) :])
        if len(surveyed) < len(everyone.pool):
            _, neighbors = nearest(self.points(everyone.pool), surveyed, 3)
            for column in torch.searchsorted(surveyed, neighbors).T.cpu():
                for buffer, values in answers:
                    buffer += values[column].to(device) / neighbors.shape[1]
        for buffer, values in answers:
            buffer[surveyed] = values.to(device)

        # Only the pool can teach the head that a class is rare.
        guide.pool_weight.fill_(max(min(found.trust / 0.6, 1) ** 3, float(found.review.strength.max())))
        # Labels count halfway between how often they were given and how common their class is.
        labels = torch.from_numpy(everyone.labels)
        weights = (found.review.mix / labels.bincount()).sqrt()[labels]
        weights[everyone.labeled.searchsorted(self.sample.labeled)] *= 1 - found.doubts
        guide.label_weights.copy_(weights / weights.mean())

    def warnings(self, classes: Sequence[str], missing: Sequence[str]) -> Iterator[str]:
        """For a model that followed the survey. `missing` are classes that have a warning already."""
        if not self.survey:
            return
        if self.survey.trust < LOW_TRUST:
            yield "The unlabeled items were hardly used: your classes do not follow their groups of look-alikes."
        if self.mix is None and (rare := [classes[it] for it in self.survey.review.rare if classes[it] not in missing]):
            yield (
                f"Probably rare, and the data cannot tell how rare: {listing(rare)}. Many of these predictions may be "
                "wrong. Check them, or give the shares with --set class_mix."
            )
