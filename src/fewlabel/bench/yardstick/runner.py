"""Running the yardstick's cells, methods and draws."""

import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from fewlabel.bench.results import Result, Results
from fewlabel.bench.runner import code_hash
from fewlabel.bench.yardstick.conditions import CONDITIONS, FOREIGN, Draw
from fewlabel.bench.yardstick.peers import PEERS, Problem, with_all_labels
from fewlabel.bench.yardstick.tables import BASELINE, write_tables
from fewlabel.bench.yardstick.tasks import TASKS
from fewlabel.common.config import SurveyPart, parse_row
from fewlabel.common.errors import InputError, first_line
from fewlabel.common.progress import Reporter
from fewlabel.common.scores import calibration_error
from fewlabel.data.items import Items
from fewlabel.fitting.embed import default_vectors
from fewlabel.fitting.fit import fit
from fewlabel.models.scaling import FeatureScale
from fewlabel.runs.record import FLAGGED
from fewlabel.training.plan import Choices

FIRST_DRAW = 10
"""No draw from here to 99 had a part in choosing a default."""
ALL_LABELS = "all-labels"
OTHERS = (*PEERS, ALL_LABELS)
ROWS = {
    "yardstick": [*PEERS, ALL_LABELS, "auto"],
    "yardstick-ablation": [
        "auto",
        *(f"auto without={part}" for part in get_args(SurveyPart)),
        *("auto guidance=0", "auto prototypes=1", "auto gap_filter=false", "cgmatch"),
    ],
}


def run_yardstick(
    name: str,
    out: Path,
    methods: Sequence[str] | None,
    seeds: int,
    data: Path | None,
    given: Mapping[str, Any],
    reporter: Reporter,
) -> str:
    """Make the runs that `out` lacks, write the tables of all that it holds, and return the first of them."""
    rows = {row.strip(): parse_row(row) for row in (BASELINE, *(methods or ROWS[name]))}
    codes = {
        title: "" if method in OTHERS else code_hash(Choices.check(method, "head", {**given, **settings}))
        for title, (method, settings) in rows.items()
    }
    results = Results(out.expanduser(), name, given)
    for dataset, task in TASKS.items():
        cells = (task.conditions if name == "yardstick" else task.ablated).split()
        runs = [(cell, seed, title) for cell in cells for seed in range(seeds) for title in rows]
        runs = [
            (cell, seed, title)
            for cell, seed, title in runs
            if not results.finished(f"{dataset}-{cell}", title, seed, codes[title])
        ]
        if not runs:
            continue
        try:
            items = task.load((data or Path()).expanduser())
        except InputError as error:
            reporter.note(f"Leaving out {dataset}. {error}")
            continue
        items, vectors = default_vectors(items, reporter)
        truth = items.class_numbers(items.classes)
        with reporter.job(dataset) as report:
            for done, (cell, seed, title) in enumerate(runs):
                draw, (method, settings) = CONDITIONS[cell].draw(truth, FIRST_DRAW + seed), rows[title]
                drawn, began = labeled_as(items, draw), time.monotonic()
                result = {"problem": f"{dataset}-{cell}", "method": title, "seed": seed, "code": codes[title]}
                if method in OTHERS:
                    result |= _peer(method, drawn, vectors[draw.rows], draw, **settings)
                else:
                    result |= _ours(method, drawn, draw, **{**given, "seed": seed} | settings)
                results.add(result | {"seconds": round(time.monotonic() - began, 2)})
                report(done / len(runs))
    return write_tables(results.folder, name, results.all(), list(rows))


def _scored(draw: Draw) -> np.ndarray:
    return (draw.given < 0) & (draw.truth != FOREIGN)


def labeled_as(items: Items, draw: Draw) -> Items:
    """The drawn items, with the given labels alone."""
    labels = [None if number < 0 else str(number) for number in draw.given.tolist()]
    return replace(items.take(draw.rows.tolist()), labels=labels, notes=(), named=frozenset())


def _scores(scores: np.ndarray, draw: Draw) -> Result:
    scores, truth = scores[_scored(draw)], draw.truth[_scored(draw)]
    auc = roc_auc_score(truth, np.nan_to_num(scores[:, 1] - scores[:, 0])) if scores.shape[1] == 2 else None
    return {"accuracy": float((scores.argmax(1) == truth).mean()), "auc": auc}


def _peer(method: str, items: Items, x: torch.Tensor, draw: Draw, **settings: Any) -> Result:
    points = FeatureScale(x.shape[1]).fit(x, torch.from_numpy(draw.given))(x).numpy()
    try:
        with warnings.catch_warnings(action="ignore"):  # They warn when they stop at their limit of steps.
            if method == ALL_LABELS:
                scores, known = np.zeros((len(x), draw.truth.max() + 1)), draw.truth != FOREIGN
                scores[known] = with_all_labels(points[known], draw.truth[known])
                return _scores(scores, draw)
            numbers = {key: float(value) for key, value in settings.items()}
            found = PEERS[method](Problem(items, points, draw.given), **numbers)
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot run {method}: {first_line(error)}. Check its settings.") from None
    return {"accuracy": None} if found is None else _scores(found, draw)


def _ours(method: str, items: Items, draw: Draw, **settings: Any) -> Result:
    run, scored, pool = fit(items, method=method, **settings), _scored(draw), draw.given < 0
    guesses, confidence = np.array(run.table["label"], dtype=int), np.array(run.table["confidence"])
    right = (guesses == draw.truth)[scored]
    suspect = np.array([(doubt or 0) > FLAGGED for doubt in run.table["label_doubt"]])[~pool]
    wrong, foreign = (draw.given != draw.truth)[~pool], (draw.truth == FOREIGN)[pool]
    return _scores(np.eye(len(run.classes))[guesses] * confidence[:, None], draw) | {
        "ece": calibration_error(confidence[scored], right),
        "estimate": run.metrics["estimate"],
        "auroc": roc_auc_score(foreign, np.array(run.table["none_of_these"])[pool]) if foreign.any() else None,
        "labels": {"wrong": int(wrong.sum()), "flagged": int(suspect.sum()), "both": int((wrong & suspect).sum())},
    }
