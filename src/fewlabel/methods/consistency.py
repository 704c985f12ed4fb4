"""The methods that need only weak views, and make the pool's passes apart from the labeled one.

PseudoLabel (Lee, 2013), PiModel (Laine and Aila, 2017), MeanTeacher (Tarvainen and Valpola, 2017) and VAT
(Miyato et al., 2018).
"""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from fewlabel.common.config import Fraction
from fewlabel.methods.interface import Batch, Step
from fewlabel.methods.losses import cross_entropy, kl_divergence, squared_error
from fewlabel.methods.passes import guess, quiet
from fewlabel.methods.supervised import SemiSupervised


class Consistency(SemiSupervised):
    """A subclass supplies `on_pool`, whose passes leave BatchNorm's running statistics alone."""

    class Options(SemiSupervised.Options):
        ramp: Fraction = 0.4

    options: Options
    views: tuple[str, ...] = ("weak",)

    def on_pool(self, net: nn.Module, batch: Batch, ramp: Tensor) -> Step:
        raise NotImplementedError

    def step(self, net: nn.Module, batch: Batch) -> Step:
        labeled = F.cross_entropy(net(batch.x).float(), batch.y)
        with quiet(net):
            result = self.on_pool(net, batch, batch.ramp(self.options.ramp))
        result.losses["labeled"] = labeled
        return result


class PseudoLabel(Consistency):
    """Confident items learn their own predicted class."""

    class Options(Consistency.Options):
        threshold: Fraction = 0.95

    options: Options

    def on_pool(self, net: nn.Module, batch: Batch, ramp: Tensor) -> Step:
        logits = net(batch.views["weak"]).float()
        probs = logits.detach().softmax(-1)
        weight = (probs.amax(-1) >= self.options.threshold).float()
        loss = ramp * (weight * cross_entropy(logits, probs.argmax(-1))).mean()
        return Step({"unlabeled": loss}, probs, weights={"unlabeled": weight})


class PiModel(Consistency):
    """Two weak views of an item should get the same probabilities."""

    class Options(Consistency.Options):
        unlabeled_weight: NonNegativeFloat = 10.0

    options: Options
    views = ("weak", "weak2")

    def target(self, net: nn.Module, batch: Batch) -> Tensor:
        return guess(net, batch.views["weak"])

    def on_pool(self, net: nn.Module, batch: Batch, ramp: Tensor) -> Step:
        probs = self.target(net, batch)
        return Step({"unlabeled": ramp * squared_error(net(batch.views["weak2"]).float(), probs).mean()}, probs)


class MeanTeacher(PiModel):
    """PiModel, with the target from the moving average of the weights."""

    class Options(PiModel.Options):
        unlabeled_weight: NonNegativeFloat = 50.0

    options: Options

    def target(self, net: nn.Module, batch: Batch) -> Tensor:
        if batch.teacher is None:
            raise ValueError("MeanTeacher needs Batch.teacher.")
        with quiet(batch.teacher, teacher=True):
            return guess(batch.teacher, batch.views["weak"])


class VAT(Consistency):
    """The prediction should hold in the direction that changes it fastest, and be confident."""

    class Options(Consistency.Options):
        radius: PositiveFloat = 6.0
        probe: PositiveFloat = 1e-6
        entropy_weight: NonNegativeFloat = 0.06

    options: Options

    def on_pool(self, net: nn.Module, batch: Batch, ramp: Tensor) -> Step:
        x = batch.views["weak"]
        logits = net(x).float()
        probs = logits.detach().softmax(-1)
        nudge = (self.options.probe * _unit(torch.randn_like(x))).requires_grad_()
        (direction,) = torch.autograd.grad(kl_divergence(net(x + nudge).float(), probs).mean(), nudge)
        divergence = kl_divergence(net(x + self.options.radius * _unit(direction)).float(), probs).mean()
        entropy = F.cross_entropy(logits, logits.softmax(-1))
        return Step({"unlabeled": ramp * divergence, "entropy": self.options.entropy_weight * entropy}, probs)


def _unit(x: Tensor) -> Tensor:
    return x / (torch.linalg.vector_norm(x, dim=tuple(range(1, x.ndim)), keepdim=True) + 1e-16)
