"""Semi-supervised methods: `nn.Module`s that turn a network and a batch into losses."""

from fewlabel.methods.adamatch import AdaMatch
from fewlabel.methods.alignment import AlignedPseudoLabeling, Alignment
from fewlabel.methods.auto.method import Auto
from fewlabel.methods.base import Method
from fewlabel.methods.cgmatch import CGMatch
from fewlabel.methods.consistency import VAT, MeanTeacher, PiModel, PseudoLabel
from fewlabel.methods.crmatch import CRMatch
from fewlabel.methods.dash import Dash
from fewlabel.methods.defixmatch import DeFixMatch
from fewlabel.methods.fixmatch import FixMatch, FlexMatch
from fewlabel.methods.freematch import FreeMatch
from fewlabel.methods.fullmatch import FullFlex, FullMatch
from fewlabel.methods.interface import Batch, Session, Step, Task
from fewlabel.methods.marginmatch import MarginMatch
from fewlabel.methods.mixmatch import MixMatch, ReMixMatch
from fewlabel.methods.pseudo_labeling import PseudoLabeling, Term
from fewlabel.methods.similarity import CoMatch, SimMatch
from fewlabel.methods.soft_targets import ReFixMatch, SequenceMatch
from fewlabel.methods.softmatch import SoftMatch
from fewlabel.methods.state import CountGap, History, Queue, Running
from fewlabel.methods.supervised import SemiSupervised, Supervised
from fewlabel.methods.thresholds import AdaptiveThreshold, CurriculumThreshold, FixedThreshold
from fewlabel.methods.uda import UDA
from fewlabel.methods.ups import UPS
from fewlabel.methods.weighting import SoftWeights
from fewlabel.models.network import Network

METHODS: dict[str, type[Method]] = {
    method.__name__.lower(): method
    for method in (
        *(Supervised, PseudoLabel, PiModel, MeanTeacher, VAT, MixMatch, ReMixMatch, UDA, FixMatch, Dash, UPS),
        *(AdaMatch, FlexMatch, CoMatch, CRMatch, SimMatch, DeFixMatch, ReFixMatch, SequenceMatch, MarginMatch),
        *(FullMatch, FullFlex, FreeMatch, SoftMatch, CGMatch, Auto),
    )
}

__all__ = [
    "METHODS",
    "UDA",
    "UPS",
    "VAT",
    "AdaMatch",
    "AdaptiveThreshold",
    "AlignedPseudoLabeling",
    "Alignment",
    "Auto",
    "Batch",
    "CGMatch",
    "CRMatch",
    "CoMatch",
    "CountGap",
    "CurriculumThreshold",
    "Dash",
    "DeFixMatch",
    "FixMatch",
    "FixedThreshold",
    "FlexMatch",
    "FreeMatch",
    "FullFlex",
    "FullMatch",
    "History",
    "MarginMatch",
    "MeanTeacher",
    "Method",
    "MixMatch",
    "Network",
    "PiModel",
    "PseudoLabel",
    "PseudoLabeling",
    "Queue",
    "ReFixMatch",
    "ReMixMatch",
    "Running",
    "SemiSupervised",
    "SequenceMatch",
    "Session",
    "SimMatch",
    "SoftMatch",
    "SoftWeights",
    "Step",
    "Supervised",
    "Task",
    "Term",
]
