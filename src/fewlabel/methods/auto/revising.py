"""What the survey leaves out: the labels' own class mix, and what trees make of a table's columns."""

import math
import warnings
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewlabel.methods.auto.class_mix import balanced
from fewlabel.methods.auto.ridge import has_classmate, temperature
from fewlabel.methods.auto.survey import Survey
from fewlabel.models.forest import Forest
from fewlabel.models.verdict import Revision

TREES, LEAVES, MOST_CLASSES = 64, 256, 100
NEGLIGIBLE = 0.05
SHARP = 4
"""Logits times this give probabilities whose mean is about the share of guesses."""


class Trees(NamedTuple):
    columns: Tensor
    """A row for each surveyed item."""
    are_extra: bool
    """Whether they only stand beside a text or file, and so must show that they say anything."""
    seed: int


class Revised(NamedTuple):
    revision: Revision
    sureness: float
    """The mean confidence that the revision expects of the probabilities that it gets."""
    pool_probs: Tensor
    held_out: Tensor
    mix: Tensor
    randomness: float


def randomness(survey: Survey, counts: Tensor) -> float:
    """The chance that labels in these counts are a random sample of the items, and were not picked class by class."""
    if (counts >= counts.max() - 1).float().mean() > 0.6:
        return 0.0
    # The more the survey trusts the pool, the closer a random sample must be to its mix.
    strength = 0.5 + 60 * survey.trust**6
    expected, anything = strength * len(counts) * survey.review.mix + 0.5, torch.ones(len(counts))

    def evidence(prior: Tensor) -> Tensor:
        total = prior.sum()
        return ((prior + counts).lgamma() - prior.lgamma()).sum() + total.lgamma() - (total + counts.sum()).lgamma()

    return float((evidence(expected.double()) - evidence(anything.double()) + math.log(4)).sigmoid())


def revise(survey: Survey, counts: Tensor, trees: Trees | None, *, mix_is_known: bool) -> Revised:
    """`counts` are of all labels."""
    labels, probs, tested = survey.labels, survey.pool_probs, has_classmate(survey.labels)
    chance = 0.0 if mix_is_known else randomness(survey, counts) if len(probs) else 1.0
    given_mix = F.normalize(counts + 2.0, p=1, dim=0)
    mix = survey.review.mix.lerp(given_mix, chance)
    held_out = survey.review.with_prior(survey.held_out).lerp(survey.held_out * given_mix * len(counts), chance)
    held_out, revision = F.normalize(held_out, p=1, dim=1), Revision(len(counts), None)
    hits = float((survey.held_out.argmax(1) == labels)[tested].sum())
    sureness = (hits + 9 * float(survey.probs.amax(1).mean())) / (int(tested.sum()) + 10)
    if len(probs):
        logits = probs.clamp(min=1e-6).log()
        probs = (logits / temperature(logits, sureness)).softmax(1)
        revision.factors.copy_((given_mix / probs.mean(0)) ** (chance * (1 - survey.trust / 2)))

    pool_columns = trees.columns[len(labels) :] if trees else None
    if trees and tested.any() and len(counts) <= MOST_CLASSES:  # Trees that no label can test would get no share.
        forest, votes = _grow(trees.columns, labels, trees.seed)
        # The trees know the labels' mix. Unless that is the pool's, they take on the survey's.
        revision.forest_factors.copy_((given_mix / F.normalize(labels.bincount() + 2.0, p=1, dim=0)) ** chance)
        if len(probs):
            logits = SHARP * revision.of_votes(forest(pool_columns)).log()
            shares = F.normalize(probs.argmax(1).bincount(minlength=len(counts)) + 0.5, p=1, dim=0)
            revision.forest_factors *= ((balanced(logits, shares, 30) - logits)[0] * (1 - chance) / SHARP).softmax(0)
        theirs = revision.of_votes(votes)
        share = (0.3 + 0.5 * _lead(theirs, held_out, labels)).sigmoid() * (1 - len(counts) / len(labels))
        if trees.are_extra:
            share *= (3 * _lead(votes, F.one_hot(labels).float().mean(0), labels) - 3).sigmoid()
        if share > NEGLIGIBLE:
            revision.forest, revision.forest_share, held_out = forest, share, held_out.lerp(theirs, share)
    return Revised(revision, sureness, revision(probs, pool_columns) if len(probs) else probs, held_out, mix, chance)


def _lead(probs: Tensor, others: Tensor, labels: Tensor) -> Tensor:
    """By how many standard errors `probs` have the better Brier score."""
    truth = F.one_hot(labels)
    gains = ((others - truth).square() - (probs - truth).square()).sum(1)[has_classmate(labels)]
    return gains.sum() / (gains.square().sum() + 1).sqrt()


def _grow(columns: Tensor, labels: Tensor, seed: int) -> tuple[Forest, Tensor]:
    """A random forest and extremely randomized trees, and each label's votes from the trees that did not see it."""
    from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

    filler = columns.nanmedian(0).values.nan_to_num()
    x = torch.where(columns.isnan(), filler, columns)[: len(labels)].numpy()
    votes, trees = np.zeros((len(labels), int(labels.max()) + 1), np.float32), []
    for kind in (RandomForestClassifier, ExtraTreesClassifier):
        forest = kind(TREES, bootstrap=True, max_leaf_nodes=LEAVES, random_state=seed % 2**32)
        with warnings.catch_warnings(action="ignore"):  # With one label per class, it suspects a regression.
            forest.fit(x, labels.numpy())
        for tree, seen in zip(forest.estimators_, forest.estimators_samples_, strict=True):
            unseen = np.bincount(seen, minlength=len(x)) == 0
            votes[unseen] += tree.tree_.predict(x)[unseen]
            trees.append(tree.tree_)
    return Forest().take(trees, filler), F.normalize(torch.from_numpy(votes), p=1, dim=1)
