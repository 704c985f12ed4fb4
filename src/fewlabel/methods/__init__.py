"""Semi-supervised methods: `nn.Module`s that turn a network and a batch into losses."""

from fewlabel.methods.base import Method
from fewlabel.methods.cgmatch import CGMatch
from fewlabel.methods.fixmatch import FixMatch
from fewlabel.methods.pseudo_labeling import PseudoLabeling, Term
from fewlabel.methods.softmatch import SoftMatch
from fewlabel.methods.supervised import Supervised
from fewlabel.types import Batch, Step, Task

METHODS: dict[str, type[Method]] = {
    "supervised": Supervised,
    "fixmatch": FixMatch,
    "softmatch": SoftMatch,
    "cgmatch": CGMatch,
}

__all__ = [
    "METHODS",
    "Batch",
    "CGMatch",
    "FixMatch",
    "Method",
    "PseudoLabeling",
    "SoftMatch",
    "Step",
    "Supervised",
    "Task",
    "Term",
]
