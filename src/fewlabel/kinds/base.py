"""From items to vectors, through an encoder and the cache."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel.data.cache import open_cache
from fewlabel.data.items import Items, Kind
from fewlabel.device import Hardware
from fewlabel.models.encoders.folder import Encoder
from fewlabel.progress import Reporter
from fewlabel.types import Layers
from fewlabel.views import Views

Blocks = Iterator[tuple[Sequence[int], np.ndarray]]
"""Rows of some items, with one array for each."""
Maker = Callable[[Items, list[int], dict[int, str]], Blocks]
"""Works on these rows of the items, and puts the reason for each that fails into the dictionary."""


def through_cache(
    items: Items, key: str, dtype: str, make: Maker, verb: str, reporter: Reporter
) -> tuple[Items, Tensor]:
    """The readable items, with one flat row for each. Only those that the cache lacks are decoded."""
    items = items.hashed()
    failures: dict[int, str] = {}
    with open_cache(key, dtype) as cache:
        found = {row: value for row, digest in enumerate(items.digests) if (value := cache.get(digest)) is not None}
        if missing := [row for row in range(len(items)) if row not in found]:
            with reporter.job(f"{verb} {len(missing):,} {items.kind.replace('audio', 'recordings')}") as report:
                cached = len(found)
                for rows, values in make(items, missing, failures):
                    found.update(zip(rows, values.reshape(len(rows), -1), strict=True))
                    cache.put((items.digests[row], found[row]) for row in rows)
                    report((len(found) - cached) / len(missing))
    return items.skip(failures), torch.from_numpy(np.array([found.pop(row) for row in sorted(found)], dtype=dtype))


class Adapter(ABC):
    kind: ClassVar[Kind]
    default_encoder: ClassVar[str]
    recipe: ClassVar[int] = 1
    """Part of the cache's key. Raise it when a change to decoding or pooling changes an item's vector."""

    side: int | None = None
    """The size of images in pixels."""
    own_side: int | None = None
    """The size that the encoder gets by default."""

    def __init__(self, encoder: Encoder, hardware: Hardware, side: int | None) -> None:
        self.encoder, self.hardware = encoder, hardware

    @abstractmethod
    def embed(self, items: Items, rows: list[int], failures: dict[int, str]) -> Blocks: ...

    def vectors(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        form = f"{self.side}px" if self.side else self.kind
        key = f"{self.encoder.fingerprint}-{form}-{self.hardware.precision}-v{self.recipe}"
        return through_cache(items.require(self.kind), key, "<f4", self.embed, "Embedding", reporter)

    def frozen(self, *layers: nn.Module) -> Layers:
        """The layers as a function from and to tensors on the CPU."""
        hardware = self.hardware
        network = nn.Sequential(*layers).to(hardware.device)
        # Casting the matrices once spares autocast from doing it for every batch.
        for layer in network.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                layer.to(hardware.dtype)

        @torch.no_grad()
        def run(x: Tensor) -> Tensor:
            with hardware.autocast():
                return network(x.to(hardware.device)).float().cpu()

        return run


class TunableAdapter(Adapter):
    """For a kind of data whose encoder can be trained on views of the items."""

    @abstractmethod
    def inputs(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        """The readable items, and their pixels or tokens."""

    @abstractmethod
    def layers(self) -> tuple[nn.Module, nn.Module]:
        """A fresh copy of the encoder: a fixed layer that scales `inputs`, and the network from there to vectors."""

    @abstractmethod
    def blank(self) -> Tensor:
        """The inputs of some one item."""

    @abstractmethod
    def views(self, inputs: Tensor, scale: nn.Module, rng: np.random.Generator, settings: Any) -> Views: ...

    def tuning_side(self, items: Items) -> int | None:
        return None
