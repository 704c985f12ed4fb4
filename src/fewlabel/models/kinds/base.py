"""From items to vectors, through an encoder and the cache."""

import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel.common.config import EncoderPrecision
from fewlabel.common.errors import InputError
from fewlabel.common.progress import Reporter
from fewlabel.data.cache import Cache, Rows
from fewlabel.data.items import Items, Kind
from fewlabel.device import Hardware, processes
from fewlabel.models.encoders.folder import Encoder
from fewlabel.models.network import Layers

FOLDER = "encoder"
"""Where a saved model has its encoder."""
Blocks = Iterator[tuple[Sequence[int], np.ndarray]]
"""Rows of some items, with one array for each."""
Maker = Callable[[Items, list[int], dict[int, str]], Blocks]
"""Works on these rows of the items, and puts the reason for each that fails into the dictionary."""


def through_cache(
    items: Items, key: str, dtype: str, make: Maker, verb: str, reporter: Reporter
) -> tuple[Items, Tensor]:
    """The readable items, with one flat row for each. Only those that the cache lacks are decoded, each once."""
    items = items.hashed()
    failures: dict[int, str] = {}
    table = Rows(len(items), dtype)
    missing: dict[bytes, list[int]] = defaultdict(list)
    with closing(Cache(key, dtype)) as cache:
        for row in range(processes.rank(), len(items), processes.size()):
            if (value := cache.get(items.digests[row])) is None:
                missing[items.digests[row]].append(row)
            else:
                table.put([row], value[None])
        if missing:
            with reporter.job(f"{verb} {len(missing):,} {items.kind.replace('audio', 'recordings')}") as report:
                done = 0
                for rows, values in make(items, [copies[0] for copies in missing.values()], failures):
                    table.put(rows, values := values.reshape(len(rows), -1))
                    cache.put(zip((items.digests[row] for row in rows), values, strict=True))
                    report((done := done + len(rows)) / len(missing))
        if cache.fault:
            reporter.note(cache.fault)
    for first, *copies in (rows for rows in missing.values() if len(rows) > 1):
        if first in failures:
            failures |= dict.fromkeys(copies, failures[first])
        else:
            table.put(copies, table.values[[first]])
    if processes.size() > 1:
        _exchange(table, failures)
    return items.skip(failures), torch.from_numpy(table.without(failures))


def _exchange(table: Rows, failures: dict[int, str], block: int = 4096) -> None:
    """Give every process the rows that the others made, which may be on machines with a cache of their own."""
    for theirs in processes.from_everyone(dict(failures)):
        failures.update(theirs)
    for start in range(0, table.count, step := block * processes.size()):
        mine = range(start + processes.rank(), min(start + step, table.count), processes.size())
        rows = [row for row in mine if row not in failures]
        for their_rows, values in processes.from_everyone((rows, table.values[rows])):
            table.put(their_rows, values)


class Adapter(ABC):
    kind: ClassVar[Kind]
    default_encoder: ClassVar[str]
    recipe: ClassVar[int] = 1
    """Part of the cache's key. Raise it when a change to decoding or pooling changes an item's vector."""

    trial_size: ClassVar[int] = 40

    side: int | None = None
    """The size of images in pixels."""
    own_side: int | None = None
    """The size that the encoder gets by default."""

    def __init__(self, name: str, encoder: Encoder, hardware: Hardware, side: int | None) -> None:
        self.name, self.encoder, self.hardware = name, encoder, hardware
        self.precision: EncoderPrecision = hardware.precision

    def description(self) -> dict[str, Any]:
        """What `restore_adapter` needs beside the encoder's files."""
        settings = {"encoder": self.name, "encoder_precision": self.precision, "image_size": self.side}
        return {"kind": self.kind, "follows_library": self.encoder.follows_library, **settings}

    @abstractmethod
    def embed(self, items: Items, rows: list[int], failures: dict[int, str]) -> Blocks: ...

    @abstractmethod
    def _basic_reading_agrees(self) -> bool:
        """Whether `encoder.basic` is sure to give the same vectors, so that the two can share a cache."""

    @property
    def _fingerprint(self) -> str:
        return (self.encoder.basic if self._basic_reading_agrees() else self.encoder).fingerprint

    @property
    def _key(self) -> str:
        form = f"{self.side}px" if self.side else self.kind
        return f"{self._fingerprint}-{form}-{self.precision}-v{self.recipe}"

    def vectors(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        return self._embedded(items.require(self.kind), reporter)

    def _embedded(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        return through_cache(items, self._key, "<f4", self.embed, "Embedding", reporter)

    def seconds_to_embed(self, parts: Sequence[Items]) -> float:
        """For those of the hashed items that the cache lacks, from a trial on a few of them."""
        with closing(Cache(self._key, "<f4")) as cache:
            missing = [[row for row, digest in enumerate(part.digests) if cache.get(digest) is None] for part in parts]
        rows, items = max(zip(missing, parts, strict=True), key=lambda pair: len(pair[0]))
        if not rows:
            return 0
        trial = items.take(rows[:: len(rows) // self.trial_size + 1])
        with processes.alone():
            list(self.embed(trial, [0], {}))  # This loads the encoder.
            began = time.monotonic()
            self._embedded(trial, Reporter())
        return (time.monotonic() - began) / len(trial) * sum(map(len, missing)) / processes.size()

    def shrink(self, share: float) -> bool:
        """Make embedding take about this share of the time, at some cost in accuracy. Says whether it could."""
        return False

    def tuning_side(self, items: Items) -> int | None:
        return None

    def frozen(self, *layers: nn.Module) -> Layers:
        """The layers as a function from and to tensors on the CPU."""
        return _Frozen(nn.Sequential(*layers), self.hardware)


class _Frozen:
    def __init__(self, network: nn.Module, hardware: Hardware) -> None:
        self.network, self.hardware = network.to(hardware.device), hardware
        # Casting the matrices once spares autocast from doing it for every batch.
        for layer in network.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                layer.to(hardware.dtype)
            # In bfloat16 on a CPU, timm's two plain products are twice as fast as its fused attention.
            if hasattr(layer, "fused_attn") and (hardware.device.type, hardware.precision) == ("cpu", "bfloat16"):
                layer.fused_attn = False  # type: ignore[assignment]

    @torch.no_grad()
    def __call__(self, x: Tensor) -> Tensor:
        try:
            with self.hardware.autocast():
                return self.network(x.to(self.hardware.device)).float().cpu()
        except torch.OutOfMemoryError:
            if len(x) == 1:
                raise InputError("The GPU has too little memory for the encoder. Set device=cpu.") from None
        return torch.cat([self(half) for half in x.chunk(2)])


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
