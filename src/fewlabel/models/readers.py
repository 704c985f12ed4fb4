"""Aspects that mean something only beside the other items': rare words, and rare regions of an image."""

import warnings
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from fewlabel.models.aspects import GRID, WORD_BUCKETS
from fewlabel.models.fitted import Fitted


class Topics(Fitted):
    """Latent semantic analysis of a text's tokens. A text without a known token gets NaN."""

    places: Tensor
    """Each bucket's row in `table`. Padding and tokens of a single text have the first, which is zero."""
    table: Tensor
    WIDTH = 128

    def __init__(self) -> None:
        super().__init__("places", "table")

    def fit(self, tokens: Tensor) -> Self:
        distinct = _distinct(tokens)
        texts, columns = (distinct > 0).nonzero().T
        buckets = distinct[texts, columns]
        counts = buckets.bincount(minlength=WORD_BUCKETS + 1)
        self.places = ((counts > 1).cumsum(0) * (counts > 1)).int()
        rarity = F.pad(1 + ((len(tokens) + 1) / (counts[counts > 1] + 1)).log(), (1, 0))
        values = rarity[places := self.places[buckets].long()]
        values /= torch.zeros(len(tokens)).index_add_(0, texts, values.square()).sqrt().clamp(min=1e-6)[texts]
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
            torch.default_generator.manual_seed(0)
            matrix = torch.sparse_coo_tensor(torch.stack([texts, places]), values, (len(tokens), len(rarity)))
            topics = torch.svd_lowrank(matrix.coalesce(), min(self.WIDTH, len(tokens) // 8 + 1, len(rarity)), 3)[2]
        self.table = (rarity[:, None] * topics).contiguous()
        return self

    def forward(self, tokens: Tensor) -> Tensor:
        places = self.places[_distinct(tokens)].long()
        if torch.compiler.is_exporting():
            total = F.embedding(places, self.table).sum(1)
        else:
            total = F.embedding_bag(places, self.table, mode="sum", padding_idx=0)
        return total / total.norm(dim=1, keepdim=True)


def _distinct(tokens: Tensor) -> Tensor:
    """Each text's buckets from 1, with 0 for padding and repeats."""
    if not torch.compiler.is_exporting():
        tokens = tokens[:, : int((tokens >= 0).sum(1).max()) + 1]
    ordered = (tokens.nan_to_num(-1).long() + 1).sort(1).values
    return ordered.where(ordered != F.pad(ordered, (1, 0))[:, :-1], 0)


class Rarity(Fitted):
    """How far an image's regions are from the nearest of other images, as in PatchCore: a small defect stands out."""

    center: Tensor
    bank: Tensor
    """Shaped (images, regions, width)."""
    SIZE = 1024

    def __init__(self) -> None:
        super().__init__("center", "bank")

    def fit(self, cells: Tensor) -> Self:
        regions = cells[:: len(cells) // self.SIZE + 1].unflatten(1, (GRID**2, -1))
        self.center = regions.mean((0, 1))
        chances = torch.rand(regions.shape[:2], generator=torch.Generator().manual_seed(0))
        chosen = chances.argsort(1)[:, : self.SIZE // len(regions), None]
        self.bank = F.normalize(regions.take_along_dim(chosen, 1) - self.center, dim=2)
        return self

    def distances(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        regions = F.normalize(cells.unflatten(1, (GRID**2, -1)) - self.center, dim=2)
        likeness = (regions @ self.bank.flatten(0, 1).T).unflatten(2, self.bank.shape[:2]).amax(3)
        is_itself = likeness.amax(1, keepdim=True) > 0.995
        return regions, 1 - likeness.masked_fill(is_itself, -1).amax(2)

    def forward(self, cells: Tensor) -> Tensor:
        return self.distances(cells)[1].topk(GRID**2 // 4).values


class Rarest(Rarity):
    """What the rarest regions look like."""

    def forward(self, cells: Tensor) -> Tensor:
        regions, distances = self.distances(cells)
        return (regions * (6 * distances.log()).softmax(1)[..., None]).sum(1)
