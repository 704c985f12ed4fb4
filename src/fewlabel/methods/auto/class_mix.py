"""How common each class is in the pool. The labels say nothing about it, so we try a few answers."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from fewlabel.common.errors import InputError, unknown
from fewlabel.data.classes import class_key
from fewlabel.methods.auto.method import Auto


def given_mix(
    named: Mapping[str, float] | None, classes: Sequence[str], method: type, options: Mapping[str, Any]
) -> Tensor | None:
    """Each class's share, if the setting `class_mix` or `auto`'s option `align` says."""
    if named is None and not (issubclass(method, Auto) and options["align"] == "uniform"):
        return None
    shares = {class_key(name): share for name, share in (named or dict.fromkeys(classes, 1.0)).items()}
    if strangers := [name for name in named or () if class_key(name) not in map(class_key, classes)]:
        raise unknown("class in class_mix", strangers[0], classes)
    if lacking := [name for name in classes if class_key(name) not in shares]:
        raise InputError(f"class_mix has no share for {lacking[0]!r}. Give one for every class.")
    mix = torch.tensor([shares[class_key(name)] for name in classes])
    return mix / mix.sum()


def balanced(logits: Tensor, mix: Tensor, steps: int = 10) -> Tensor:
    """The logits, shifted for each class so that the mean probabilities are `mix`."""
    probs, factors = logits.softmax(1).clamp(min=1e-20), torch.ones_like(mix)
    for _ in range(steps):
        factors = mix / (probs.T @ (1 / (probs @ factors)) / len(probs))
    return logits + factors.log()


def _counted(logits: Tensor) -> Tensor:
    counts = logits.argmax(1).bincount(minlength=logits.shape[1]) + 1
    return counts / counts.sum()


def candidate_mixes(logits: Tensor) -> Tensor:
    """Even, as counted under the pool's own prior, and steeper, since errors move items to the rare classes."""
    prior = _counted(logits)
    for _ in range(4):
        prior = (logits + prior.log()).softmax(1).sum(0) + 1
    counted = _counted(logits + prior.log())
    return torch.stack([(steepness * counted.log()).softmax(0) for steepness in (0, 1, 1.2)])


def plausibility(logits: Tensor, cuts: Sequence[float], labels_per_class: float, labeling_noise: float) -> Tensor:
    """A weight for each candidate, given how much the labeling that it leads to cuts through the pool's clusters.

    `labeling_noise` is the spread of log counts that errors alone give an even pool, with four labels per class.
    """
    spread = float(_counted(logits).log().std()) * (labels_per_class / 4) ** 0.25
    skew = math.log((spread + 0.05) / labeling_noise)
    return (torch.tensor([-3 * skew, 0, 2 * skew]) - 12 * (torch.tensor(cuts) + 0.02).log()).softmax(0)
