"""`suggest`: what to label next, for a run or for data that has none."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fewlabel.common import run_folder
from fewlabel.common.errors import InputError
from fewlabel.common.progress import Reporter
from fewlabel.data.items import BESIDE_BITS, MARK, Items, Unreadable, write_mark
from fewlabel.data.selection import without_copies
from fewlabel.data.sources import Data, PathLike, Sources, is_path
from fewlabel.fitting.embed import default_vectors
from fewlabel.fitting.fit import Run, fit
from fewlabel.methods.auto.features import Features
from fewlabel.methods.auto.findings import MAX_POOL
from fewlabel.models.kinds.previews import TEXT_LENGTH, words
from fewlabel.models.scaling import FeatureScale
from fewlabel.runs.answers import matching, read_answers
from fewlabel.runs.picks import Suggestion, for_run, for_unlabeled
from fewlabel.runs.record import Record
from fewlabel.runs.settings_file import read_settings, saved_layout


def suggest(
    data: Run | Data,
    n: int = 20,
    *,
    labels: PathLike | Sequence[PathLike] = (),
    encoder: str | None = None,
    reporter: Reporter | None = None,
    **columns: Any,
) -> dict[str, list[Any]]:
    """The columns `id`, an empty `label`, `reason`, `guess`, `shown` and `item`, for the `n` items most worth a label.

    `data` is a run, its folder, or anything that `fit` reads, with or without labels. `columns` are as for `fit`.
    """
    reporter = reporter or Reporter()
    if isinstance(data, Run) or (is_path(data) and run_folder.is_ours(Path(data).expanduser())):
        if labels or encoder or any(columns.values()):
            raise InputError(
                "A run has its own labels, columns and encoder. Leave those options out, or give the data."
            )
        if isinstance(data, Run):
            return _for_record(data.record, for_run(data.record, n), None)
        return _for_folder(Path(data).expanduser(), n)
    items = Sources(data, labels, **columns).read()
    if len(items.classes) < 2:
        return _for_data(items, n, encoder, reporter)
    run = fit(items := items.hashed(), encoder=encoder, reporter=reporter)
    return _for_record(run.record, for_run(run.record, n), items)


def _for_folder(folder: Path, n: int) -> dict[str, list[Any]]:
    record, items = Record.read(folder), None
    answers, checks = (
        matching(record, read_answers(folder / name)) for name in (run_folder.ANSWERS, run_folder.CHECKS)
    )
    if record.kind == "texts":
        try:
            sources = Sources.pick(read_settings(folder / run_folder.RERUN, method="", model=""))
            items = sources.read_as(saved_layout(folder))
        except InputError, TypeError:  # The texts have gone, or were never in a file.
            items = None
    return _for_record(record, for_run(record, n, [row for row in answers if answers[row]], checks), items)


def _for_data(items: Items, n: int, encoder: str | None, reporter: Reporter) -> dict[str, list[Any]]:
    """Only a sample is embedded, so a large folder gets its answer soon."""
    items = items.hashed().readable()
    items = items.take(without_copies(items).tolist())
    order = np.random.default_rng(0).permutation(len(items))
    items = items.take(
        sorted({*order[: max(min(100 * n, MAX_POOL), 2000, n)].tolist(), *items.labeled_rows()[:MAX_POOL]})
    )
    items, inputs = default_vectors(items, reporter, encoder)
    if len(items.readable()) < 2:
        raise InputError("There is only one item, so there is nothing to choose. Give more data.")
    points = FeatureScale(inputs.shape[1]).fit(inputs, torch.full((len(items),), -1))(inputs)
    labeled = np.array([label is not None for label in items.labels])
    picks = for_unlabeled(Features.of(points).smoothed.numpy(), labeled, n)
    return _columns(picks, items.ids, items.marks(), [None] * len(items), items)


def _for_record(record: Record, picks: list[Suggestion], items: Items | None) -> dict[str, list[Any]]:
    return _columns(picks, record.table["id"], record.marks, record.table["label"], items)


def _columns(
    picks: list[Suggestion], ids: list[str], marks: np.ndarray, guesses: Sequence[str | None], items: Items | None
) -> dict[str, list[Any]]:
    """`items` may have been read later than the others, and be in another order."""
    items = items.hashed() if items and items.kind == "texts" else None
    texts = dict(zip((items.fingerprints() >> BESIDE_BITS).tolist(), items.content, strict=True)) if items else {}

    def shown(row: int) -> str | None:
        try:
            return words(text, 4 * TEXT_LENGTH) if (text := texts.get(marks[row] >> BESIDE_BITS)) else None
        except Unreadable:
            return None

    rows = [pick.row for pick in picks]
    return {
        "id": [ids[row] for row in rows],
        "label": [None] * len(rows),
        "reason": [pick.reason for pick in picks],
        "guess": [guesses[row] for row in rows],
        "shown": list(map(shown, rows)),
        MARK: [write_mark(marks[row]) for row in rows],
    }
