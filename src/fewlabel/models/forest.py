"""Decision trees as tensors, which can be saved without pickling and exported."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fewlabel.models.fitted import Fitted, in_blocks


class Forest(Fitted):
    """All trees' nodes stand in one list, and a leaf is its own child."""

    filler: Tensor
    roots: Tensor
    columns: Tensor
    thresholds: Tensor
    children_: Tensor
    answers: Tensor
    levels: Tensor
    """Its length is the greatest depth."""

    def __init__(self) -> None:
        super().__init__("filler", "roots", "columns", "thresholds", "children_", "answers", "levels")

    def take(self, trees: Sequence[Any], filler: Tensor) -> Self:
        """`trees` are scikit-learn's, grown on columns whose gaps had `filler`."""
        roots = np.cumsum([0, *(tree.node_count for tree in trees)])

        def joined(name: str) -> Tensor:
            return torch.from_numpy(np.concatenate([getattr(tree, name) for tree in trees]))

        own, offsets = torch.arange(roots[-1])[:, None], torch.from_numpy(roots[:-1].repeat(np.diff(roots)))[:, None]
        children = torch.stack([joined("children_left"), joined("children_right")], dim=1)
        self.children_ = torch.where(children < 0, own, children + offsets).flatten()
        self.columns, self.thresholds = joined("feature").clamp(min=0), joined("threshold").float()
        self.answers, self.roots, self.filler = joined("value")[:, 0].float(), torch.from_numpy(roots[:-1]), filler
        self.levels = torch.zeros(max(tree.max_depth for tree in trees))
        return self

    def forward(self, x: Tensor) -> Tensor:
        return in_blocks(self._vote, torch.where(x.isnan(), self.filler, x))

    def _vote(self, x: Tensor) -> Tensor:
        nodes = self.roots.expand(x.shape[0], -1)
        for _ in range(len(self.levels)):
            is_above = x.gather(1, self.columns[nodes]) > self.thresholds[nodes]
            nodes = self.children_[2 * nodes + is_above.long()]
        return self.answers[nodes].mean(1)
