"""SoftMatch (Chen et al., 2023)."""

from typing import Any, Literal

from pydantic import PositiveFloat
from torch import Tensor

from fewlabel.methods.alignment import AlignedPseudoLabeling
from fewlabel.methods.pseudo_labeling import Term
from fewlabel.methods.weighting import TruncatedGaussian
from fewlabel.types import Batch, Task


class SoftMatch(AlignedPseudoLabeling):
    """Learn from every item, weighted by its aligned confidence. The pseudo-label itself is not aligned."""

    class Options(AlignedPseudoLabeling.Options):
        n_sigma: PositiveFloat = 2.0
        statistics_from: Literal["aligned", "raw"] = "aligned"
        per_class: bool = False

    options: Options

    def __init__(self, task: Task, **options: Any) -> None:
        super().__init__(task, **options)
        self.weigh = TruncatedGaussian(
            task.num_classes, self.momentum, self.options.n_sigma, per_class=self.options.per_class
        )

    def select(self, probs: Tensor, batch: Batch, labeled_probs: Tensor | None) -> list[Term]:
        probs = self.align.steer(probs, self.options.steering)
        aligned = self.align(probs, labeled_probs)
        observed = aligned if self.options.statistics_from == "aligned" else probs
        return [Term("unlabeled", probs.argmax(-1), self.weigh(aligned, observed))]
