"""DeFixMatch (Schmutz et al., 2023)."""

import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import Tensor

from fewlabel.methods.fixmatch import FixMatch
from fewlabel.methods.interface import Batch, Task
from fewlabel.methods.pseudo_labeling import Term


class DeFixMatch(FixMatch):
    """FixMatch less its own loss on the labeled items, which removes that loss's bias."""

    class Options(FixMatch.Options):
        unlabeled_weight: NonNegativeFloat = 0.5

    options: Options
    views = ("weak", "strong", "labeled_strong")

    def setup(self, task: Task) -> None:
        super().setup(task)
        self.options.joint_pass = True

    def losses(self, logits: dict[str, Tensor], probs: Tensor, terms: list[Term], batch: Batch) -> dict[str, Tensor]:
        losses = super().losses(logits, probs, terms, batch)
        losses["labeled"] = (losses["labeled"] + F.cross_entropy(logits["labeled_strong"], batch.y)) / 2
        confidence, label = logits["labeled"].detach().softmax(-1).max(-1)
        bias = Term("bias", label, confidence >= self.options.threshold, -1, views=("labeled_strong",))
        return losses | {"bias": bias.value(logits)}
