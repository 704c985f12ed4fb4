"""Letting the labels choose what to look at."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewlabel.models.aspects import MEANING, REGIONS, WORDS
from fewlabel.models.geometry import principal_axes
from fewlabel.models.mixer import CAPTION, COLUMNS, MAIN, Aspect, Mixer, Place

PRIOR = {MEANING: 5.0, WORDS: 2.0, COLUMNS: 1.0, "rarity": 0.5, "rarest": 0.5}
"""How much an aspect is expected to count. Any other has 1, and a caption's have half."""
CONCENTRATION, CANDIDATES, NOISES = 2, 128, (0.1, 0.3, 1, 3)
MAX_LABELS = 200
NEGLIGIBLE, LEAST_MEANING = 0.04, 0.1


def choose_mixer(sources: Mapping[str, Tensor], widths: Mapping[str, Mapping[str, int]], labels: Tensor) -> Mixer:
    """Each source has a row for each item, and its aspects' `widths`. The first rows have `labels`."""
    aspects = [Aspect(place) for source in sources for place in _places(source, widths[source])]
    points = [aspect.fit(sources[aspect.place.source], labels) for aspect in aspects]
    prior = np.array([PRIOR.get(it.place.name, 1) / (2 if it.place.source == CAPTION else 1) for it in aspects])
    weights = _weigh(points, labels, prior / prior.sum())
    weights[0] = weights[0].clamp(min=LEAST_MEANING)
    weights = F.normalize(weights.where(weights > NEGLIGIBLE, 0), p=1, dim=0)
    for aspect, vectors, weight in zip(aspects, points, weights, strict=True):
        aspect.weight.fill_(weight)
        if weight and aspect.place[:2] != (MAIN, MEANING) and vectors.shape[1] > (size := 64 + int(384 * weight)):
            aspect.basis = principal_axes(vectors, size)
    return Mixer(aspect for aspect in aspects if aspect.weight)


def _places(source: str, widths: Mapping[str, int]) -> Iterator[Place]:
    start = 0
    for name, width in widths.items():
        yield from (
            Place(source, it, start, start + width) for it in (("rarity", "rarest") if name == REGIONS else [name])
        )
        start += width


def _weigh(points: list[Tensor], labels: Tensor, prior: np.ndarray) -> Tensor:
    """The mean of random weightings, each counted by the labels' likelihood under a Gaussian process.

    Few labels tell weightings apart only a little, so the result then stays near the prior.
    """
    rows = _some(labels)
    targets = F.one_hot(labels[rows].unique(return_inverse=True)[1]).double()
    targets, freedom = targets - targets.mean(0), targets.shape[1] - 1
    kernels = torch.stack([vectors[rows] @ vectors[rows].T for vectors in points]).double()
    candidates = torch.from_numpy(np.random.default_rng(0).dirichlet(CONCENTRATION * prior, CANDIDATES))
    mixed, evidence = torch.einsum("ca,aij->cij", candidates, kernels) + 0.3, []
    for noise in NOISES:
        root = torch.linalg.cholesky(mixed + noise * torch.eye(len(rows)))
        misfit = torch.linalg.solve_triangular(root, targets, upper=False).square().sum((1, 2))
        evidence.append(-freedom * (len(rows) / 2 * misfit.log() + root.diagonal(dim1=1, dim2=2).log().sum(1)))
    return (torch.stack(evidence).logsumexp(0).softmax(0) @ candidates).float()


def _some(labels: Tensor) -> Tensor:
    """At most `MAX_LABELS` rows. Among many classes some are left out, since a class shows only in several labels."""
    counts = labels.bincount()
    classes = counts.argsort(descending=True, stable=True)[: MAX_LABELS // 4]
    return torch.cat([(labels == label).nonzero()[: MAX_LABELS // len(classes), 0] for label in classes])
