"""Distribution alignment: steer the classes predicted on the pool towards a target mix."""

from typing import Any, Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from fewlabel.config import Momentum
from fewlabel.methods.pseudo_labeling import PseudoLabeling
from fewlabel.state import Running
from fewlabel.types import Task

AlignTarget = Literal["pool", "uniform", "prior", "labeled", "none"]
MAX_OFFSET = 4.0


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

    def __init__(
        self, task: Task, target: AlignTarget, momentum: float, *, adopt_first: bool = True, eps: float = 1e-6
    ) -> None:
        super().__init__()
        self.kind, self.eps = target, eps
        uniform = torch.full((task.num_classes,), 1 / task.num_classes)
        self.marginal = Running(uniform, momentum, adopt_first=adopt_first)
        self.target = Running(uniform, momentum)
        self.register_buffer("mix_is_known", torch.tensor(target != "pool"))
        self.register_buffer("offsets", torch.zeros(task.num_classes))
        if target == "prior":
            if task.label_counts is None:
                raise ValueError("align='prior' needs Task.label_counts.")
            self.set_class_mix(torch.tensor(task.label_counts))

    def set_class_mix(self, mix: Tensor) -> None:
        """Aim at these class shares or counts."""
        self.target.value.copy_(mix / mix.sum())
        self.mix_is_known.fill_(True)

    def steer(self, probs: Tensor, gain: float) -> Tensor:
        """Shift the logits by offsets that grow while the predicted classes miss the pool's mix.

        A network that is sure of itself is hardly moved by `forward`'s one ratio, and drifts from the target.
        """
        if self.kind != "pool" or not gain:
            return probs
        steered = F.normalize(probs * self.offsets.exp(), p=1, dim=-1)
        shares = F.one_hot(steered.argmax(-1), len(self.offsets)).float().mean(0)
        shortfall = 1 - shares / (self.target.value + self.eps)
        self.offsets.add_(gain * shortfall * self.mix_is_known)
        self.offsets.sub_(self.offsets.mean()).clamp_(-MAX_OFFSET, MAX_OFFSET)
        return steered

    def forward(self, probs: Tensor, labeled_probs: Tensor | None = None) -> Tensor:
        if self.kind == "none":
            return probs
        if self.kind == "labeled":
            if labeled_probs is None:
                raise ValueError("align='labeled' needs the labeled items' probabilities.")
            self.target(labeled_probs.mean(0))
        marginal = self.marginal(probs.mean(0))
        target = torch.where(self.mix_is_known, self.target.value, marginal.sqrt())
        return F.normalize(probs * ((target + self.eps) / (marginal + self.eps)), p=1, dim=-1)


class AlignedPseudoLabeling(PseudoLabeling):
    """Adds `self.align`, and `self.momentum` for all of the method's running averages."""

    class Options(PseudoLabeling.Options):
        momentum: Momentum | None = None
        align: AlignTarget = "pool"
        align_start: Literal["first_batch", "uniform"] = "first_batch"
        steering: NonNegativeFloat = 0.0
        align_eps: NonNegativeFloat = 1e-6

    options: Options

    def __init__(self, task: Task, **options: Any) -> None:
        super().__init__(task, **options)
        chosen = self.options
        self.momentum = chosen.momentum = task.momentum if chosen.momentum is None else chosen.momentum
        chosen.joint_pass |= chosen.align == "labeled"
        adopt_first = chosen.align_start == "first_batch"
        self.align = Alignment(task, chosen.align, self.momentum, adopt_first=adopt_first, eps=chosen.align_eps)
