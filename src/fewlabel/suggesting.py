"""`suggest`: what to label next, for a run or for data that has none."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from fewlabel import api, run_folder
from fewlabel.answers import matching, read_answers
from fewlabel.data.copies import without_copies
from fewlabel.data.items import MARK, Items, Unreadable, write_mark
from fewlabel.data.sources import Data, PathLike, is_path
from fewlabel.engine.surveying import MAX_POOL
from fewlabel.errors import InputError
from fewlabel.job import Sources, read_settings, saved_layout
from fewlabel.kinds.previews import TEXT_LENGTH, words
from fewlabel.models.scaling import FeatureScale
from fewlabel.plan import Plan
from fewlabel.predictions import require_readable
from fewlabel.progress import Reporter
from fewlabel.record import Record
from fewlabel.suggestions import Suggestion, for_run, for_unlabeled
from fewlabel.survey.features import Features


def suggest(
    data: api.Run | Data,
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
    if isinstance(data, api.Run) or (is_path(data) and run_folder.is_ours(Path(data).expanduser())):
        if labels or encoder or any(columns.values()):
            raise InputError(
                "A run has its own labels, columns and encoder. Leave those options out, or give the data."
            )
        if isinstance(data, api.Run):
            return _for_record(data.record, for_run(data.record, n), None)
        return _for_folder(Path(data).expanduser(), n)
    items = Sources(data, labels, **columns).read()
    if len(items.classes) < 2:
        return _for_data(items, n, encoder, reporter)
    run = api.fit(data, labels=labels, encoder=encoder, reporter=reporter, **columns)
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
    items = items.hashed()
    require_readable(items)
    items = items.take(without_copies(items).tolist())
    order = np.random.default_rng(0).permutation(len(items))
    items = items.take(
        sorted({*order[: max(min(100 * n, MAX_POOL), 2000, n)].tolist(), *items.labeled_rows()[:MAX_POOL]})
    )
    plan = Plan.check("auto", "head", {"encoder": encoder})
    items, inputs = plan.mode.start(items, plan.settings).read(items, reporter)
    require_readable(items)
    if len(items) < 2:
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
    texts = dict(zip(items.marks().tolist(), items.content, strict=True)) if items else {}

    def shown(row: int) -> str | None:
        try:
            return words(texts[marks[row]], 4 * TEXT_LENGTH) if marks[row] in texts else None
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
