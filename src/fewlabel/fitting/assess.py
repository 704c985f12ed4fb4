"""How far a trained model can be trusted, judged without any of the pool's labels."""

import copy
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewlabel.common.errors import listing
from fewlabel.common.progress import Reporter
from fewlabel.data.classes import classes_without_label
from fewlabel.fitting import table
from fewlabel.fitting.embed import Embedded
from fewlabel.fitting.train import Trained
from fewlabel.methods import Auto, Supervised
from fewlabel.methods.auto import estimate
from fewlabel.methods.auto.features import Features
from fewlabel.methods.auto.findings import Findings
from fewlabel.methods.auto.novelty import shrinkage
from fewlabel.methods.auto.ridge import temperature
from fewlabel.models.network import Network
from fewlabel.models.verdict import Novelty, Verdict
from fewlabel.predicting.classifier import Classifier
from fewlabel.predicting.predictions import Predictions, score
from fewlabel.runs.record import FLAGGED, Record
from fewlabel.training.trainer import Trainer
from fewlabel.training.views import apply

STEADINESS_SAMPLE = 256


class Judged(NamedTuple):
    model: Classifier
    predictions: Predictions
    vectors: Tensor
    """The sample's features, averaged over neighbors."""
    doubts: Tensor | None
    metrics: dict[str, Any]


def assess_model(
    embedded: Embedded, found: Findings, trained: Trained, began: float, reporter: Reporter
) -> tuple[Classifier, Record]:
    """The final model, and all that a run stores about it. `auto` gives way to the labels alone if it collapsed."""
    items, pool, plan = embedded.items, embedded.selection.pool, trained.trainer.plan
    judged, collapsed = _judge(trained.loop.learner.average, embedded, found, trained), False
    if plan.method is not Supervised and (lost := _missing_classes(judged.predictions, pool)).mean() >= 0.3:
        alone = _judge(trained.baseline or trained.trainer.labels_only(None, reporter), embedded, found, trained)
        # The classes that training lost must be common ones, going by the labels alone.
        collapsed = bool(lost[alone.predictions.leaders[pool, 0]].mean() >= 0.2)
        judged = alone if collapsed and issubclass(plan.method, Auto) else judged

    model, given = judged.model, Counter(items.labels)
    columns, arrays = table.tabulate(judged.predictions, pool, found.sample, judged.doubts, trained.loop.monitor)
    arrays |= {"sample": found.sample.rows, "vectors": judged.vectors.half().numpy()}
    counts = {"labeled": model.labeled, "unlabeled": given[None], "skipped": len(items.skipped)}
    metrics: dict[str, Any] = {"counts": counts, "classes": model.classes}
    metrics |= {"labels": {name: given[name] for name in model.classes}, "method": plan.method_name}
    if mixer := embedded.mode.pipeline.mixer:
        metrics["aspects"] = mixer.weights()
    if embedded.test:
        tested = model.predictions(embedded.test[0], model.features(embedded.test[1]))
        metrics["test"], counted = score(tested, model.trained_on, model.labeled)
        baseline = trained.baseline and _classifier(trained.baseline, embedded, trained.trainer)
        metrics["labels_only"] = baseline.score(*embedded.test) if baseline else metrics["test"]
        arrays |= table.test_arrays(tested, counted, arrays["fingerprint"])
    unlabeled = np.flatnonzero([label is None for label in items.labels])
    metrics["flagged"] = flagged = {
        "foreign": int((judged.predictions.none_of_these[unlabeled] > FLAGGED).sum()),
        "suspect_labels": sum((doubt or 0) > FLAGGED for doubt in columns["label_doubt"]),
    }
    warnings = list(_warnings(judged.predictions, found, plan.method, collapsed, unlabeled, **flagged))
    metrics |= judged.metrics | {"warnings": warnings, "steps": trained.loop.steps}
    metrics["seconds"] = round(time.monotonic() - began, 2)
    stored = items.skipped, list(items.label_problems), metrics, plan.describe(trained.loop.learner)
    return model, Record(columns, *stored, trained.loop.history, arrays, {}, items.kind, trained.identity)


def _classifier(network: Network, embedded: Embedded, trainer: Trainer) -> Classifier:
    plan, items = trainer.plan, embedded.items
    trained_on = items.fingerprints()[np.argsort([label is None for label in items.labels], kind="stable")]
    training = items.layout, trained_on, len(items.labeled_rows()), plan.settings.model if plan.own_network else None
    return Classifier(items.classes, embedded.mode.pipeline, network, plan.hardware, *training)


