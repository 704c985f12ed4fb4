"""MixMatch (Berthelot et al., 2019) and ReMixMatch (Berthelot et al., 2020)."""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from fewlabel.common.config import Fraction
from fewlabel.methods.alignment import Alignment, AlignOptions
from fewlabel.methods.heads import turned
from fewlabel.methods.interface import Batch, Step, Task
from fewlabel.methods.losses import sharpen, squared_error
from fewlabel.methods.passes import batchnorms, guess, quiet
from fewlabel.methods.supervised import SemiSupervised
from fewlabel.models.network import as_network


class MixMatch(SemiSupervised):
    """Guess a label from two weak views, then train on blends of labeled and unlabeled items."""

    class Options(SemiSupervised.Options):
        unlabeled_weight: NonNegativeFloat = 100.0
        ramp: Fraction = 0.4
        temperature: PositiveFloat = 0.5
        alpha: PositiveFloat = 0.5

    options: Options
    views: tuple[str, ...] = ("weak", "weak2")

    def step(self, net: nn.Module, batch: Batch) -> Step:
        with quiet(net):
            probs = torch.stack([guess(net, batch.views[view]) for view in self.views]).mean(0)
        labeled, logits, targets = self.blend(net, batch, sharpen(probs, self.options.temperature))
        unlabeled = batch.ramp(self.options.ramp) * squared_error(logits, targets).mean()
        return Step({"labeled": labeled, "unlabeled": unlabeled}, probs)

    def blend(self, net: nn.Module, batch: Batch, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Mix each row with a random partner. Returns the labeled loss, and the other rows' logits and targets."""
        x = torch.cat([batch.x, *(batch.views[view] for view in self.views)])
        y = torch.cat([F.one_hot(batch.y, target.shape[1]), target.repeat(len(self.views), 1)])
        share, partners = self.draw(len(x), x.device)
        x, y, size = x.lerp(x[partners], share), y.lerp(y[partners], share), len(batch.x)

        labeled = F.cross_entropy(net(x[:size]).float(), y[:size])
        with quiet(net):
            chunks = x[size:].tensor_split(max(len(x) // size - 1, 1) if batchnorms(net) else 1)
            return labeled, torch.cat([net(chunk) for chunk in chunks]).float(), y[size:]

    def draw(self, rows: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """The partners' share, which is at most a half, and each row's partner."""
        alphas = torch.full((2,), self.options.alpha, device=device)
        pair = torch.distributions.Gamma(alphas, torch.ones_like(alphas), validate_args=False).sample()
        return pair.min() / pair.sum(), torch.randperm(rows, device=device)


class ReMixMatch(MixMatch):
    """MixMatch with an aligned guess from one weak view, two strong views, and a rotation task on images."""

    class Options(MixMatch.Options, AlignOptions):
        unlabeled_weight: NonNegativeFloat = 1.0
        ramp: Fraction = 1 / 64
        alpha: PositiveFloat = 0.75
        mixed_weight: NonNegativeFloat = 1.5
        unmixed_weight: NonNegativeFloat = 0.5
        rotation_weight: NonNegativeFloat = 0.5

    options: Options
    views = ("weak", "strong", "strong2")

    def setup(self, task: Task) -> None:
        self.align = Alignment(task, self.options)
        self.rotation = None
        if task.images:
            task.require("features")
            self.rotation = nn.Linear(task.features, 4)

    def step(self, net: nn.Module, batch: Batch) -> Step:
        chosen, strong = self.options, batch.views["strong"]
        with quiet(net):
            probs = guess(net, batch.views["weak"])
            labeled_probs = guess(net, batch.x) if chosen.align == "labeled" else None
            target = sharpen(self.align(self.align.steer(probs), labeled_probs), chosen.temperature)
            ramp = batch.ramp(chosen.ramp)
            losses = {"unmixed": ramp * chosen.unmixed_weight * F.cross_entropy(net(strong).float(), target)}
            if self.rotation:
                # The batch is in random order, so its quarters are a random assignment of turns.
                images, turns = turned(strong.tensor_split(4))
                logits = self.rotation(as_network(net).body(images)).float()
                losses["rotation"] = chosen.rotation_weight * F.cross_entropy(logits, turns)
        losses["labeled"], logits, targets = self.blend(net, batch, target)
        losses["mixed"] = ramp * chosen.mixed_weight * F.cross_entropy(logits, targets)
        return Step(losses, probs, target)
