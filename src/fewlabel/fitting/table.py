"""What a finished run has to say about each item."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewlabel.data.items import MARK
from fewlabel.data.selection import Selection
from fewlabel.predicting.predictions import Predictions
from fewlabel.runs.record import STATUSES
from fewlabel.training.monitor import PoolMonitor


def tabulate(
    predictions: Predictions, pool: np.ndarray, sample: Selection, doubts: Tensor | None, monitor: PoolMonitor
) -> tuple[dict[str, list[Any]], dict[str, np.ndarray]]:
    """The columns of predictions.csv, and the record's arrays. `monitor` watched `pool`; `doubts` are of `sample`."""
    items, (confidence, second) = predictions.items, predictions.leading.T
    status, gap = np.zeros(len(items), int), np.ones(len(items), int)
    mean, variability = confidence.copy(), np.zeros_like(confidence)
    if len(pool):
        seen = monitor.finish(*map(torch.from_numpy, (confidence[pool], predictions.leaders[pool, 0])))
        # Items that training never saw have one vote, so they are sorted by confidence into sets of like size.
        borders = np.quantile(confidence[pool], [float((seen.status >= code).float().mean()) for code in (1, 2)])
        status = (confidence[:, None] < borders).sum(1)
        status[pool], gap[pool], mean[pool], variability[pool] = (column.numpy() for column in seen)
    statuses, gaps, doubted = np.array(STATUSES, object)[status], gap.astype(object), np.full(len(items), None)
    labeled = items.labeled_rows()
    statuses[labeled], gaps[labeled] = "labeled", None
    if doubts is not None:
        doubted[sample.labeled] = doubts.double().round(decimals=4).tolist()

    found = predictions.columns()
    columns = {name: found[name] for name in ("id", "label", "confidence")}
    columns |= {"given_label": items.labels, "status": statuses.tolist(), "count_gap": gaps.tolist()}
    columns |= {"none_of_these": found["none_of_these"], "label_doubt": doubted.tolist()}
    halves = {"margin": confidence - second, "mean_confidence": mean, "variability": variability}
    arrays = {name: values.astype(np.float16) for name, values in halves.items()}
    arrays |= {"fingerprint": items.fingerprints(), "runner_up": predictions.leaders[:, 1].astype(np.int16)}
    arrays |= {} if items.row_marks is None and not items.beside else {"mark": items.marks()}
    return columns | ({MARK: found[MARK]} if MARK in found else {}), arrays


def test_arrays(tested: Predictions, counted: np.ndarray, trained: np.ndarray) -> dict[str, np.ndarray]:
    """For the report: each test item's true and predicted class, and its row in the table if it has one, else -1."""
    marks, order = tested.items.fingerprints(), trained.argsort()
    nearest = order[np.searchsorted(trained, marks, sorter=order).clip(max=len(order) - 1)]
    return {
        "test_truth": tested.items.class_numbers(tested.classes),
        "test_label": tested.leaders[:, 0],
        "test_confidence": tested.leading[:, 0],
        "test_counted": counted,
        "test_row": np.where(trained[nearest] == marks, nearest, -1),
    }
