"""A model's answers for some items, and how they score against labels."""

from collections import Counter
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from fewlabel.common.errors import InputError
from fewlabel.data.items import MARK, Items, write_mark


@dataclass(frozen=True)
class Predictions:
    """One row for each item that could be read, in input order."""

    items: Items
    classes: list[str]
    leaders: np.ndarray
    """The likeliest class and the runner-up, as positions in `classes`."""
    leading: np.ndarray
    """Their probabilities."""
    none_of_these: np.ndarray
    probabilities: np.ndarray
    """A column for each class, unless they were not asked for."""

    @property
    def labels(self) -> list[str]:
        return [self.classes[index] for index in self.leaders[:, 0].tolist()]

    def columns(self) -> dict[str, list[Any]]:
        confidence, foreign = (
            values.astype(float).round(4).tolist() for values in (self.leading[:, 0], self.none_of_these)
        )
        columns = {"id": self.items.ids, "label": self.labels, "confidence": confidence, "none_of_these": foreign}
        return columns | ({MARK: list(map(write_mark, self.items.marks().tolist()))} if self.items.by_position else {})


def score(predictions: Predictions, trained_on: np.ndarray, num_labeled: int) -> tuple[dict[str, Any], np.ndarray]:
    """Accuracy, and which items it counts: those that training never saw, else those of its pool, else all.

    `trained_on` has the `fingerprints` of the training items, the labeled ones first.
    """
    items = predictions.items
    marks = items.fingerprints()
    seen, labeled = np.isin(marks, trained_on), np.isin(marks, trained_on[:num_labeled])
    groups = {"held_out": ~seen, "pool": ~labeled, "labeled": labeled}
    scored_on = next(name for name, members in groups.items() if members.any())
    pairs = list(compress(zip(items.labels, predictions.labels, strict=True), groups[scored_on]))
    totals = Counter(truth for truth, _ in pairs)
    right = Counter(truth for truth, guess in pairs if truth == guess)
    per_class = {name: right[name] / totals[name] for name in items.classes if totals[name]}
    return {
        "accuracy": right.total() / totals.total(),
        "balanced_accuracy": sum(per_class.values()) / len(per_class),
        "per_class": per_class,
        "scored": totals.total(),
        "scored_on": scored_on,
        "labeled_in_training": int(labeled.sum()),
        "unlabeled_in_training": int((seen & ~labeled).sum()),
        "label_problems": [problem._asdict() for problem in items.label_problems],
        "unknown_classes": [name for name in items.classes if name not in predictions.classes],
        "skipped": items.skipped,
    }, groups[scored_on]


def scorable(items: Items, classes: list[str]) -> Items:
    """The labeled items of a test set."""
    if not items.readable().classes:
        raise InputError("The test data has no labels. Put its files in class folders, or give it a label column.")
    if not set(items.classes) & set(classes):
        raise InputError(
            f"The test data's classes ({', '.join(items.classes[:3])}, ...) are not the model's "
            f"({', '.join(classes[:3])}, ...). Name them the same."
        )
    return items.take(items.labeled_rows())
