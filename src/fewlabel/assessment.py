"""How far a trained model can be trusted, judged without any of the pool's labels."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fewlabel.classifier import Classifier, Verdict
from fewlabel.engine.inference import apply
from fewlabel.survey import accuracy
from fewlabel.survey.features import Features
from fewlabel.survey.labeling import Survey
from fewlabel.survey.ridge import has_classmate
from fewlabel.trainer import Trainer

STEADINESS_SAMPLE = 256


class Prior(NamedTuple):
    """The survey of the frozen encoder's embeddings, and the head's guesses for its pool items."""

    survey: Survey
    guesses: Tensor


@dataclass(frozen=True)
class Assessment:
    verdict: Verdict
    vectors: Tensor
    """The sample's features, averaged over neighbors."""
    doubts: Tensor | None = None
    metrics: dict[str, Any] = field(default_factory=dict)


def assess(trainer: Trainer, model: Classifier, features: Tensor, prior: Prior | None) -> Assessment:
    """`features` are those of the trainer's sample. A network's own say nothing about labels that it has learned."""
    labels, logits = trainer.sample.labels(trainer.data), model.logits(features).cpu()
    features, known = features.cpu(), len(labels)
    guesses, verdict = logits.argmax(1), Verdict(features.shape[1], logits.shape[1])
    survey: Survey | None
    if trainer.mode.fixed_features:
        survey, smoothed = trainer.survey, trainer.survey.smoothed
    else:
        survey, smoothed = (
            prior.survey if prior else None,
            Features.of(verdict.foreignness.center(features, labels)).smoothed,
        )
    verdict.foreignness.fit(features, smoothed, guesses, labels)

    metrics = {} if survey is None else _held_out_scores(survey)
    if len(guesses) > known:
        if prior:
            changed = float((prior.guesses != guesses[known:]).float().mean())
            estimate = accuracy.after_tuning(accuracy.from_survey(*prior), changed)
        elif survey:
            estimate = accuracy.from_survey(survey, guesses[known:])
        else:
            estimate = _from_steadiness(trainer, model, logits[known:])
        if trainer.plan.method.guided and estimate.basis == "labels":
            verdict.temperature.fill_(accuracy.temperature(logits[known:], estimate.accuracy))
        rounded = {name: round(value, 4) for name, value in estimate._asdict().items() if name != "basis"}
        metrics["estimate"] = rounded | {"basis": estimate.basis}
    return Assessment(verdict.to(model.hardware.device), smoothed, survey.doubts if survey else None, metrics)


def _held_out_scores(survey: Survey) -> dict[str, Any]:
    tested = has_classmate(survey.labels)
    if not tested.any():
        return {}
    fits = {
        "with_pool": survey.alone.held_out.lerp(survey.start.held_out, survey.trust),
        "alone": survey.alone.held_out,
    }
    scores = {name: float((probs.argmax(1) == survey.labels)[tested].double().mean()) for name, probs in fits.items()}
    return {"held_out_labels": {"count": int(tested.sum()), **scores}}


def _from_steadiness(trainer: Trainer, model: Classifier, logits: Tensor) -> accuracy.Estimate:
    chosen = slice(None, None, len(logits) // STEADINESS_SAMPLE + 1)
    rows = trainer.data.pool[trainer.sample.pool[chosen]]
    trainer.rng.bit_generator.state = np.random.default_rng(0).bit_generator.state
    strong = apply(model.network, trainer.data.views, "strong", rows, model.hardware).cpu()
    return accuracy.from_consistency(logits[chosen].softmax(1), strong.softmax(1))


def missing_classes(guesses: np.ndarray, num_classes: int) -> np.ndarray:
    """Which classes get next to none of these pool items, if the pool is large enough for that to be odd."""
    counts = torch.from_numpy(guesses).bincount(minlength=num_classes).numpy()
    return (counts <= len(guesses) / num_classes / 1000) & (len(guesses) >= 10 * num_classes)


def may_have_collapsed(guesses: np.ndarray, num_classes: int) -> bool:
    return bool(missing_classes(guesses, num_classes).mean() >= 0.3)


def has_collapsed(guesses: np.ndarray, from_labels_alone: np.ndarray, num_classes: int) -> bool:
    """Whether the classes that training lost are common ones, going by the labels alone."""
    return bool(missing_classes(guesses, num_classes)[from_labels_alone].mean() >= 0.2)
