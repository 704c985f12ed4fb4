"""AdaMatch (Berthelot et al., 2022)."""

from torch import Tensor

from fewlabel.common.config import Fraction
from fewlabel.methods.alignment import AlignedPseudoLabeling
from fewlabel.methods.interface import Batch, Task
from fewlabel.methods.pseudo_labeling import Term


class AdaMatch(AlignedPseudoLabeling):
    """Aligned pseudo-labels, with a threshold relative to the confidence on the labeled items."""

    class Options(AlignedPseudoLabeling.Options):
        threshold: Fraction = 0.95

    options: Options

    def setup(self, task: Task) -> None:
        super().setup(task)
        self.options.joint_pass = True

    def select(self, probs: Tensor, batch: Batch, labeled_probs: Tensor | None) -> list[Term]:
        assert labeled_probs is not None
        confidence, label = self.align(self.align.steer(probs), labeled_probs).max(-1)
        threshold = self.options.threshold * labeled_probs.amax(-1).mean()
        return [Term("unlabeled", label, (confidence >= threshold).float())]