def _judge(network: Network, embedded: Embedded, found: Findings, trained: Trained) -> Judged:
    """Give the network its verdict, and label every item."""
    model, sample = _classifier(network, embedded, trained.trainer), found.sample
    blocks: Iterable[Tensor] = model.features(embedded.inputs)
    if found.survey:
        features = torch.cat(list(model.features(embedded.inputs[sample.rows])))
    else:  # A network's features are small, and costly to make twice.
        features = torch.cat(blocks := list(blocks))[sample.rows]
    labels, logits, features = torch.from_numpy(sample.labels), model.logits(features).cpu(), features.cpu()
    verdict, pool_logits = Verdict(features.shape[1], logits.shape[1]), logits[len(labels) :]
    smoothed = (found.survey or Features.of(verdict.foreignness.center(features, labels))).smoothed
    verdict.foreignness.fit(features, smoothed, logits.argmax(1), labels)

    # A network's own features say nothing about labels that it has learned.
    survey = trained.prior.survey if trained.prior else found.survey
    metrics = estimate.held_out_scores(survey) if survey else {}
    is_auto, columns = issubclass(trained.trainer.plan.asked, Auto), found.columns
    if found.survey and is_auto:
        verdict.revision = copy.deepcopy(found.revised.revision)
    if len(pool_logits):
        if verdict.revision:
            verdict.temperature.fill_(temperature(pool_logits, found.revised.sureness))
        cells = None if columns is None else torch.from_numpy(columns[sample.pool])
        probs = verdict(pool_logits, features[len(labels) :], cells)[0]
        if trained.prior:
            guess = estimate.after_tuning(*trained.prior, probs.argmax(1))
        elif survey:
            guess = estimate.from_survey(survey, found.revised, probs.argmax(1))
        else:
            guess = _from_steadiness(trained.trainer, network, sample.pool, pool_logits)
        if verdict.revision:
            verdict.revision.sharpness.fill_(1 / temperature(probs.clamp(min=1e-30).log(), guess.accuracy))
            targets = torch.cat([F.one_hot(labels), pool_logits.softmax(1)])
            if (share := shrinkage(features, logits, targets, len(labels), guess.accuracy)) < 0.95:
                verdict.novelty = Novelty().fit(features, share)
        metrics["estimate"] = {key: it if key == "basis" else round(it, 4) for key, it in guess._asdict().items()}
    model.verdict = verdict.to(model.hardware.device)
    model.forget_unused_columns()
    if verdict.revision and verdict.revision.forest:
        metrics["trees"] = round(float(verdict.revision.forest_share), 3)
    return Judged(
        model, model.predictions(embedded.items, blocks), smoothed, survey.doubts if survey else None, metrics
    )


def _from_steadiness(trainer: Trainer, network: Network, pool: np.ndarray, logits: Tensor) -> estimate.Estimate:
    chosen, views = slice(None, None, len(logits) // STEADINESS_SAMPLE + 1), trainer.data.views
    trainer.rng.bit_generator.state = np.random.default_rng(0).bit_generator.state
    strong = apply(network, views, "strong", torch.tensor(pool[chosen], device=views.device), trainer.plan.hardware)
    return estimate.from_consistency(logits[chosen].softmax(1), strong.cpu().softmax(1))


def _missing_classes(predictions: Predictions, rows: np.ndarray) -> np.ndarray:
    """Which classes get next to none of these items, if they are so many that this is odd."""
    count = len(predictions.classes)
    return (np.bincount(predictions.leaders[rows, 0], minlength=count) <= len(rows) / count / 1000) & (
        len(rows) >= 10 * count
    )


def _warnings(
    predictions: Predictions,
    found: Findings,
    method: type,
    collapsed: bool,
    unlabeled: np.ndarray,
    foreign: int,
    suspect_labels: int,
) -> Iterator[str]:
    classes = predictions.classes
    missing = [classes[index] for index in np.flatnonzero(_missing_classes(predictions, unlabeled))]
    if collapsed:
        remedy = "This is the model of the labels alone." if issubclass(method, Auto) else "Use --method auto."
        yield f"Training collapsed: it stopped predicting common classes. {remedy}"
    elif method is Supervised:
        reason = "--method supervised ignores the others" if len(found.selection.pool) else "every item has a label"
        yield f"Only the labeled items were used, since {reason}."
    elif issubclass(method, Auto):
        yield from found.warnings(classes, missing)
    if lost := classes_without_label(predictions.items):
        yield f"No usable label is left for {listing(lost)}, so no item gets that class."
    if missing:
        yield f"Never or almost never predicted: {listing(missing)}. Label more, unless there are no others."
    if suspect_labels:
        yield f"{suspect_labels:,} of your labels may be wrong: see the column label_doubt."
    # A network that was trained on the labeled items finds them more familiar than any others.
    if found.survey and foreign > 0.1 * len(unlabeled):
        yield f"{foreign:,} unlabeled items look like none of your classes: see the column none_of_these."
