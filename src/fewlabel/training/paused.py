"""The run, as a method sees it at a milestone."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from fewlabel.models.network import Layers, Network
from fewlabel.training.batches import TrainingSet
from fewlabel.training.learner import Learner
from fewlabel.training.views import apply


class Paused:
    """Implements `Session`."""

    def __init__(self, learner: Learner, data: TrainingSet, new_network: Callable[[], Network]) -> None:
        self._learner, self._data, self._new_network = learner, data, new_network
        self.network: nn.Module = learner.network
        self.average: nn.Module = learner.average

    def over_pool(self, layers: Layers, view: str) -> Iterator[tuple[Tensor, Tensor]]:
        data = self._data
        for ids in torch.arange(len(data.pool), device=data.pool.device).split(8192):
            yield ids, apply(layers, data.views, view, data.pool[ids], self._learner.hardware)

    def over_labeled(self, layers: Layers) -> tuple[Tensor, Tensor]:
        data = self._data
        return apply(layers, data.views, "plain", data.labeled, self._learner.hardware), data.labels

    def restart(self) -> None:
        self._learner.restart(self._new_network())
