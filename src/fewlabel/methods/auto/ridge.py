"""Ridge regression on classes. It has a closed form, and so has each item's score with its own target left out."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

SHARPNESSES = torch.tensor([0.01, 0.25, 0.5, 0.75, 1, 1.5, 2, 3])
WRONG_SHARE = 0.05
"""How many of the given labels are taken to be wrong, before looking at them."""


def unit_lead(scores: Tensor) -> Tensor:
    """The factor that makes the best class lead the average one by 1, on average over the rows."""
    return 1 / (scores.amax(1) - scores.mean(1)).mean().clamp(min=1e-9)


def as_logits(scores: Tensor) -> Tensor:
    """Scores in any unit, scaled so that a typical item is fairly sure however many classes there are."""
    return scores * (unit_lead(scores) * typical_lead(scores.shape[1]))


def typical_lead(num_classes: int) -> Tensor:
    return 2.5 + 1.5 * torch.tensor(num_classes).log()


def temperature(logits: Tensor, accuracy: float) -> float:
    """What to divide the logits by, for the mean confidence to equal `accuracy`."""
    low, high = -3.0, 4.0
    for _ in range(16):
        middle = (low + high) / 2
        too_sure = torch.softmax(logits / math.exp(middle), 1).amax(1).mean() > accuracy
        low, high = (middle, high) if too_sure else (low, middle)
    return math.exp(middle)


class LabelFit(NamedTuple):
    """A classifier of the labeled items alone, with all classes weighted alike."""

    logits: Tensor
    """For every item."""
    held_out: Tensor
    """Each labeled item's probabilities from the other labels, as sure as they prove to be."""
    evidence: float
    """The log-likelihood of the labels under `held_out`."""


def fit_labels(points: Tensor, labels: Tensor, penalty: float, weights: Tensor | None = None) -> LabelFit:
    """The first rows of `points` have `labels`."""
    given, known = F.one_hot(labels).float(), points[: len(labels)].double()
    weights = torch.ones(len(labels)) if weights is None else weights
    weighted = known.T * (weights * given.sum(0).mean() / (weights @ given)[labels])
    solver = torch.linalg.solve(weighted @ known + penalty * torch.eye(points.shape[1]), weighted).float()
    targets = given - 1 / given.shape[1]
    scores, leverage = points @ (solver @ targets), (known * solver.T).sum(1, keepdim=True).float()
    held_out = as_logits((scores[: len(labels)] - leverage * targets) / (1 - leverage))

    candidates = torch.stack([(sharpness * held_out).softmax(1) for sharpness in SHARPNESSES])
    own = candidates[:, torch.arange(len(labels)), labels]
    likelihoods = (own.lerp(torch.tensor(1 / given.shape[1]), WRONG_SHARE).log() * has_classmate(labels)).sum(1)
    return LabelFit(as_logits(scores), candidates[likelihoods.argmax()], float(likelihoods.max()))


def has_classmate(labels: Tensor) -> Tensor:
    """Leaving out a class's only label tests nothing."""
    return labels.bincount()[labels] > 1


def explained(evidence: float, labels: Tensor) -> float:
    """How much of the held-out labels' information a classifier has: 0 for none, 1 for all, and a half if untested."""
    tested = int(has_classmate(labels).sum())
    return (evidence / math.log(labels.max() + 1) + tested + 1.5) / (tested + 3)


def doubts(held_out: Tensor, labels: Tensor) -> Tensor:
    """The probability that each label is wrong. With fewer than three in a class, no two can outvote the third."""
    own = held_out.gather(1, labels[:, None])[:, 0]
    wrong = WRONG_SHARE * (1 - own) / (held_out.shape[1] - 1)
    return wrong / (wrong + (1 - WRONG_SHARE) * own) * (labels.bincount()[labels] > 2)


class PoolFit:
    """Predicts each item's class from all of the other items' guessed ones, so that no guess confirms itself."""

    PENALTY = 5e-4

    def __init__(self, points: Tensor) -> None:
        gram = points.T @ points + self.PENALTY * len(points) * torch.eye(points.shape[1])
        self._points, self._solver = points, torch.linalg.solve(gram, points.T).T
        self._leverage = (self._solver * points).sum(1, keepdim=True)

    def __call__(self, probs: Tensor) -> Tensor:
        shares = probs.mean(0)
        targets = (probs - shares) / shares.sqrt()
        return (self._solver @ (self._points.T @ targets) - self._leverage * targets) / (1 - self._leverage)
