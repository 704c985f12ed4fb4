"""The baseline that ignores the pool."""

import torch.nn.functional as F
from torch import nn

from fewlabel.methods.base import Method
from fewlabel.types import Batch, Step


class Supervised(Method):
    """Cross-entropy on the labeled items alone."""

    def forward(self, net: nn.Module, batch: Batch) -> Step:
        return Step({"labeled": F.cross_entropy(net(batch.x).float(), batch.y)})
