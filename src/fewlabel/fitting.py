"""From items to a trained model and its record."""

import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewlabel import assessment, outcome
from fewlabel.assessment import Prior
from fewlabel.classifier import Classifier
from fewlabel.data.classes import classes_without_label
from fewlabel.data.copies import without_copies
from fewlabel.data.items import Items
from fewlabel.data.placeholders import refuse_amounts
from fewlabel.engine.checkpoints import Checkpoints, State
from fewlabel.engine.loop import Loop
from fewlabel.errors import InputError, listing
from fewlabel.head_start import start_from_head
from fewlabel.methods import Supervised
from fewlabel.modes import Mode
from fewlabel.modes.finetune import Finetune
from fewlabel.network import Network
from fewlabel.plan import Plan
from fewlabel.predictions import Predictions, require_readable, score
from fewlabel.progress import Reporter
from fewlabel.record import Record
from fewlabel.run_folder import checksum
from fewlabel.trainer import Trainer

MAX_CLASSES = 10_000
AFTER_READING, AFTER_TRAINING = 6, 1.5
"""Seconds that `--time` keeps back for all that follows."""
FREE_TO_CHANGE = ("checkpoint_every",)


@dataclass
class Fitting:
    """Data that has been read, on its way to a model. `rows` are the items that training uses."""

    trainer: Trainer
    items: Items
    inputs: Tensor
    rows: np.ndarray
    test: tuple[Items, Tensor] | None
    reporter: Reporter
    began: float
    copies_once: bool

    @classmethod
    def read(
        cls, items: Items, test_items: Items | None, plan: Plan, reporter: Reporter, began: float, copies_once: bool
    ) -> Fitting:
        mode = plan.mode.start(items, plan.settings)
        items, test_items = items.hashed(), test_items and test_items.hashed()
        if plan.settings.time:
            left = began + plan.settings.time - time.monotonic()
            mode.fit_into(0.92 * left - AFTER_READING, [items, test_items] if test_items else [items], reporter)
        test = None if test_items is None else mode.read(test_items, reporter)
        if test:
            require_readable(test[0])
        items, inputs = mode.read(items, reporter)
        require_two_classes(items)
        numbers = items.class_numbers(classes := items.classes)
        rows = _training_rows(numbers, without_copies(items) if copies_once else np.arange(len(items)), plan)
        trainer = Trainer.on(inputs if len(rows) == len(inputs) else inputs[rows], numbers[rows], classes, plan, mode)
        if numbers[rows].min() >= 0 and plan.method is not Supervised:
            reporter.note("There are no unlabeled items, so only the labels are used.")
            trainer = trainer.unguided()
        return cls(trainer, items, inputs, rows, test, reporter, began, copies_once)

    def identity(self) -> dict[str, Any]:
        plan, items = self.trainer.plan, self.items
        settings = plan.settings.model_dump(mode="json", exclude={*FREE_TO_CHANGE})
        settings |= plan.method.Options(**plan.options).model_dump(mode="json")
        content = [items.fingerprints().tobytes().hex(), *(label or "" for label in items.labels)]
        sample = self.inputs[:: len(items) // 64 + 1].float().nan_to_num().mean(0).flatten()[:16]
        return {
            "given": sorted(plan.given),
            "copies_once": self.copies_once,
            "ids": checksum(items.ids),
            "data": checksum(content),
            "inputs": sample.tolist(),
            "settings": {"method": plan.method_name, "train": plan.mode.name, **settings},
        }

    def require_same(self, earlier: dict[str, Any]) -> None:
        mine, fix = self.identity(), "Put it back, or start again with --overwrite in place of --resume."
        if (mine["ids"], mine["data"]) != (earlier["ids"], earlier["data"]):
            raise InputError(f"Cannot resume: the items or their labels have changed. {fix}")
        for key, value in mine["settings"].items():
            if (before := earlier["settings"].get(key, value)) != value:
                raise InputError(f"Cannot resume: {key} was {before}, and is now {value}. {fix}")
        if not np.allclose(mine["inputs"], earlier["inputs"], rtol=0.02, atol=0.02):
            raise InputError(f"Cannot resume: the encoder gives other embeddings than it did. {fix}")

    def fit(self, checkpoint: Path | None, resumed: State | None) -> tuple[Classifier, Record]:
        trainer, plan, reporter, identity = self.trainer, self.trainer.plan, self.reporter, self.identity()
        end = None if plan.settings.time is None else self.began + plan.settings.time - AFTER_TRAINING
        uses_pool = plan.method is not Supervised
        baseline = self._labels_only(end) if self.test and uses_pool else None
        scores = {"labels_only": baseline.score(*self.test)} if baseline and self.test else {}
        prior = None
        if isinstance(trainer.mode, Finetune):
            prior = start_from_head(trainer, trainer.mode, self._trained_items(), end, reporter.untracked())

        to_label = len(self.items) + (len(self.test[0]) if self.test else 0)
        learner, deadline = trainer.prepare(end, to_label, reporter, resumed)
        reporter.settings(plan.resolved(learner))
        checkpoints = Checkpoints(checkpoint, plan.settings.checkpoint_every, identity) if checkpoint else None
        title = f"Training {plan.method_name}"
        loop = trainer.run(learner, title, reporter, deadline, checkpoints=checkpoints, resumed=resumed)

        model = self._classifier(trainer.mode, learner.average)
        predictions, assessed = self._assess(model, prior)
        collapsed = uses_pool and assessment.may_have_collapsed(self._pool_guesses(predictions), len(model.classes))
        if collapsed:
            baseline = baseline or self._labels_only(None)
            alone = self._assess(baseline, prior)
            guesses = self._pool_guesses(predictions), self._pool_guesses(alone[0])
            collapsed = assessment.has_collapsed(*guesses, len(model.classes))
            if collapsed and plan.method.guided:
                model, (predictions, assessed) = baseline, alone
        result = outcome.Outcome(trainer, self.rows, loop, predictions, assessed, collapsed)
        return model, self._record(model, result, loop, scores, identity)

    def _record(
        self, model: Classifier, result: outcome.Outcome, loop: Loop, scores: dict[str, Any], identity: dict[str, Any]
    ) -> Record:
        items, plan, (table, arrays) = self.items, self.trainer.plan, result.columns()
        if self.test:
            tested = model.predictions(self.test[0], model.features(self.test[1]))
            scored, counted = score(tested, model.trained_on, model.labeled)
            scores = {"test": scored, "labels_only": scored} | scores
            arrays |= outcome.test_arrays(tested, counted, arrays["fingerprint"])
        counts = {"labeled": model.labeled, "unlabeled": len(items) - model.labeled, "skipped": len(items.skipped)}
        metrics: dict[str, Any] = {
            "counts": counts,
            "classes": model.classes,
            "method": plan.method_name,
            "steps": loop.steps,
        }
        metrics |= {"seconds": round(time.monotonic() - self.began, 2), **scores, **result.metrics(table)}
        given = Counter(items.labels)
        metrics["labels"] = {name: given[name] for name in model.classes}
        if lost := classes_without_label(items):
            metrics["warnings"].append(f"No usable label is left for {listing(lost)}, so no item gets that class.")
        stored = items.skipped, list(items.label_problems), metrics, plan.resolved(loop.learner), loop.history
        return Record(table, *stored, arrays, {}, items.kind, identity)

    def _trained_items(self) -> Items:
        return self.items if len(self.rows) == len(self.items) else self.items.take(self.rows.tolist())

    def _labels_only(self, end: float | None) -> Classifier:
        trainer = self.trainer.unguided()
        return self._classifier(trainer.mode, trainer.labels_only(end, self.reporter))

    def _classifier(self, mode: Mode, network: Network) -> Classifier:
        plan, items = self.trainer.plan, self.items
        trained_on = items.fingerprints()[np.argsort([label is None for label in items.labels], kind="stable")]
        own_network = plan.settings.model if plan.own_network else None
        training = items.layout, trained_on, len(items.labeled_rows()), own_network
        return Classifier(items.classes, mode, network, plan.hardware, *training)

    def _assess(self, model: Classifier, prior: Prior | None) -> tuple[Predictions, assessment.Assessment]:
        """Give the model its verdict, and label every item."""
        sample = self.rows[self.trainer.sample.rows(self.trainer.data).cpu().numpy()]
        features: Iterable[Tensor] = model.features(self.inputs)
        if self.trainer.mode.fixed_features:
            sampled = torch.cat(list(model.features(self.inputs[sample])))
        else:  # A network's features are small, and costly to make twice.
            features = list(features)
            sampled = torch.cat(features)[sample]
        assessed = assessment.assess(self.trainer, model, sampled, prior)
        model.verdict = assessed.verdict
        return model.predictions(self.items, features), assessed

    def _pool_guesses(self, predictions: Predictions) -> np.ndarray:
        return predictions.leaders[self.rows[self.trainer.data.pool.cpu().numpy()], 0]


def _training_rows(numbers: np.ndarray, rows: np.ndarray, plan: Plan) -> np.ndarray:
    """Of `rows`, all that are labeled and at most `max_pool` others."""
    pool = np.random.default_rng(plan.settings.seed).permutation(rows[numbers[rows] < 0])
    return np.sort(np.concatenate([rows[numbers[rows] >= 0], pool[: plan.settings.max_pool]]))


def require_two_classes(items: Items) -> None:
    require_readable(items)
    refuse_amounts(items.labels, items.layout)
    classes = items.classes
    how = "with a folder for each class, a 'label' column (or --label-column), --labels, or the array y"
    unread = f" ({len(items.skipped):,} items could not be read)" if items.skipped else ""
    for name, label, problem in items.label_problems[:1]:
        unread += f" ({len(items.label_problems):,} labels could not be used, such as {label!r} of {name!r}: {problem})"
    if classes and (lost := classes_without_label(items)):
        unread += f" (no usable label is left for {listing(lost)})"
    if not classes:
        raise InputError(
            f"Found no labels{unread}. Label a few items of each class, {how}. fewlabel suggest picks some."
        )
    if len(classes) == 1:
        sign = " In an array, -1 means no label, so give such a class another name." * (classes == ["1"])
        raise InputError(f"Found only one class, {classes[0]!r}{unread}. Label at least two, {how}.{sign}")
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"Found {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Check that the labels are classes."
        )
