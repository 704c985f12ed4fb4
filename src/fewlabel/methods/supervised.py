"""The baseline that ignores the pool, and the frame of every method that adds to it."""

import torch.nn.functional as F
from pydantic import NonNegativeFloat
from torch import nn

from fewlabel.methods.base import Method
from fewlabel.methods.interface import Batch, Step


class Supervised(Method):
    """Cross-entropy on the labeled items alone."""

    def forward(self, net: nn.Module, batch: Batch) -> Step:
        return Step({"labeled": F.cross_entropy(net(batch.x).float(), batch.y)})


class SemiSupervised(Supervised):
    """A subclass supplies `step`. A batch without pool items trains on the labels alone."""

    class Options(Supervised.Options):
        unlabeled_weight: NonNegativeFloat = 1.0

    options: Options

    def step(self, net: nn.Module, batch: Batch) -> Step:
        """The losses. All but the one named `labeled` are then multiplied by `unlabeled_weight`."""
        raise NotImplementedError

    def forward(self, net: nn.Module, batch: Batch) -> Step:
        if not batch.views:
            return super().forward(net, batch)
        result = self.step(net, batch)
        if self.options.unlabeled_weight != 1:
            for name in result.losses.keys() - {"labeled"}:
                result.losses[name] = self.options.unlabeled_weight * result.losses[name]
        return result
