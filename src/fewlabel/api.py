"""`fit` and `load`: the one place where the parts are wired together."""

import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from fewlabel import record
from fewlabel.classifier import Classifier, Predictions, fingerprints, require_readable, scorable
from fewlabel.data.items import Items, LabelProblem, Layout
from fewlabel.data.sources import Data, PathLike, read
from fewlabel.engine.loop import Trained
from fewlabel.engine.monitor import STATUSES
from fewlabel.errors import InputError
from fewlabel.head_start import start_from_head
from fewlabel.methods import Method, Supervised
from fewlabel.modes.finetune import Finetune
from fewlabel.network import Builder
from fewlabel.own_code import find_own
from fewlabel.plan import Plan
from fewlabel.progress import Reporter
from fewlabel.trainer import Trainer

MAX_CLASSES = 10_000


@dataclass(repr=False, eq=False)
class Run(Classifier):
    """A trained model, with what `fit` writes about it."""

    table: dict[str, list[Any]]
    """The columns of predictions.csv."""
    skipped: dict[str, str]
    label_problems: Sequence[LabelProblem]
    metrics: dict[str, Any]
    settings: dict[str, Any]

    def write(self, folder: Path) -> None:
        self.save(folder / record.MODEL)
        record.write_csv(folder / record.PREDICTIONS, self.table)
        record.write_skipped(folder / record.SKIPPED, self.skipped)
        problems = {name: [getattr(row, name) for row in self.label_problems] for name in LabelProblem._fields}
        record.write_csv(folder / record.LABEL_PROBLEMS, problems)
        record.write_json(folder / record.SETTINGS, self.settings)
        record.write_json(folder / record.METRICS, self.metrics)


def load(run: PathLike, *, device: str = "auto", model: str | Builder | None = None) -> Classifier:
    """The model of a run, from the run's folder or its `model` folder. It needs no network and no cache.

    `model` is the function that built the network, if it was the user's own.
    """
    folder = Path(run).expanduser()
    for candidate in (folder / record.MODEL, folder):
        if (candidate / record.MODEL_JSON).is_file():
            return Classifier.load(candidate, device, find_own(model) if isinstance(model, str) else model)
    raise InputError(f"{run} holds no model. Give the folder that fit wrote with --out.")


def fit(
    data: Data,
    out: PathLike | None = None,
    *,
    labels: PathLike | Sequence[PathLike] = (),
    unlabeled: Data | None = None,
    test: Data | None = None,
    method: str | type[Method] = "auto",
    train: str = "head",
    id_column: str | None = None,
    label_column: str | None = None,
    input_columns: str | Sequence[str] = (),
    sheet: str | None = None,
    overwrite: bool = False,
    reporter: Reporter | None = None,
    **settings: Any,
) -> Run:
    """Train on the labeled and unlabeled items of `data`, label them all, and write the run to `out`.

    `settings` are `steps`, `time`, `seed`, `encoder`, `model` and anything that `--set` takes.
    """
    began = time.monotonic()
    plan = Plan.check(method, train, settings)
    reporter = reporter or Reporter()
    layout = Layout(
        None, id_column, label_column, [input_columns] if isinstance(input_columns, str) else input_columns, sheet
    )
    items = read(data, layout, label_files=labels, pool=unlabeled, exclude=[test])
    for note in items.notes:
        reporter.note(note)
    _require_two_classes(items)
    test_items = None if test is None else scorable(read(test, items.layout, classes=items.classes), items.classes)

    with nullcontext() if out is None else record.new_run(Path(out).expanduser(), overwrite) as folder:
        with torch.enable_grad():
            run = _fit(items, test_items, plan, reporter, began)
        if folder:
            run.write(folder)
    return run


def _fit(items: Items, test_items: Items | None, plan: Plan, reporter: Reporter, began: float) -> Run:
    mode, found_classes = plan.mode.start(items, plan.settings), items.classes
    test = None if test_items is None else mode.read(test_items, reporter)
    if test:
        require_readable(test[0])
    items, inputs = mode.read(items, reporter)
    _require_two_classes(items)
    for name in sorted(set(found_classes) - set(items.classes)):
        reporter.note(f"No item of the class {name!r} could be read, so the model does not know it.")
    labeled = items.labeled_rows()
    counts = {"labeled": len(labeled), "unlabeled": len(items) - len(labeled), "skipped": len(items.skipped)}
    if not counts["unlabeled"] and plan.method is not Supervised:
        reporter.note("There are no unlabeled items, so only the labels are used.")
        plan = replace(plan, method_name="supervised", method=Supervised, options={})

    trainer = Trainer.on(inputs, items.class_numbers(items.classes), plan, mode)
    trained_on = fingerprints(items)[np.argsort([label is None for label in items.labels], kind="stable")]
    own_network = plan.settings.model if plan.own_network else None

    def classifier(network: nn.Module) -> Classifier:
        return Classifier(
            items.classes, mode, network, plan.hardware, items.layout, trained_on, len(labeled), own_network
        )

    end = None if plan.settings.time is None else began + plan.settings.time
    scores = {}
    if test and plan.method is not Supervised:
        scores["labels_only"] = classifier(trainer.labels_only(end, reporter)).score(*test)
    if isinstance(mode, Finetune):
        start_from_head(trainer, mode, items, end, reporter)
    learner, deadline = trainer.prepare(end, len(items) + (len(test[0]) if test else 0), reporter)
    reporter.settings(plan.resolved(learner))
    trained = trainer.run(learner, f"Training {plan.method_name}", reporter, deadline)

    model = classifier(learner.average)
    if test:
        score = model.score(*test)
        scores = {"test": score, "labels_only": score} | scores
    table = _table(model.predictions(items, inputs), trained, trainer.data.pool)
    metrics = {"counts": counts, "classes": model.classes, "method": plan.method_name, "steps": trained.steps}
    metrics |= {"seconds": round(time.monotonic() - began, 2), **scores}
    return Run(
        **vars(model),
        table=table,
        skipped=items.skipped,
        label_problems=items.label_problems,
        metrics=metrics,
        settings=plan.resolved(learner),
    )


def _require_two_classes(items: Items) -> None:
    require_readable(items)
    classes = items.classes
    how = "with a folder for each class, a 'label' column (or --label-column), --labels, or the array y"
    unread = f" ({len(items.skipped):,} items could not be read)" if items.skipped else ""
    for name, label, problem in items.label_problems[:1]:
        unread += f" ({len(items.label_problems):,} labels could not be used, such as {label!r} of {name!r}: {problem})"
    if not classes:
        raise InputError(f"Found no labels{unread}. Label a few items of each class, {how}.")
    if len(classes) == 1:
        sign = " In an array, -1 means no label, so give such a class another name." * (classes == ["1"])
        raise InputError(f"Found only one class, {classes[0]!r}{unread}. Label at least two, {how}.{sign}")
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"Found {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Check that the labels are classes."
        )


def _table(predictions: Predictions, trained: Trained, pool: torch.Tensor) -> dict[str, list[Any]]:
    items = predictions.items
    statuses: list[str] = ["labeled"] * len(items)
    gaps: list[int | None] = [None] * len(items)
    if len(pool):
        probs = torch.from_numpy(predictions.probabilities).to(pool.device)[pool]
        for row, status, gap in zip(*(x.tolist() for x in (pool, *trained.monitor.finish(probs))), strict=True):
            statuses[row], gaps[row] = STATUSES[status], gap
    return predictions.columns() | {"given_label": items.labels, "status": statuses, "count_gap": gaps}
