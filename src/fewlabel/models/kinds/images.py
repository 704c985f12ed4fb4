"""Images."""

import re
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel.common.progress import Reporter
from fewlabel.data import images
from fewlabel.data.cache import Rows
from fewlabel.data.decoding import decode_many
from fewlabel.data.items import Items
from fewlabel.device import Hardware
from fewlabel.models.aspects import ImageAspects, Joined
from fewlabel.models.encoders.folder import Encoder
from fewlabel.models.encoders.images import default_side, image_network, is_timm, pixel_scale
from fewlabel.models.kinds.base import TunableAdapter
from fewlabel.models.kinds.cached import Blocks, through_cache
from fewlabel.models.kinds.int8 import Int8Encoder
from fewlabel.models.network import Layers

SMALLEST_SIDE, SMALLEST_TUNING_SIDE = 56, 84
PIXEL_RECIPE = 1
"""Like `Adapter.recipe`, for decoding alone."""


def _decoded(side: int, batch: int, items: Items, rows: list[int], failures: dict[int, str]) -> Blocks:
    for block in decode_many(lambda row: images.decode(items.content[row], side), rows, failures, batch):
        yield list(block), np.stack(list(block.values()))


def read_pixels(items: Items, side: int, reporter: Reporter) -> tuple[Items, Tensor]:
    """The readable images as uint8, shaped (N, side, side, 3). Those from files of their own are cached."""
    if any(isinstance(source, Path) for source in items.require("images").content):
        key = f"pixels-{side}px-v{PIXEL_RECIPE}"
        items, rows = through_cache(items, key, "u1", partial(_decoded, side, 128), "Reading", reporter)
        return items, rows.view(-1, side, side, 3)
    table = Rows(len(items))
    failures: dict[int, str] = {}
    with reporter.job(f"Reading {len(items):,} images") as report:
        for block_rows, block in _decoded(side, 128, items, list(range(len(items))), failures):
            table.put(block_rows, block.reshape(len(block), -1))
            report((block_rows[-1] + 1) / len(items))
    return items.skip(failures), torch.from_numpy(table.without(failures)).view(-1, side, side, 3)


class Images(TunableAdapter):
    kind = "images"
    default_encoder = "timm/vit_small_patch14_dinov2.lvd142m"
    large_encoder = "timm/vit_base_patch14_dinov2.lvd142m"
    recipe = 2
    side: int

    def __init__(self, name: str, encoder: Encoder, hardware: Hardware, side: int | None) -> None:
        super().__init__(name, encoder, hardware)
        self.own_side = default_side(encoder)
        self.side = side or self.own_side

    def _basic_reading_agrees(self) -> bool:
        return is_timm(self.encoder)

    def layers(self) -> tuple[nn.Module, nn.Module]:
        return pixel_scale(self.encoder), image_network(self.encoder, self.side)

    def aspect_layers(self) -> nn.Module:
        return ImageAspects(*self.layers())

    @cached_property
    def _network(self) -> Layers:
        if self.precision == "int8":
            return Int8Encoder(self._key, lambda: Joined(self._aspect_layers), self.blank())
        return self.frozen(Joined(self._aspect_layers))

    def embed(self, items: Items, rows: list[int], failures: dict[int, str]) -> Blocks:
        # On a CPU, few enough pixels that the activations stay in its cache.
        batch = max(2**18 // self.side**2, 1) if self.hardware.device.type == "cpu" else 128
        for block_rows, pixels in _decoded(self.side, batch, items, rows, failures):
            yield block_rows, self._network(torch.from_numpy(pixels)).numpy()

    def inputs(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        return read_pixels(items, self.side, reporter)

    def blank(self) -> Tensor:
        return torch.zeros(1, self.side, self.side, 3, dtype=torch.uint8)

    @property
    def _side_step(self) -> int | None:
        """What a side must be a multiple of. Only timm's models take other sizes than their own."""
        architecture = self.encoder.json("config.json").get("architecture")
        return None if architecture is None else int(next(iter(re.findall(r"patch(\d+)", architecture)), 4))

    def shrink(self, share: float) -> str | None:
        if not (step := self._side_step) or self.side - step < SMALLEST_SIDE:
            return None
        wanted = min(int(self.side * max(share, 0) ** 0.5) // step * step, self.side - step)
        self.side = max(wanted, -(-SMALLEST_SIDE // step) * step)
        self.forget("_network", "_aspect_layers")
        return f"images are seen at {self.side} pixels"

    def tuning_side(self, items: Items) -> int:
        """On a CPU, small images are enlarged only a little, since a step's cost grows with the area."""
        if self.hardware.device.type != "cpu" or not (step := self._side_step):
            return self.side
        wanted = max(images.typical_side(list(items.content)), SMALLEST_TUNING_SIDE)
        return min(-(-wanted // step) * step, self.side)
