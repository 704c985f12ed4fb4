"""Taking back the guesses that a rare class does not deserve."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fewlabel.methods.auto.features import Features
from fewlabel.methods.auto.precision import log_odds

SMALL = (0.85, 0.55)
"""A class's share over the other classes' mean: where its review begins, and where it counts fully."""
IMPRECISE = (0.7, 0.55)
"""The same for its expected precision."""
LABELS = (1, 3)
"""The same for its number of labels. One says too little of what the class is like."""


class Review(NamedTuple):
    probs: Tensor
    mix: Tensor
    strength: Tensor
    """For each class, from 0 if its guesses stand to 1 if they are cut down to their chance of being right."""
    revised: Tensor
    """For each item, the strength of the class that it had."""

    @property
    def rare(self) -> list[int]:
        """The classes to warn of."""
        return (self.strength > 0.3).nonzero()[:, 0].tolist()

    def with_prior(self, probs: Tensor) -> Tensor:
        """Scores that allow for the rare classes, from probabilities that took all classes as equally common."""
        return probs * _against_others(self.mix) ** self.strength


def review(features: Features, labels: Tensor, probs: Tensor, mix: Tensor, *, mix_is_known: bool = False) -> Review:
    """Lower the probabilities of the classes that are both small and imprecise. The first rows have `labels`."""
    known, guesses = len(labels), probs.argmax(1)
    strength = _ramp(_against_others(mix), *SMALL) * _ramp(labels.bincount(), *LABELS) * (len(probs) > known)
    if strength.any():
        odds, called = log_odds(features, labels, probs), F.one_hot(guesses[known:], len(mix))
        if mix_is_known:
            odds += _shift(odds[known:], probs[known:], mix)
        # A class keeps its best matches. Without any, training would seem to have collapsed.
        best = odds[known:].topk(math.ceil(len(called) / len(mix) / 100), dim=0).values[-1]
        chances = (odds + (0.5 - best).clamp(min=0)).sigmoid()
        strength *= _ramp(((chances[known:] * called).sum(0) + 1e-3) / (called.sum(0) + 1e-3), *IMPRECISE)
    if not strength.any():
        return Review(probs, mix, strength, strength[guesses])

    kept = probs.lerp(probs.minimum(chances), strength)
    # The runner-up of a wrong guess is often wrong too, so the common classes get a part of what was taken.
    heirs = ((probs + 0.3 * mix) * (1.001 - strength)).scatter(1, (probs - kept).argmax(1, keepdim=True), 0)
    kept += (probs - kept).sum(1, keepdim=True) * F.normalize(heirs, p=1, dim=1)
    if not mix_is_known:
        mix = F.normalize(mix.lerp(mix.minimum(kept[known:].mean(0)), strength), p=1, dim=0)
    return Review(kept, mix, strength, strength[guesses])


def _against_others(mix: Tensor) -> Tensor:
    return mix * (len(mix) - 1) / (1 - mix).clamp(min=1e-6)


def _ramp(values: Tensor, start: float, end: float) -> Tensor:
    return ((values - start) / (end - start)).clamp(0, 1)


def _shift(odds: Tensor, probs: Tensor, mix: Tensor) -> Tensor:
    """What to add to each class's log-odds, for the probabilities that they leave to add up to its share."""
    low, high = torch.full_like(mix, -8), torch.full_like(mix, 8)
    for _ in range(10):
        middle = (low + high) / 2
        too_many = probs.minimum((odds + middle).sigmoid()).mean(0) > mix
        low, high = torch.where(too_many, low, middle), torch.where(too_many, middle, high)
    return middle
