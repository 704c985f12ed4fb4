"""Which items a step works on. Row `i` is the same item in every step of a fit."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fewlabel.data.items import Items


@dataclass(frozen=True)
class Selection:
    """`labeled` and `pool` are ascending rows, and `labels` has a class number for each of `labeled`."""

    labeled: np.ndarray
    labels: np.ndarray
    pool: np.ndarray

    @classmethod
    def of(cls, numbers: np.ndarray, rows: np.ndarray | None = None) -> Self:
        """These rows, or all. `numbers` has each item's class, or -1."""
        rows = np.arange(len(numbers)) if rows is None else rows
        return cls(labeled := rows[numbers[rows] >= 0], numbers[labeled], rows[numbers[rows] < 0])

    @property
    def num_classes(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def rows(self) -> np.ndarray:
        """The labeled ones first."""
        return np.concatenate([self.labeled, self.pool])

    def in_order(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows in ascending order, and the class of each, or -1."""
        order = self.rows.argsort()
        return self.rows[order], np.pad(self.labels, (0, len(self.pool)), constant_values=-1)[order]

    def limited(self, pool_size: int | None, seed: int) -> Self:
        return replace(self, pool=np.sort(np.random.default_rng(seed).permutation(self.pool)[:pool_size]))

    def sample(self, label_count: int, pool_size: int, seed: int) -> Self:
        """Labels are taken from each class in turn, and at least two from each."""
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(self.labels))
        order = order[np.argsort(self.labels[order], kind="stable")]
        place_in_class = np.arange(len(order)) - np.searchsorted(self.labels[order], self.labels[order])
        chosen = np.sort(order[np.argsort(place_in_class, kind="stable")][: max(label_count, 2 * self.num_classes)])
        return type(self)(self.labeled[chosen], self.labels[chosen], np.sort(rng.permutation(self.pool)[:pool_size]))


def without_copies(items: Items) -> np.ndarray:
    """The rows that are left when each item stands once, with its label if a copy has one. They must be `hashed`.

    Where copies have different labels, all of those stay, since they tell how often each is right.
    """
    numbers = items.class_numbers(items.classes)
    labeled_first = np.argsort(numbers < 0, kind="stable")
    _, first, group = np.unique(items.identities()[labeled_first], return_index=True, return_inverse=True)
    numbers = numbers[labeled_first]
    disputed = group[(numbers >= 0) & (numbers != numbers[first][group])]
    return np.union1d(labeled_first[first], labeled_first[np.isin(group, disputed) & (numbers >= 0)])
