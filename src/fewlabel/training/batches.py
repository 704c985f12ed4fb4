"""The endless stream of training batches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fewlabel.device import to_device
from fewlabel.methods.interface import Batch
from fewlabel.training.checkpoints import State
from fewlabel.training.views import Views

CPU_BLOCK, ACCELERATOR_BLOCK = 2**21, 2**26
"""Views are made for several steps at once, about this many numbers each, to spread the cost per call."""


@dataclass(frozen=True)
class TrainingSet:
    """A `Selection` on the device, with the views of its rows."""

    views: Views
    labeled: Tensor
    labels: Tensor
    pool: Tensor
    num_classes: int


class Shuffled:
    """Blocks of `count` positions from a chain of random permutations of `size`."""

    def __init__(self, size: int, count: int, rng: np.random.Generator, device: torch.device) -> None:
        self._size, self._count, self._rng, self._device = size, count, rng, device
        self.waiting = np.empty(0, dtype=np.int64)

    def __next__(self) -> Tensor:
        if (missing := self._count - len(self.waiting)) > 0:
            rounds = np.tile(np.arange(self._size), (-(-missing // self._size), 1))
            self.waiting = np.concatenate([self.waiting, self._rng.permuted(rounds, axis=1).ravel()])
        block, self.waiting = self.waiting[: self._count], self.waiting[self._count :]
        return to_device(block, self._device)


class Batches:
    """Batches with the named views, or of labeled items alone if `views` is empty."""

    def __init__(
        self, data: TrainingSet, views: Sequence[str], labeled_batch: int, pool_batch: int, rng: np.random.Generator
    ) -> None:
        self._data, self._views, self._rng, device = data, views, rng, data.views.device
        step_values = data.views("plain", data.labeled[:1]).numel() * max(labeled_batch, pool_batch if views else 0)
        self._steps = min(max((CPU_BLOCK if device.type == "cpu" else ACCELERATOR_BLOCK) // step_values, 1), 32)
        sizes = {
            "labeled": (len(data.labeled), labeled_batch),
            "pool": (len(data.pool), pool_batch),
            "further": (len(data.pool), labeled_batch),
        }
        self._orders = {name: Shuffled(size, self._steps * count, rng, device) for name, (size, count) in sizes.items()}
        self._block: list[Batch] = []

    def __next__(self) -> Batch:
        if not self._block:
            self._make_block()
        return self._block.pop()

    def _make_block(self) -> None:
        self._began = self._rng.bit_generator.state, {name: order.waiting for name, order in self._orders.items()}
        data, steps, rows = self._data, self._steps, next(self._orders["labeled"])
        xs, ys = data.views("weak", data.labeled[rows]).chunk(steps), data.labels[rows].chunk(steps)
        if not self._views:
            self._block = list(map(Batch, xs, ys, strict=True))[::-1]
            return
        ids = next(self._orders["pool"])
        made = zip(*(self._view(view, rows, ids).chunk(steps) for view in self._views), strict=True)
        self._block = [
            Batch(x, y, dict(zip(self._views, views, strict=True)), pool_ids, labeled_ids=labeled_ids)
            for x, y, views, pool_ids, labeled_ids in zip(
                xs, ys, made, ids.chunk(steps), rows.chunk(steps), strict=True
            )
        ][::-1]

    def _view(self, view: str, rows: Tensor, ids: Tensor) -> Tensor:
        data = self._data
        if view == "labeled_strong":
            return data.views("strong", data.labeled[rows])
        if view == "further":
            return data.views("weak", data.pool[next(self._orders["further"])])
        return data.views(view, data.pool[ids])

    def state(self) -> State:
        """What the block in hand was made from, so that it can be made again."""
        rng, waiting = self._began
        return State(
            {name: torch.tensor(rows) for name, rows in waiting.items()}, {"rng": rng, "left": len(self._block)}
        )

    def restore(self, state: State) -> None:
        self._rng.bit_generator.state = state.values["rng"]
        for name, order in self._orders.items():
            order.waiting = state.tensors[name].numpy()
        self._make_block()
        del self._block[state.values["left"] :]
