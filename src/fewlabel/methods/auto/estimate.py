"""How accurate a labeling of the pool is, without its labels.

Accuracies are handled as angles, asin(sqrt(accuracy)), whose sampling error does not depend on their size.
"""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fewlabel.methods.auto.revising import Revised
from fewlabel.methods.auto.ridge import explained, has_classmate, temperature
from fewlabel.methods.auto.survey import Survey

PRIOR_LABELS = 60
"""The survey's own confidence counts as much as this many held-out labels."""
PRIOR = (-0.813, 0.569, -0.151, -0.518, 0.649, 0.616, -0.329)
LOG_ERROR = (-0.823, 0.088, 0.107, -0.413, -0.056)
"""The coefficients of `Terms`, as `benchmarks/fit_estimate.py` fits them to tasks of known accuracy."""
BELOW, ABOVE = 1.65, 1.5
"""The 90% interval in standard errors. Bad surprises are larger than good ones."""


class Estimate(NamedTuple):
    accuracy: float
    low: float
    high: float
    basis: str


def _angle(accuracy: float) -> float:
    return math.asin(math.sqrt(min(max(accuracy, 0), 1)))


def _accuracy(angle: float) -> float:
    return math.sin(min(max(angle, 0), math.pi / 2)) ** 2


def _held_out(survey: Survey, revised: Revised) -> tuple[float, float]:
    """The held-out labels' accuracy, with classes weighted as in the pool, and how many labels that is worth."""
    labels, counts = survey.labels, survey.labels.bincount()
    shares = revised.pool_probs.argmax(1).bincount(minlength=len(counts)) + 1.0
    weights = ((shares / shares.sum()).lerp(revised.mix, revised.randomness) / counts)[labels] * has_classmate(labels)
    if not weights.any():
        return 0.5, 0
    worth = float(weights.sum() ** 3 / weights.square().sum())
    right = revised.held_out.argmax(1) == labels
    return (float(weights @ right.float() / weights.sum()) * worth + 0.375) / (worth + 0.75), worth


def held_out_scores(survey: Survey) -> dict[str, Any]:
    """How many labels are found again from the others, with the pool and without."""
    if not (tested := has_classmate(survey.labels)).any():
        return {}
    fits = {"with_pool": survey.held_out, "alone": survey.alone.held_out}
    scores = {name: float((probs.argmax(1) == survey.labels)[tested].double().mean()) for name, probs in fits.items()}
    return {"held_out_labels": {"count": int(tested.sum()), **scores}}


def from_survey(survey: Survey, revised: Revised, guesses: Tensor) -> Estimate:
    """The accuracy of `guesses` for the surveyed pool items."""
    angle, error = map(float, Terms.of(survey, revised).predict(torch.tensor(PRIOR), torch.tensor(LOG_ERROR)))

    # Where the guesses differ from the survey's, they are as likely to be right as the survey finds them.
    probs = revised.pool_probs.clamp(min=1e-12).log()
    probs = (probs / temperature(probs, _accuracy(angle))).softmax(1)
    loss = float((probs.amax(1) - probs.gather(1, guesses[:, None])[:, 0]).mean())
    differing = float((guesses != probs.argmax(1)).float().mean())
    low, high = _accuracy(angle - BELOW * error) - loss, _accuracy(angle + ABOVE * error) - loss + differing / 4
    return Estimate(max(_accuracy(angle) - loss, 0), max(low, 0), min(high, 1), "labels")


class Terms(NamedTuple):
    """What a survey says about its own accuracy. Several surveys' terms may be stacked."""

    prior: Tensor
    log_error: Tensor
    held_out: Tensor
    worth: Tensor
    items: Tensor

    @classmethod
    def of(cls, survey: Survey, revised: Revised) -> Terms:
        evidence = survey.trust * survey.start.evidence + (1 - survey.trust) * survey.alone.evidence
        (accuracy, worth), classes = _held_out(survey, revised), len(survey.mix)
        shared = [1, _angle(float(survey.pool_probs.amax(1).mean())), explained(evidence, survey.labels)]
        # A wrong label fails its test through no fault of the classifier.
        held_out = _angle(accuracy) + float(survey.doubts.mean())
        guesses = revised.pool_probs.argmax(1, keepdim=True)
        at_start = float(survey.start.logits[len(survey.labels) :].softmax(1).gather(1, guesses).mean())
        # Where the labels are a sample, the commonest class alone gets its share right.
        majority = revised.randomness * (_angle(float(revised.mix.max())) - _angle(1 / classes))
        own = [1 / classes, _angle(float(revised.pool_probs.amax(1).mean())), _angle(at_start), majority]
        terms = [*shared, *own], [*shared, math.log(worth + 4), math.log(classes)], held_out, worth
        return cls(*(torch.tensor(term, dtype=torch.float32) for term in (*terms, len(survey.pool_probs))))

    def predict(self, prior: Tensor, log_error: Tensor) -> tuple[Tensor, Tensor]:
        """The accuracy's angle and its standard error, under these coefficients."""
        angle = (self.prior @ prior).lerp(self.held_out, self.worth / (self.worth + PRIOR_LABELS))
        return angle, ((2 * self.log_error @ log_error).exp() + 0.25 / self.items).sqrt()


def after_tuning(survey: Survey, revised: Revised, head_guesses: Tensor, guesses: Tensor) -> Estimate:
    """A network has learned its labels by heart, so only the head's estimate is left, and the share it changed."""
    head, changed = from_survey(survey, revised, head_guesses), float((head_guesses != guesses).float().mean())
    accuracy = head.accuracy + changed * (1 - head.accuracy)
    return Estimate(accuracy, max(head.low - changed / 2, 0), min(max(head.high + changed, accuracy), 1), "rough")


def from_consistency(plain: Tensor, strong: Tensor) -> Estimate:
    """From a new network's probabilities for two views of some items. No label can check it, so it is very wide."""
    chance, (confidence, label) = 1 / plain.shape[1], plain.max(1)
    steady = float(strong.gather(1, label[:, None]).mean())
    high = max(float(confidence.mean()), steady, chance)
    return Estimate(max(steady, chance), chance + 0.3 * max(steady - chance, 0), high, "rough")
