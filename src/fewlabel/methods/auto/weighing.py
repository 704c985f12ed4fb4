"""Letting the labels choose what to look at."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewlabel.methods.auto.survey import survey
from fewlabel.models.aspects import MEANING, REGIONS, WORDS
from fewlabel.models.geometry import principal_axes
from fewlabel.models.mixer import CAPTION, COLUMNS, Aspect, Mixer, Place
from fewlabel.models.readers import Rarity

PRIOR = {MEANING: 5.0, WORDS: 2.0, COLUMNS: 1.0, "rarity": 0.5, "rarest": 0.25}
"""How much an aspect is expected to count. Any other has 1, and a caption's have half."""
CONCENTRATION, CANDIDATES, NOISES = 2, 128, (0.1, 0.3, 1, 3)
MAX_LABELS, WIDTH = 200, 144
FEW_CLASSES = 10
"""More classes than this are likely to be about meaning."""
VOTERS, VOTE, MOST_VOTED_CLASSES = 1500, 8, 100
"""The guesses for so many pool items count as much as `VOTE` labels."""
USUAL_DISTANCE = 0.2
"""From an image's region to the nearest of other images."""
NEGLIGIBLE, LEAST_MEANING = 0.04, 0.1


def choose_mixer(sources: Mapping[str, Tensor], widths: Mapping[str, Mapping[str, int]], labels: Tensor) -> Mixer:
    """Each source has a row for each item, and its aspects' `widths`. The first rows have `labels`."""
    aspects = [Aspect(place) for source in sources for place in _places(source, widths[source])]
    points = [aspect.fit(sources[aspect.place.source], labels) for aspect in aspects]
    prior = np.array([_expected(aspect, sources[aspect.place.source]) for aspect in aspects])
    # All but the first are cut to their leading components, which keeps the mixed vector short.
    for place, aspect in enumerate(aspects[1:], 1):
        if points[place].shape[1] > WIDTH:
            aspect.basis = principal_axes(points[place][:: len(points[place]) // 2048 + 1], WIDTH)
            points[place] = points[place] @ aspect.basis
    prior[1:] *= min(FEW_CLASSES / (int(labels.max()) + 1), 1)
    weights = _weigh(points, labels, prior / prior.sum())
    weights[0] = weights[0].clamp(min=LEAST_MEANING)
    weights = F.normalize(weights.where(weights > NEGLIGIBLE, 0), p=1, dim=0)
    for aspect, weight in zip(aspects, weights, strict=True):
        aspect.weight.fill_(weight)
    return Mixer(aspect for aspect in aspects if aspect.weight)


def _places(source: str, widths: Mapping[str, int]) -> Iterator[Place]:
    start = 0
    for name, width in widths.items():
        yield from (
            Place(source, it, start, start + width) for it in (("rarity", "rarest") if name == REGIONS else [name])
        )
        start += width


def _expected(aspect: Aspect, source: Tensor) -> float:
    """Where the images are all much alike, as on a production line, their classes are likely to be defects."""
    if isinstance(aspect.reader, Rarity):
        cells = source[:: len(source) // 128 + 1, aspect.place.start : aspect.place.stop]
        alike = float((USUAL_DISTANCE / aspect.reader.distances(cells)[1].median()).clamp(1, 2)) ** 4
        return alike * PRIOR[aspect.place.name]
    return PRIOR.get(aspect.place.name, 1) / (2 if aspect.place.source == CAPTION else 1)


def _weigh(points: list[Tensor], labels: Tensor, prior: np.ndarray) -> Tensor:
    """The mean of random weightings, each counted by how well it explains the labels, and then the pool's guesses.

    Few labels tell weightings apart only a little, so the result then stays near the prior.
    """
    candidates = torch.from_numpy(np.random.default_rng(0).dirichlet(CONCENTRATION * prior, CANDIDATES))
    rows = _some(labels)
    evidence = _evidence(points, rows, labels[rows], candidates)
    weights = (evidence.softmax(0) @ candidates).float()
    pool = torch.arange(len(labels), len(points[0]))[:: len(points[0]) // VOTERS + 1]
    if len(pool) and labels.max() < MOST_VOTED_CLASSES:
        everyone = torch.cat([torch.arange(len(labels)), pool])
        parts = [
            it[everyone] * weight.sqrt() for it, weight in zip(points, weights, strict=True) if weight > NEGLIGIBLE
        ]
        guesses = survey(F.normalize(torch.cat(parts, dim=1), dim=1), labels).pool_probs.argmax(1)
        rows = _some(guesses)
        evidence += _evidence(points, pool[rows], guesses[rows], candidates) * min(VOTE / len(rows), 0.1)
    return (evidence.softmax(0) @ candidates).float()


def _evidence(points: list[Tensor], rows: Tensor, labels: Tensor, candidates: Tensor) -> Tensor:
    """Each weighting's log-likelihood under a Gaussian process. A class's first label shows nothing."""
    targets = F.one_hot(labels.unique(return_inverse=True)[1]).double()
    (count, classes), targets = targets.shape, targets - targets.mean(0)
    kernels = torch.stack([vectors[rows] @ vectors[rows].T for vectors in points]).double()
    mixed, evidence = torch.einsum("ca,aij->cij", candidates, kernels) + 0.3, []
    for noise in NOISES:
        root = torch.linalg.cholesky(mixed + noise * torch.eye(count))
        misfit = torch.linalg.solve_triangular(root, targets, upper=False).square().sum((1, 2)) + 1e-9
        evidence.append((1 - classes) * (count / 2 * misfit.log() + root.diagonal(dim1=1, dim2=2).log().sum(1)))
    return torch.stack(evidence).logsumexp(0) * (1 - classes / count)


def _some(labels: Tensor) -> Tensor:
    """At most `MAX_LABELS` rows. Among many classes some are left out, since a class shows only in several labels."""
    counts = labels.bincount()
    classes = counts.argsort(descending=True, stable=True)[: MAX_LABELS // 4]
    return torch.cat([(labels == label).nonzero()[: MAX_LABELS // len(classes), 0] for label in classes])
