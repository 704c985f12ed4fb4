"""The chance that a guess of a small class is right.

A few labels give a class a region of its own, however rare it is, and most of that region then holds other classes'
items. The signs are a border that runs through the pool's clusters, members that are far less like the labels than the
pool's best matches are, and a Gaussian mixture that gives them away.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from fewlabel.methods.auto.features import Features

LIKENESS_PENALTY, MIXTURE_PENALTY = 0.03, 0.02


def log_odds(features: Features, labels: Tensor, probs: Tensor) -> Tensor:
    """For each item and class. The coefficients are a logistic regression's, on 643 tasks with known answers."""
    known, num_classes = len(labels), probs.shape[1]
    counts, size = probs[known:].argmax(1).bincount(minlength=num_classes), len(probs) - known
    smoothed = _likeness(features.smoothed, labels)
    likeness = (_likeness(features.linear, labels) + smoothed) / 2
    best_match = likeness[known:].topk(round(size / 200) + 1, dim=0).values[-1]
    middle = smoothed[known:].topk(int(counts.max()) // 2 + 1, dim=0).values.gather(0, counts[None] // 2)
    of_items = 0.18 * probs.logit(0.02) + 0.63 * likeness + 0.2 * _mixture(features.linear, labels, probs).logit(0.01)
    leaks = features.graph.leaks(probs).clamp(max=0.6)
    of_classes = 1.04 * middle - 1.19 * best_match + 1.14 * ((counts + 0.5) / size).log() - 2.47 * leaks
    return of_items + of_classes + 0.39 * math.log(num_classes) + 3.12


def _likeness(points: Tensor, labels: Tensor) -> Tensor:
    """To each class's labels, in standard deviations. Whitening plays down what the common classes vary in."""
    points = points - points.mean(0)
    scatter = points.T @ points
    scatter += (LIKENESS_PENALTY * scatter.trace() + 1e-6) * torch.eye(len(scatter))
    scores = points @ torch.linalg.solve(scatter, points[: len(labels)].T @ F.one_hot(labels).float())
    return scores / scores.std(0).clamp(min=1e-12)


def _mixture(components: Tensor, labels: Tensor, probs: Tensor) -> Tensor:
    """The probabilities after EM for Gaussians with one covariance. The classes' shares are free."""
    known, given = len(labels), F.one_hot(labels).float()
    points = components[:, : min(2 * given.shape[1] + 14, 64)]
    scatter, identity = points.T @ points, torch.eye(points.shape[1])
    for _ in range(min(1 + 1500 // given.shape[1], 60)):
        probs = torch.cat([given, probs[known:]])
        sizes = probs.sum(0)
        means = points.T @ probs / sizes
        covariance = (scatter - (means * sizes) @ means.T) / len(points)
        covariance += (MIXTURE_PENALTY * covariance.diagonal().mean() + 1e-5) * identity
        slopes = torch.linalg.solve(covariance, means)
        probs = (points @ slopes - (means * slopes).sum(0) / 2 + (probs[known:].sum(0) + 0.5).log()).softmax(1)
    return probs
