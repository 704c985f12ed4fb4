"""The step shared by methods that label a weak view and learn from a strong one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from fewlabel.losses import cross_entropy
from fewlabel.methods.supervised import Supervised
from fewlabel.types import Batch, Step


@dataclass(frozen=True)
class Term:
    """One unlabeled loss: `scale` times the batch mean of `weight * loss(logits, target)`, for each view."""

    name: str
    target: Tensor
    weight: Tensor
    scale: Tensor | float = 1.0
    loss: Callable[[Tensor, Tensor], Tensor] = cross_entropy
    views: tuple[str, ...] = ("strong",)


class PseudoLabeling(Supervised):
    """A subclass supplies `select`; the passes through the network are written here once."""

    class Options(Supervised.Options):
        unlabeled_weight: NonNegativeFloat = 1.0
        joint_pass: bool = False

    options: Options
    views = ("weak", "strong")
    trains_weak_view: ClassVar[bool] = False

    def select(self, probs: Tensor, batch: Batch, labeled_probs: Tensor | None) -> list[Term]:
        """Update the state from the weak view's probabilities and say what to learn from each item.

        `labeled_probs` is given only in a joint pass.
        """
        raise NotImplementedError

    def forward(self, net: nn.Module, batch: Batch) -> Step:
        if not batch.views:
            return super().forward(net, batch)
        # Picking rows by their weight is free on a CPU, but would make an accelerator wait.
        pick_rows = batch.x.device.type == "cpu"
        if self.options.joint_pass or (self.trains_weak_view and not pick_rows):
            logits = _in_one_pass(net, {"labeled": batch.x, **batch.views})
            probs = logits["weak"].detach().softmax(-1)
            terms = self.select(probs, batch, logits["labeled"].detach().softmax(-1))
        else:
            probs = _predict(net, batch.views["weak"])
            terms = self.select(probs, batch, None)
            logits = _needed_logits(net, batch, terms, pick_rows)

        losses = {"labeled": F.cross_entropy(logits["labeled"], batch.y)}
        for term in terms:
            per_row = torch.stack([term.loss(logits[view], term.target) for view in term.views]).sum(0)
            losses[term.name] = self.options.unlabeled_weight * term.scale * (term.weight * per_row).mean()
        return Step(losses, probs)


def _in_one_pass(net: nn.Module, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
    """Each input's logits, from one batch, so that they share BatchNorm statistics."""
    logits = net(torch.cat(list(inputs.values()))).float()
    return dict(zip(inputs, logits.split([len(x) for x in inputs.values()]), strict=True))


@torch.no_grad()
def _predict(net: nn.Module, x: Tensor) -> Tensor:
    """Probabilities in evaluation mode. Layers that the caller froze stay frozen."""
    training = [module for module in net.modules() if module.training]
    net.eval()
    # On a CPU, small chunks keep the activations in the cache.
    chunks = x.split(64) if x.device.type == "cpu" and x.ndim > 2 else [x]
    logits = torch.cat([net(chunk) for chunk in chunks])
    # Weights that autocast cached here carry no gradient, so the next pass must cast them afresh.
    torch.clear_autocast_cache()
    for module in training:
        module.training = True
    return logits.float().softmax(-1)


def _needed_logits(net: nn.Module, batch: Batch, terms: list[Term], pick_rows: bool) -> dict[str, Tensor]:
    """Logits with gradient for the views that `terms` use. With `pick_rows`, rows of no weight get zeros."""
    weights: dict[str, Tensor] = {}
    for term in terms:
        for view in term.views:
            weights[view] = term.weight + weights.get(view, 0)
    if not pick_rows:
        return _in_one_pass(net, {"labeled": batch.x, **{view: batch.views[view] for view in weights}})

    rows = {view: _weighted_rows(weight) for view, weight in weights.items()}
    picked = {view: batch.views[view][rows[view]] for view in rows}
    logits = _in_one_pass(net, {"labeled": batch.x, **picked})
    blank = logits["labeled"].new_zeros(len(batch.ids), logits["labeled"].shape[1])
    return logits | {view: blank.index_copy(0, rows[view], logits[view]) for view in rows}


def _weighted_rows(weight: Tensor) -> Tensor:
    """The rows with weight, and a few more: kernels are built once per batch size, so we keep to few sizes."""
    multiple = max(len(weight) // 16, 1)
    count = -(-int(weight.count_nonzero()) // multiple) * multiple
    return weight.argsort(descending=True, stable=True)[:count]
