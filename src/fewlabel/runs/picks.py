"""Which items to label next."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from fewlabel.runs.record import FLAGGED, Record

MAX_CANDIDATES = 4000
SHARPNESS = 5
"""Likeness is the cosine to this power, so that a label speaks only for items that are close to it."""


class Suggestion(NamedTuple):
    row: int
    reason: str


def cover(vectors: np.ndarray, labeled: np.ndarray, need: np.ndarray, count: int) -> list[tuple[int, float]]:
    """Pick items one by one, each the one that is most like the most items that no label is like yet.

    `vectors` are unit vectors, and `need` says how much each one matters. For each pick, returns its position and
    how like it the nearest label was.
    """
    candidates = np.flatnonzero(~labeled)
    candidates = candidates[:: len(candidates) // (MAX_CANDIDATES + 1) + 1]
    points, need = vectors[candidates], need[candidates].astype(np.float32)
    likeness = points @ points.T
    np.power(likeness.clip(min=0, out=likeness), SHARPNESS, out=likeness)
    covered = (np.maximum(points @ vectors[labeled].T, 0) ** SHARPNESS).max(1, initial=0)
    gains, picks = np.array([np.maximum(row - covered, 0) @ need for row in likeness]), []
    for _ in range(min(count, len(candidates))):
        best = int(gains.argmax())
        picks.append((int(candidates[best]), float(covered[best])))
        changed = np.flatnonzero(likeness[best] > covered)
        gains -= need[changed] @ (
            likeness[changed].clip(covered[changed, None], likeness[best, changed, None]) - covered[changed, None]
        )
        covered[changed], gains[best] = likeness[best, changed], -np.inf
    return picks


def for_unlabeled(vectors: np.ndarray, labeled: np.ndarray, count: int) -> list[Suggestion]:
    """Before there is a model."""
    picks = cover(vectors, labeled, np.ones(len(vectors)), count)
    return [
        Suggestion(position, "typical of a group with no label yet" if near < 0.1 else "typical of a part of a group")
        for position, near in picks
    ]


def for_run(record: Record, count: int, done: Collection[int] = (), left_out: Collection[int] = ()) -> list[Suggestion]:
    """`done` are rows that were labeled since the run, and `left_out` rows that must not be suggested."""
    table, arrays = record.table, record.arrays
    kept = ~np.isin(arrays["sample"], list(left_out))
    rows, vectors = arrays["sample"][kept], arrays["vectors"][kept].astype(np.float32)
    labeled = np.array([table["given_label"][row] is not None for row in rows]) | np.isin(rows, list(done))
    foreign = np.array([table["none_of_these"][row] for row in rows])
    doubt = 1 - arrays["margin"][rows].astype(np.float32)
    picks = cover(vectors, labeled, doubt + foreign**2 + 0.02, count)
    return [Suggestion(row := int(rows[position]), _reason(record, row, near)) for position, near in picks]


def _reason(record: Record, row: int, nearest_label: float) -> str:
    label, other = record.table["label"][row], record.metrics["classes"][record.arrays["runner_up"][row]]
    if record.table["none_of_these"][row] > FLAGGED:
        return "unlike all of your labels: it may be a new class"
    if record.arrays["margin"][row] < 0.5:
        return f"typical of items between {label} and {other}"
    if nearest_label < 0.2:
        return f"typical of a group taken for {label} that has no label of its own"
    return f"typical of the less certain items of {label}"
