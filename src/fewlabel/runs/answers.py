"""The files in which the review page keeps a person's answers, and what spot checks say about accuracy."""

import csv
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fewlabel.common.errors import InputError, first_line
from fewlabel.common.sheets import from_text, write_csv
from fewlabel.data.classes import class_key, class_names
from fewlabel.data.items import MARK, read_mark
from fewlabel.data.tables import names
from fewlabel.runs.record import Record

Answer = dict[str, str]
"""A row of the file: `id`, `label` (empty for a skip), `item`, and any columns that a person added."""
COLUMNS = ("id", "label", MARK)


def read_answers(path: Path) -> list[Answer]:
    """In the order in which they were given. The file may have been edited and saved in a spreadsheet."""
    if not path.exists():
        return []
    from fewlabel.data.tables.sheets import read_delimited  # Importing pyarrow is slow.

    try:
        table = read_delimited(path, COLUMNS)
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"Cannot read {path} ({first_line(error)}). Mend it, or move it elsewhere.") from None
    header = [
        names.plain(name) if names.plain(name) in COLUMNS else name or f"column {place}"
        for place, name in enumerate(table.column_names, 1)
    ]
    if header and not {"id", "label"} <= {*header}:
        raise InputError(f"{path} has lost its column 'id' or 'label'. Mend it, or move it elsewhere.")
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return [{MARK: ""} | dict(zip(header, map(from_text, row), strict=True)) for row in rows if any(row)]


def write_answers(path: Path, answers: Sequence[Answer]) -> None:
    header = dict.fromkeys([*COLUMNS, *(name for answer in answers for name in answer)])
    write_csv(path, {name: [answer.get(name, "") for answer in answers] for name in header})


def rows_of(record: Record, answers: Sequence[Answer]) -> list[int | None]:
    """The run's row for each answer. An id decides only among copies, or where a person added a row without a mark."""
    marks, ids = [read_mark(answer[MARK]) for answer in answers], record.table["id"]
    fitting: dict[int | str, dict[str, int]] = defaultdict(dict)
    for row in np.flatnonzero(np.isin(record.marks, [mark for mark in marks if mark is not None])).tolist():
        fitting[int(record.marks[row])][ids[row]] = row
    if None in marks:
        fitting |= {name: {name: row} for row, name in enumerate(ids)}
    copies = (fitting[answer["id"] if mark is None else mark] for answer, mark in zip(answers, marks, strict=True))
    return [
        rows.get(answer["id"], next(iter(rows.values()), None)) for answer, rows in zip(answers, copies, strict=True)
    ]


def matching(record: Record, answers: Sequence[Answer]) -> dict[int, str]:
    """The labels by row, of the answers whose item is in the run."""
    spelling = {class_key(name): name for name in record.metrics["classes"]}
    labels = [
        spelling.get(class_key(name), name) if name else "" for name in class_names(it["label"] for it in answers)
    ]
    return {row: label for row, label in zip(rows_of(record, answers), labels, strict=True) if row is not None}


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
