"""The endless stream of training batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fewlabel.device import to_device
from fewlabel.types import Batch
from fewlabel.views import Views

CPU_BLOCK, ACCELERATOR_BLOCK = 2**21, 2**26
"""Views are made for several steps at once, about this many numbers each, to spread the cost per call."""


@dataclass(frozen=True)
class TrainingSet:
    """`labeled` and `pool` index the items behind `views`. They may overlap."""

    views: Views
    labeled: Tensor
    labels: Tensor
    pool: Tensor
    num_classes: int

    def some_of_each_class(self, count: int) -> Tensor:
        """The positions in `labeled` of each class's first items."""
        return torch.cat([(self.labels == label).nonzero()[:count, 0] for label in range(self.num_classes)])


def shuffled(size: int, count: int, rng: np.random.Generator, device: torch.device) -> Iterator[Tensor]:
    """Blocks of `count` positions from a chain of random permutations of `size`."""
    waiting = np.empty(0, dtype=np.int64)
    while True:
        if (missing := count - len(waiting)) > 0:
            rounds = np.tile(np.arange(size), (-(-missing // size), 1))
            waiting = np.concatenate([waiting, rng.permuted(rounds, axis=1).ravel()])
        block, waiting = waiting[:count], waiting[count:]
        yield to_device(block, device)


def batches(
    data: TrainingSet, views: Sequence[str], labeled_batch: int, pool_batch: int, rng: np.random.Generator
) -> Iterator[Batch]:
    """Batches with the named views, or of labeled items alone if `views` is empty."""
    item_values = data.views("plain", data.labeled[:1]).numel()
    values = CPU_BLOCK if data.views.device.type == "cpu" else ACCELERATOR_BLOCK
    steps = min(max(values // (item_values * max(labeled_batch, pool_batch if views else 0)), 1), 32)
    labeled_blocks = shuffled(len(data.labeled), steps * labeled_batch, rng, data.views.device)
    pool_blocks = shuffled(len(data.pool), steps * pool_batch, rng, data.views.device)
    further_blocks = shuffled(len(data.pool), steps * labeled_batch, rng, data.views.device)

    def make(view: str, rows: Tensor, ids: Tensor) -> Tensor:
        if view == "labeled_strong":
            return data.views("strong", data.labeled[rows])
        if view == "further":
            return data.views("weak", data.pool[next(further_blocks)])
        return data.views(view, data.pool[ids])

    for rows in labeled_blocks:
        xs, ys = data.views("weak", data.labeled[rows]).chunk(steps), data.labels[rows].chunk(steps)
        if not views:
            yield from map(Batch, xs, ys)
            continue
        ids = next(pool_blocks)
        made = zip(*(make(view, rows, ids).chunk(steps) for view in views), strict=True)
        for x, y, inputs, pool_ids, labeled_ids in zip(xs, ys, made, ids.chunk(steps), rows.chunk(steps), strict=True):
            yield Batch(x, y, dict(zip(views, inputs, strict=True)), pool_ids, labeled_ids=labeled_ids)
