"""Running the yardstick's cells, methods and draws."""

import time
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from fewlabel.bench.results import Result, Results
from fewlabel.bench.runner import code_hash
from fewlabel.bench.yardstick.conditions import CONDITIONS, FOREIGN, Draw
from fewlabel.bench.yardstick.peers import PEERS
from fewlabel.bench.yardstick.tables import BASELINE, write_tables
from fewlabel.bench.yardstick.tasks import TASKS, embedded
from fewlabel.common.config import SurveyPart, parse_row
from fewlabel.common.errors import InputError, first_line
from fewlabel.common.progress import Reporter
from fewlabel.common.scores import calibration_error
from fewlabel.fitting.fit import fit
from fewlabel.models.scaling import FeatureScale
from fewlabel.runs.record import FLAGGED
from fewlabel.training.plan import Choices

FIRST_DRAW = 10
"""No draw from here to 99 had a part in choosing a default."""
ROWS = {
    "yardstick": [*PEERS, "auto"],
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
        title: "" if method in PEERS else code_hash(Choices.check(method, "head", {**given, **settings}))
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
        vectors, truth = embedded(items, reporter)
        with reporter.job(dataset) as report:
            for done, (cell, seed, title) in enumerate(runs):
                draw, (method, settings), began = (
                    CONDITIONS[cell].draw(truth, FIRST_DRAW + seed),
                    rows[title],
                    time.monotonic(),
                )
                score, shared = (_peer, {}) if method in PEERS else (_ours, {**given, "seed": seed})
                result = {"problem": f"{dataset}-{cell}", "method": title, "seed": seed, "code": codes[title]}
                result |= score(method, vectors[draw.rows], draw, **shared | settings)
                results.add(result | {"seconds": round(time.monotonic() - began, 2)})
                report(done / len(runs))
    return write_tables(results.folder, name, results.all(), list(rows))


def _scored(draw: Draw) -> np.ndarray:
    return (draw.given < 0) & (draw.truth != FOREIGN)


def _peer(method: str, x: torch.Tensor, draw: Draw, **settings: Any) -> Result:
    points = FeatureScale(x.shape[1]).fit(x, torch.from_numpy(draw.given))(x).numpy()
    try:
        with warnings.catch_warnings(action="ignore"):  # They warn when they stop at their limit of steps.
            labels = PEERS[method](points, draw.given, **{key: float(value) for key, value in settings.items()})
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot run {method}: {first_line(error)}. Check its settings.") from None
    return {"accuracy": float((labels == draw.truth)[_scored(draw)].mean())}


def _ours(method: str, x: torch.Tensor, draw: Draw, **settings: Any) -> Result:
    run, scored, pool = fit((x.numpy(), draw.given), method=method, **settings), _scored(draw), draw.given < 0
    right = (np.array(run.table["label"], dtype=int) == draw.truth)[scored]
    suspect = np.array([(doubt or 0) > FLAGGED for doubt in run.table["label_doubt"]])[~pool]
    wrong, foreign = (draw.given != draw.truth)[~pool], (draw.truth == FOREIGN)[pool]
    return {
        "accuracy": float(right.mean()),
        "ece": calibration_error(np.array(run.table["confidence"])[scored], right),
        "estimate": run.metrics["estimate"],
        "auroc": roc_auc_score(foreign, np.array(run.table["none_of_these"])[pool]) if foreign.any() else None,
        "labels": {"wrong": int(wrong.sum()), "flagged": int(suspect.sum()), "both": int((wrong & suspect).sum())},
    }
