"""Which items are labeled and which form the pool, drawn as the published benchmarks draw them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel.common.errors import InputError


@dataclass(frozen=True)
class Balanced:
    """The same number of labels in each class. The pool is everything, the labeled items included."""

    per_class: int

    def __call__(self, truth: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        members = _shuffled_classes(truth, seed, [self.per_class] * (truth.max() + 1))
        labeled, everything = np.concatenate([rows[: self.per_class] for rows in members]), np.arange(len(truth))
        # STL-10, whose extra pool has no classes, is published with its labeled items in the pool once more.
        return labeled, np.concatenate([everything, labeled]) if (truth < 0).any() else everything


@dataclass(frozen=True)
class LongTailed:
    """Class sizes fall geometrically from these to 1 / `imbalance` of them. Labeled items are not in the pool."""

    labeled: int
    unlabeled: int
    imbalance: int

    def sizes(self, largest: int, classes: int) -> list[int]:
        ratio = (1 / self.imbalance) ** (1 / (classes - 1))
        return [*(int(largest * ratio**k) for k in range(classes - 1)), largest // self.imbalance]

    def __call__(self, truth: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        starts = np.array(self.sizes(self.labeled, truth.max() + 1))
        ends = starts + self.sizes(self.unlabeled, truth.max() + 1)
        cuts = list(zip(_shuffled_classes(truth, seed, ends.tolist()), starts, ends, strict=True))
        labeled = np.concatenate([rows[:start] for rows, start, _ in cuts])
        return labeled, np.concatenate([rows[start:end] for rows, start, end in cuts])


def _shuffled_classes(truth: np.ndarray, seed: int, needed: Sequence[int]) -> list[np.ndarray]:
    rng = np.random.RandomState(seed)  # The legacy generator, so that a seed picks the published items.
    members = [rng.permutation(np.flatnonzero(truth == label)) for label in range(len(needed))]
    for label, (rows, count) in enumerate(zip(members, needed, strict=True)):
        if len(rows) < count:
            raise InputError(
                f"The preset needs {count:,} training items of class {label}, and the data has {len(rows):,}. "
                "Give the whole data set."
            )
    return members


def first_of_each_class(truth: np.ndarray, limit: int) -> np.ndarray:
    """At most `limit` rows, with an equal allowance for each class and one more for items without a class."""
    labels = np.unique(truth)
    return np.sort(np.concatenate([np.flatnonzero(truth == label)[: limit // len(labels)] for label in labels]))
