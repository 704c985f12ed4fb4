"""FixMatch (Sohn et al., 2020)."""

from torch import Tensor

from fewlabel.config import Fraction
from fewlabel.methods.pseudo_labeling import PseudoLabeling, Term
from fewlabel.types import Batch


class FixMatch(PseudoLabeling):
    """Learn from the items whose confidence reaches a fixed threshold."""

    class Options(PseudoLabeling.Options):
        threshold: Fraction = 0.95

    options: Options

    def select(self, probs: Tensor, batch: Batch, labeled_probs: Tensor | None) -> list[Term]:
        confidence, label = probs.max(-1)
        return [Term("unlabeled", label, (confidence >= self.options.threshold).float())]
