"""Distribution alignment: steer the classes predicted on the pool towards a target mix."""

from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from fewlabel.common.config import Momentum, Validated
from fewlabel.methods.interface import Task
from fewlabel.methods.pseudo_labeling import PseudoLabeling
from fewlabel.methods.state import Queue, Running

AlignTarget = Literal["pool", "uniform", "prior", "labeled", "none"]
MAX_OFFSET = 4.0


class AlignOptions(Validated):
    momentum: Momentum | None = None
    align: AlignTarget = "pool"
    align_start: Literal["first_batch", "uniform"] = "first_batch"
    align_window: PositiveInt | None = None
    align_eps: NonNegativeFloat = 1e-6
    steering: NonNegativeFloat = 0.0


class Alignment(nn.Module):
    """Multiplies probabilities by target / marginal, where the marginal is their running mean.

    The target is one of:
    - `pool`: the pool's class mix, as given to `set_class_mix`. Until then, the square root of the marginal,
      which props up a fading class without forcing the classes to equal sizes;
    - `uniform`: the papers' choice, which is right only for a balanced pool;
    - `prior`: the class mix of the labeled items;
    - `labeled`: the running mean of the predictions on labeled items;
    - `none`: no alignment.
    """

    mix_is_known: Tensor
    offsets: Tensor

    def __init__(self, task: Task, options: AlignOptions) -> None:
        super().__init__()
        target, momentum = options.align, options.fill("momentum", task.momentum)
        self.kind, self.eps, self.gain = target, options.align_eps, options.steering
        uniform = torch.full((task.num_classes,), 1 / task.num_classes)
        self.marginal = Running(uniform, momentum, adopt_first=options.align_start == "first_batch")
        self.recent = Queue(options.align_window, task.num_classes) if options.align_window else None
        self.target = Running(uniform, momentum)
        self.register_buffer("mix_is_known", torch.tensor(target != "pool"))
        self.register_buffer("offsets", torch.zeros(task.num_classes))
        if target == "prior":
            task.require("labels")
            self.set_class_mix(torch.tensor(task.labels).bincount(minlength=task.num_classes))

    def set_class_mix(self, mix: Tensor) -> None:
        """Aim at these class shares or counts."""
        self.target.value.copy_(mix / mix.sum())
        self.mix_is_known.fill_(True)

    def steer(self, probs: Tensor) -> Tensor:
        """Shift the logits by offsets that grow while the predicted classes miss the target mix.

        A network that is sure of itself is hardly moved by `forward`'s one ratio, and drifts from the target.
        """
        if self.kind in ("none", "labeled") or not self.gain:
            return probs
        steered = F.normalize(probs * self.offsets.exp(), p=1, dim=-1)
        shares = F.one_hot(steered.argmax(-1), len(self.offsets)).float().mean(0)
        shortfall = 1 - shares / (self.target.value + self.eps)
        self.offsets.add_(self.gain * shortfall * self.mix_is_known)
        self.offsets.sub_(self.offsets.mean()).clamp_(-MAX_OFFSET, MAX_OFFSET)
        return steered

    def forward(self, probs: Tensor, labeled_probs: Tensor | None = None) -> Tensor:
        if self.kind == "none":
            return probs
        if self.kind == "labeled":
            if labeled_probs is None:
                raise ValueError("align='labeled' needs the labeled items' probabilities.")
            self.target(labeled_probs.mean(0))
        if self.recent:
            self.recent(probs.mean(0, keepdim=True))
        marginal = self.recent.mean() if self.recent else self.marginal(probs.mean(0))
        target = torch.where(self.mix_is_known, self.target.value, marginal.sqrt())
        return F.normalize(probs * ((target + self.eps) / (marginal + self.eps)), p=1, dim=-1)


class AlignedPseudoLabeling(PseudoLabeling):
    """Adds `self.align`, and `self.momentum` for all of the method's running averages."""

    class Options(PseudoLabeling.Options, AlignOptions):
        pass

    options: Options

    def setup(self, task: Task) -> None:
        self.options.joint_pass |= self.options.align == "labeled"
        self.align = Alignment(task, self.options)
        self.momentum = self.options.fill("momentum", task.momentum)
