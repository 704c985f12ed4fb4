"""Unsupervised Data Augmentation (Xie et al., 2020)."""

from typing import Literal

from pydantic import PositiveFloat
from torch import Tensor

from fewlabel.common.config import Fraction
from fewlabel.methods.fixmatch import FixMatch
from fewlabel.methods.interface import Batch
from fewlabel.methods.losses import cross_entropy, sharpen
from fewlabel.methods.pseudo_labeling import Term


class UDA(FixMatch):
    """Confident items get a sharpened soft target. Annealing holds back the labeled items that are known already."""

    class Options(FixMatch.Options):
        threshold: Fraction = 0.8
        temperature: PositiveFloat = 0.4
        annealing: Literal["none", "linear", "exp", "log"] = "none"

    options: Options

    def select(self, probs: Tensor, batch: Batch, labeled_probs: Tensor | None) -> list[Term]:
        return [Term("unlabeled", sharpen(probs, self.options.temperature), self.trust(probs, batch.ids))]

    def losses(self, logits: dict[str, Tensor], probs: Tensor, terms: list[Term], batch: Batch) -> dict[str, Tensor]:
        losses = super().losses(logits, probs, terms, batch)
        if self.options.annealing != "none":
            done, chance = batch.progress, 1 / self.task.num_classes
            released = {"linear": done, "exp": (5 * (done - 1)).exp(), "log": 1 - (-5 * done).exp()}
            ceiling = chance + (1 - chance) * released[self.options.annealing]
            unlearned = logits["labeled"].detach().softmax(-1).amax(-1) <= ceiling
            losses["labeled"] = (unlearned * cross_entropy(logits["labeled"], batch.y)).mean()
        return losses
