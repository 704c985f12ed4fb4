"""The step shared by methods that label a weak view and learn from a strong one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.methods.interface import Batch, Step
from fewlabel.methods.losses import cross_entropy
from fewlabel.methods.passes import evaluating, guess, joint_logits
from fewlabel.methods.supervised import SemiSupervised


@dataclass(frozen=True)
class Term:
    """One unlabeled loss: `scale` times the batch mean of `weight * loss(logits, target)`, for each view."""

    name: str
    target: Tensor
    weight: Tensor
    scale: Tensor | float = 1.0
    loss: Callable[[Tensor, Tensor], Tensor] = cross_entropy
    views: tuple[str, ...] = ("strong",)

    def value(self, logits: dict[str, Tensor]) -> Tensor:
        per_row = torch.stack([self.loss(logits[view], self.target) for view in self.views]).sum(0)
        return self.scale * (self.weight * per_row).mean()


class PseudoLabeling(SemiSupervised):
    """A subclass supplies `select`; the passes through the network are written here once."""

    class Options(SemiSupervised.Options):
        joint_pass: bool = False

    options: Options
    views: tuple[str, ...] = ("weak", "strong")
    trains_weak_view: ClassVar[bool] = False
    needs_every_row: ClassVar[bool] = False
    """Whether `losses` reads the logits of items to which no term gives weight."""

    def select(self, probs: Tensor, batch: Batch, labeled_probs: Tensor | None) -> list[Term]:
        """Update the state from the weak view's probabilities and say what to learn from each item.

        `labeled_probs` is given only in a joint pass.
        """
        raise NotImplementedError

    def losses(self, logits: dict[str, Tensor], probs: Tensor, terms: list[Term], batch: Batch) -> dict[str, Tensor]:
        """Extend this for a loss that is no `Term`. `logits` holds `labeled` and the terms' views."""
        labeled = F.cross_entropy(logits["labeled"], batch.y)
        return {"labeled": labeled} | {term.name: term.value(logits) for term in terms}

    def step(self, net: nn.Module, batch: Batch) -> Step:
        on_cpu = batch.x.device.type == "cpu"
        # Picking rows by their weight is free on a CPU, but would make an accelerator wait.
        pick_rows = on_cpu and not self.needs_every_row
        if self.options.joint_pass or (self.trains_weak_view and not pick_rows):
            return self.learn_from(joint_logits(net, self.inputs(batch)), batch)
        weak = batch.views["weak"]
        with evaluating(net):
            # On a CPU, small chunks keep the activations in the cache.
            probs = guess(net, *weak.split(64 if on_cpu and weak.ndim > 2 else len(weak)))
        terms = self.select(probs, batch, None)
        return self._result(_needed_logits(net, batch, terms, pick_rows), probs, terms, batch)

    def inputs(self, batch: Batch) -> dict[str, Tensor]:
        return {"labeled": batch.x} | {view: batch.views[view] for view in self.views}

    def learn_from(self, logits: dict[str, Tensor], batch: Batch) -> Step:
        """The rest of a step, after a joint pass."""
        probs = logits["weak"].detach().softmax(-1)
        terms = self.select(probs, batch, logits["labeled"].detach().softmax(-1))
        return self._result(logits, probs, terms, batch)

    def _result(self, logits: dict[str, Tensor], probs: Tensor, terms: list[Term], batch: Batch) -> Step:
        weights = {term.name: term.weight for term in terms}
        return Step(self.losses(logits, probs, terms, batch), probs, terms[0].target, weights)


def _needed_logits(net: nn.Module, batch: Batch, terms: list[Term], pick_rows: bool) -> dict[str, Tensor]:
    """Logits with gradient for the views that `terms` use. With `pick_rows`, rows of no weight get zeros."""
    weights: dict[str, Tensor] = {}
    for term in terms:
        for view in term.views:
            weights[view] = term.weight + weights.get(view, 0)
    if not pick_rows:
        return joint_logits(net, {"labeled": batch.x, **{view: batch.views[view] for view in weights}})

    rows = {view: _weighted_rows(weight) for view, weight in weights.items()}
    picked = {view: batch.views[view][rows[view]] for view in rows}
    logits = joint_logits(net, {"labeled": batch.x, **picked})
    blank = logits["labeled"].new_zeros(len(batch.ids), logits["labeled"].shape[1])
    return logits | {view: blank.index_copy(0, rows[view], logits[view]) for view in rows}


def _weighted_rows(weight: Tensor) -> Tensor:
    """The rows with weight, and a few more: kernels are built once per batch size, so we keep to few sizes."""
    multiple = max(len(weight) // 16, 1)
    count = -(-int(weight.count_nonzero()) // multiple) * multiple
    return weight.argsort(descending=True, stable=True)[:count]
