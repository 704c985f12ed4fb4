"""The ways in which users' labels and pools differ from the papers'."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

MAX_POOL = 4000
FOREIGN = -1


class Draw(NamedTuple):
    rows: np.ndarray
    given: np.ndarray
    """Each row's label as the learner gets it, or -1 in the pool."""
    truth: np.ndarray
    """Each row's true class, or `FOREIGN`."""


@dataclass(frozen=True)
class Condition:
    labels: int = 4
    """For each class."""
    pool_skew: float = 1
    """The commonest class's items for each of the rarest's."""
    label_skew: float = 1
    """With skewed labels, `labels` is for the class that has most."""
    foreign: float = 0
    """The share of the classes that get no labels and stay in the pool."""
    wrong: float = 0
    pool: int = MAX_POOL
    groups: int = 0
    """Merge the classes at random into this many."""
    at_random: int = 0
    """Label so many items whatever their class, in place of `labels`."""

    def draw(self, truth: np.ndarray, seed: int) -> Draw:
        rng = np.random.default_rng(seed)
        truth = rng.permutation(truth.max() + 1)[truth]
        if self.groups:
            truth = truth % self.groups
        known = round((truth.max() + 1) * (1 - self.foreign))
        members = [rng.permutation(np.flatnonzero(truth == label)) for label in range(truth.max() + 1)]
        rank = np.linspace(0, 1, len(members))
        counts = np.maximum(np.rint(self.labels * self.label_skew ** -rng.permutation(rank)), 1).astype(int)
        if self.at_random:
            counts = np.bincount(rng.permutation(truth)[: self.at_random], minlength=len(members)).clip(min=1)
        counts[known:] = 0
        labeled = np.concatenate([rows[:count] for rows, count in zip(members, counts, strict=True)])

        spare = [rows[count:] for rows, count in zip(members, counts, strict=True)]
        if self.pool_skew > 1:
            sizes = np.ceil(len(spare[0]) * self.pool_skew**-rank).astype(int)
            spare = [rows[:size] for rows, size in zip(spare, sizes, strict=True)]
        pool = rng.permutation(np.concatenate(spare))[: self.pool]

        given = truth[labeled]
        # One label of each class stays right, since nothing else says what the class is.
        may_be_wrong = np.flatnonzero(given == np.roll(given, 1))
        wrong = rng.choice(may_be_wrong, round(self.wrong * len(given)), replace=False)
        given[wrong] = (given[wrong] + rng.integers(1, known, len(wrong))) % known
        rows = np.concatenate([labeled, pool])
        given = np.concatenate([given, np.full(len(pool), -1)])
        return Draw(rows, given, np.where(truth[rows] < known, truth[rows], FOREIGN))


CONDITIONS = {
    "1": Condition(labels=1),
    "4": Condition(),
    "10": Condition(labels=10),
    "random60": Condition(at_random=60),
    "25": Condition(labels=25),
    "skew3": Condition(pool_skew=3),
    "skew20": Condition(pool_skew=20),
    "skew100": Condition(pool_skew=100),
    "foreign": Condition(foreign=0.3),
    "sixknown": Condition(foreign=0.4),
    "labelskew": Condition(labels=16, label_skew=16),
    "wrong": Condition(wrong=0.1),
    "pool100": Condition(pool=100),
    "grouped": Condition(labels=12, groups=3),
}
