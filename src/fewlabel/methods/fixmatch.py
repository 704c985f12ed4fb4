"""FixMatch (Sohn et al., 2020), and FlexMatch (Zhang et al., 2021), which changes only its threshold."""

from torch import Tensor, nn

from fewlabel.common.config import Fraction
from fewlabel.methods.interface import Batch, Task
from fewlabel.methods.pseudo_labeling import PseudoLabeling, Term
from fewlabel.methods.thresholds import CurriculumThreshold, FixedThreshold


class FixMatch(PseudoLabeling):
    """Learn from the items whose confidence reaches a fixed threshold."""

    class Options(PseudoLabeling.Options):
        threshold: Fraction = 0.95

    options: Options
    trust: nn.Module

    def setup(self, task: Task) -> None:
        self.trust = FixedThreshold(self.options.threshold)

    def select(self, probs: Tensor, batch: Batch, labeled_probs: Tensor | None) -> list[Term]:
        return [Term("unlabeled", probs.argmax(-1), self.trust(probs, batch.ids))]


class FlexMatch(FixMatch):
    """Lower the threshold of the classes that are learned less well."""

    class Options(FixMatch.Options):
        threshold_warmup: bool = True

    options: Options

    def setup(self, task: Task) -> None:
        self.trust = CurriculumThreshold(task, self.options.threshold, warmup=self.options.threshold_warmup)
