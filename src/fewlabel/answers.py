"""The files in which the review page keeps a person's answers, and what spot checks say about accuracy."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewlabel.errors import InputError, first_line
from fewlabel.record import Record
from fewlabel.sheets import read_csv, write_csv


class Answer(NamedTuple):
    label: str
    """Empty if the item was skipped."""
    item: str
    """A mark of the item's content, so that the answer is never applied to another item with the same id."""


def mark(record: Record, row: int) -> str:
    return f"x{int(record.arrays['fingerprint'][row]) % 2**64:016x}"


def read_answers(path: Path) -> dict[str, Answer]:
    """By id, in the order in which they were given."""
    if not path.exists():
        return {}
    try:
        columns = read_csv(path)
        return dict(zip(columns["id"], map(Answer, columns["label"], columns["item"], strict=True), strict=True))
    except (ValueError, KeyError) as error:
        raise InputError(f"Cannot read {path} ({first_line(error)}). Mend it, or move it elsewhere.") from None


def write_answers(path: Path, answers: Mapping[str, Answer]) -> None:
    labels, items = ([getattr(answer, name) for answer in answers.values()] for name in Answer._fields)
    write_csv(path, {"id": answers.keys(), "label": labels, "item": items})


def matching(record: Record, answers: Mapping[str, Answer]) -> dict[int, str]:
    """The labels by row, of the answers whose item is still the same."""
    rows = {name: row for row, name in enumerate(record.table["id"]) if name in answers}
    return {
        rows[name]: answer.label
        for name, answer in answers.items()
        if name in rows and answer.item == mark(record, rows[name])
    }


def checked_estimate(record: Record, checks: Mapping[int, str]) -> dict[str, Any] | None:
    """The run's estimate, updated by the true labels of random pool items. A skipped one may be right or wrong."""
    estimate, table = record.metrics.get("estimate"), record.table
    checks = {row: label for row, label in checks.items() if table["given_label"][row] is None}
    if not estimate or not checks:
        return estimate
    right, skipped = sum(table["label"][row] == label for row, label in checks.items()), [*checks.values()].count("")
    accuracies = np.linspace(0, 1, 2001)[1:-1]
    offsets = accuracies - estimate["accuracy"]
    reach = np.where(offsets < 0, estimate["accuracy"] - estimate["low"], estimate["high"] - estimate["accuracy"])
    prior = np.exp(-0.5 * (1.645 * offsets / np.maximum(reach, 0.005)) ** 2)
    # The estimate may be plain wrong, and then the checks must be able to overrule it.
    doubt = 0.1 if estimate["basis"] == "labels" else 0.5
    prior = (1 - doubt) * prior / prior.sum() + doubt / len(prior)

    def quantile(share: float, hits: int, misses: int) -> float:
        log_likelihood = hits * np.log(accuracies) + misses * np.log1p(-accuracies)
        below = np.cumsum(prior * np.exp(log_likelihood - log_likelihood.max()))
        return round(float(accuracies[np.searchsorted(below, share * below[-1])]), 4)

    wrong = len(checks) - right - skipped
    return {
        "accuracy": quantile(0.5, right, wrong),
        "low": quantile(0.05, right, wrong + skipped),
        "high": quantile(0.95, right + skipped, wrong),
        "basis": "checks",
        "checked": len(checks) - skipped,
        "right": right,
    }
