"""SoftMatch (Chen et al., 2023)."""

from typing import Literal

from pydantic import PositiveFloat
from torch import Tensor

from fewlabel.common.config import Fraction
from fewlabel.methods.alignment import AlignedPseudoLabeling
from fewlabel.methods.interface import Batch, Task
from fewlabel.methods.pseudo_labeling import Term
from fewlabel.methods.weighting import Shape, SoftWeights


class SoftMatch(AlignedPseudoLabeling):
    """Learn from every item, weighted by its aligned confidence. The pseudo-label itself is not aligned."""

    class Options(AlignedPseudoLabeling.Options):
        n_sigma: PositiveFloat = 2.0
        statistics_from: Literal["aligned", "raw"] = "aligned"
        per_class: bool = False
        weighting: Shape = "truncated-gaussian"
        fixed_mean: Fraction | None = None
        fixed_std: PositiveFloat | None = None

    options: Options

    def setup(self, task: Task) -> None:
        super().setup(task)
        chosen = self.options.model_dump(include={"n_sigma", "per_class", "fixed_mean", "fixed_std"})
        self.trust = SoftWeights(task.num_classes, self.momentum, shape=self.options.weighting, **chosen)

    def select(self, probs: Tensor, batch: Batch, labeled_probs: Tensor | None) -> list[Term]:
        probs = self.align.steer(probs)
        aligned = self.align(probs, labeled_probs)
        raw = {"observed": probs} if self.options.statistics_from == "raw" else {}
        return [Term("unlabeled", probs.argmax(-1), self.trust(aligned, batch.ids, **raw))]
