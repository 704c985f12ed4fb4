"""From items to vectors, through an encoder and the cache."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel.common.config import EncoderPrecision
from fewlabel.common.errors import InputError
from fewlabel.common.progress import Reporter
from fewlabel.data.cache import Cache, made_once
from fewlabel.data.items import Items, Kind
from fewlabel.device import Hardware, processes
from fewlabel.models.aspects import EXACT, MEANING
from fewlabel.models.encoders.folder import Encoder
from fewlabel.models.kinds.cached import Blocks, through_cache
from fewlabel.models.network import Layers


class Adapter(ABC):
    kind: ClassVar[Kind]
    default_encoder: ClassVar[str]
    large_encoder: ClassVar[str]
    recipe: ClassVar[int] = 1
    """Part of the cache's key. Raise it when a change to decoding or pooling changes an item's vector."""

    trial_size: ClassVar[int] = 40

    note: str | None = None
    """Why this encoder was chosen."""
    side: int | None = None
    """The size of images in pixels."""
    own_side: int | None = None
    """The size that the encoder gets by default."""

    def __init__(self, name: str, encoder: Encoder, hardware: Hardware, extent: int | None = None) -> None:
        """`extent` is how much of an item is seen: an image's side, or a text's number of windows."""
        self.name, self.encoder, self.hardware = name, encoder, hardware
        self.precision: EncoderPrecision = hardware.precision

    def description(self) -> dict[str, Any]:
        """What `restore_adapter` needs beside the encoder's files."""
        settings = {"encoder": self.name, "encoder_precision": self.precision, "image_size": self.side}
        return {"kind": self.kind, "follows_library": self.encoder.follows_library, **settings}

    @classmethod
    def choose_encoder(cls, items: Items, *, large: bool) -> tuple[str, str | None]:
        """The encoder's name, and what to tell the user about the choice."""
        return cls.large_encoder if large else cls.default_encoder, None

    @abstractmethod
    def embed(self, items: Items, rows: list[int], failures: dict[int, str]) -> Blocks:
        """Each item's aspects, side by side."""

    @abstractmethod
    def _measure_aspects(self) -> dict[str, int]: ...

    @cached_property
    def aspects(self) -> dict[str, int]:
        """The width of each. Finding it out takes the encoder, which a run on cached items need not load."""
        key = f"{self._fingerprint}-{self.kind}-aspects-v{self.recipe}.json"
        return json.loads(made_once(key, lambda: json.dumps(self._measure_aspects()).encode()))

    @cached_property
    def _stored(self) -> np.dtype:
        return np.dtype([(name, EXACT.get(name, "<f2"), (width,)) for name, width in self.aspects.items()])

    @abstractmethod
    def _basic_reading_agrees(self) -> bool:
        """Whether `encoder.basic` is sure to give the same vectors, so that the two can share a cache."""

    @cached_property
    def _fingerprint(self) -> str:
        return (self.encoder.basic if self._basic_reading_agrees() else self.encoder).fingerprint

    @property
    def _key(self) -> str:
        return f"{self._fingerprint}-{self._form}-{self.precision}-v{self.recipe}"

    @property
    def _form(self) -> str:
        return f"{self.side}px" if self.side else self.kind

    def vectors(self, items: Items, reporter: Reporter, then: Layers | None = None) -> tuple[Items, Tensor]:
        """The encoder's own vectors, or what `then` makes of all aspects."""
        return self._embedded(items.require(self.kind), reporter, then)

    def _embedded(self, items: Items, reporter: Reporter, then: Layers | None = None) -> tuple[Items, Tensor]:
        def packed(*arguments: Any) -> Blocks:
            for rows, values in self.embed(*arguments):
                parts = np.split(values, np.cumsum([*self.aspects.values()])[:-1], axis=1)
                stored = (part.astype(self._stored[place].base).view("u1") for place, part in enumerate(parts))
                yield rows, np.concatenate(list(stored), axis=1)

        def unpacked(rows: np.ndarray) -> np.ndarray:
            parts = rows.view(self._stored)[:, 0]
            if not then:
                return parts[MEANING]
            blocks = [torch.from_numpy(parts[name].copy()).float() for name in self.aspects]
            return then(torch.cat(blocks, dim=1)).numpy()

        return through_cache(items, self._key, "u1", packed, "Embedding", reporter, unpacked)

    def seconds_to_embed(self, parts: Sequence[Items]) -> float:
        """For those of the hashed items that the cache lacks, from a trial on a few of them."""
        with closing(Cache(self._key, "u1")) as cache:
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

    def shrink(self, share: float) -> str | None:
        """Try to make embedding take this share of the time, at some cost in accuracy. Says what it did."""
        return None

    def forget(self, *cached: str) -> None:
        for name in cached:
            vars(self).pop(name, None)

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
    def aspect_layers(self) -> nn.Module:
        """A fresh copy of the encoder, from `inputs` to each aspect."""

    @cached_property
    def _aspect_layers(self) -> nn.Module:
        return self.aspect_layers()

    @torch.no_grad()
    def _measure_aspects(self) -> dict[str, int]:
        layers, blank = self._aspect_layers.to(self.hardware.device), self.blank().to(self.hardware.device)
        with self.hardware.autocast():
            return {name: part.shape[1] for name, part in layers(blank).items()}

    @abstractmethod
    def blank(self) -> Tensor:
        """The inputs of some one item."""
