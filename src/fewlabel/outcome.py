"""What a finished run has to say about each item, and about itself in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from fewlabel.assessment import Assessment, missing_classes
from fewlabel.data.items import MARK
from fewlabel.engine.loop import Loop
from fewlabel.methods import Supervised
from fewlabel.predictions import Predictions
from fewlabel.record import FLAGGED, STATUSES
from fewlabel.trainer import Trainer

LOW_TRUST = 0.4


@dataclass(frozen=True)
class Outcome:
    trainer: Trainer
    rows: np.ndarray
    """The table's row for each item that training used."""
    loop: Loop
    predictions: Predictions
    assessed: Assessment
    collapsed: bool

    def columns(self) -> tuple[dict[str, list[Any]], dict[str, np.ndarray]]:
        """The columns of predictions.csv, and the record's arrays."""
        items, data, (confidence, second) = self.predictions.items, self.trainer.data, self.predictions.leading.T
        labeled, pool = (self.rows[rows.cpu().numpy()] for rows in (data.labeled, data.pool))
        status, gap, mean, variability = (
            np.zeros(len(items), int),
            np.ones(len(items), int),
            confidence.copy(),
            0 * confidence,
        )
        if len(pool):
            seen = self.loop.monitor.finish(
                *map(torch.from_numpy, (confidence[pool], self.predictions.leaders[pool, 0]))
            )
            # Items that training never saw have one vote, so they are sorted by confidence into sets of like size.
            borders = np.quantile(confidence[pool], [float((seen.status >= code).float().mean()) for code in (1, 2)])
            status = (confidence[:, None] < borders).sum(1)
            status[pool], gap[pool], mean[pool], variability[pool] = (column.numpy() for column in seen)
        statuses, gaps, doubts = np.array(STATUSES, object)[status], gap.astype(object), np.full(len(items), None)
        statuses[items.labeled_rows()], gaps[items.labeled_rows()] = "labeled", None
        if self.assessed.doubts is not None:
            doubts[labeled[self.trainer.sample.labeled.numpy()]] = (
                self.assessed.doubts.double().round(decimals=4).tolist()
            )

        table = self.predictions.columns()
        foreign, marks = table.pop("none_of_these"), {MARK: table.pop(MARK)} if MARK in table else {}
        table |= {"given_label": items.labels, "status": statuses.tolist(), "count_gap": gaps.tolist()}
        arrays = {
            "fingerprint": items.fingerprints(),
            "runner_up": self.predictions.leaders[:, 1].astype(np.int16),
            "margin": (confidence - second).astype(np.float16),
            "mean_confidence": mean.astype(np.float16),
            "variability": variability.astype(np.float16),
            "sample": self.rows[self.trainer.sample.rows(data).cpu().numpy()],
            "vectors": self.assessed.vectors.half().numpy(),
        }
        arrays |= {} if items.row_marks is None else {"mark": items.marks()}
        return table | {"none_of_these": foreign, "label_doubt": doubts.tolist(), **marks}, arrays

    def metrics(self, table: dict[str, list[Any]]) -> dict[str, Any]:
        in_pool = np.array([label is None for label in table["given_label"]])
        flagged = {
            "foreign": int((self.predictions.none_of_these[in_pool] > FLAGGED).sum()),
            "suspect_labels": sum((doubt or 0) > FLAGGED for doubt in table["label_doubt"]),
        }
        return self.assessed.metrics | {"flagged": flagged, "warnings": list(self._warnings(in_pool, **flagged))}

    def _warnings(self, in_pool: np.ndarray, foreign: int, suspect_labels: int) -> Iterator[str]:
        plan, classes = self.trainer.plan, self.predictions.classes
        if self.collapsed:
            remedy = "This is the model of the labels alone." if plan.method.guided else "Use --method auto."
            yield f"Training collapsed: it stopped predicting common classes. {remedy}"
        elif plan.method is Supervised:
            reason = "--method supervised ignores it" if len(self.trainer.data.pool) else "every item has a label"
            yield f"No pool was used, since {reason}."
        elif plan.method.guided and plan.mode.fixed_features and self.trainer.survey.trust < LOW_TRUST:
            yield "The pool was hardly used: your classes do not follow its clusters, so the model rests on the labels."
        missing = [
            classes[index]
            for index in np.flatnonzero(missing_classes(self.predictions.leaders[in_pool, 0], len(classes)))
        ]
        if missing:
            names = ", ".join(missing[:5]) + f" and {len(missing) - 5} more" * (len(missing) > 5)
            yield f"Never or almost never predicted in the pool: {names}. Label more, unless the pool has none."
        if plan.method.guided and plan.mode.fixed_features and not self.collapsed and self.trainer.data.mix is None:
            rare = [classes[index] for index in self.trainer.survey.review.rare if classes[index] not in missing]
            if rare:
                names = ", ".join(rare[:5]) + f" and {len(rare) - 5} more" * (len(rare) > 5)
                yield (
                    f"Probably rare in the pool, and the data cannot tell how rare: {names}. Many of these predictions "
                    "may be wrong. Check them, or give the shares with --set class_mix."
                )
        if suspect_labels:
            yield f"{suspect_labels:,} of your labels may be wrong: see the column label_doubt."
        # A network that was trained on the labeled items finds them more familiar than any others.
        if plan.mode.fixed_features and foreign > 0.1 * in_pool.sum():
            yield f"{foreign:,} unlabeled items look like none of your classes: see the column none_of_these."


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
