"""`--train scratch`: a new network on the images' pixels."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor

from fewlabel.config import BatchSize, Training
from fewlabel.data.images import decode_many, typical_side
from fewlabel.data.items import Items
from fewlabel.engine.batches import TrainingSet
from fewlabel.errors import InputError, unknown
from fewlabel.models.network import Network
from fewlabel.models.scaling import PixelScale
from fewlabel.models.small_cnn import small_cnn
from fewlabel.models.wide_resnet import wide_resnet
from fewlabel.modes.base import Mode
from fewlabel.progress import Reporter
from fewlabel.views.images import ImageViews

NETWORKS: dict[str, Callable[[int, int], Network]] = {
    "small-cnn": small_cnn,
    "wrn-28-2": partial(wide_resnet, widths=(32, 64, 128), strides=(1, 2, 2)),
    "wrn-28-8": partial(wide_resnet, widths=(128, 256, 512), strides=(1, 2, 2)),
    "wrn-var-37-2": partial(wide_resnet, widths=(32, 64, 128, 256), strides=(2, 2, 2, 2)),
}
SMALLEST_SIDE, LARGEST_KEPT_SIDE, PHOTO_SIDE = 8, 96, 64


class ScratchSettings(Training):
    labeled_batch: BatchSize = 16
    unlabeled_batch: BatchSize = 96
    model: str | None = None
    image_size: Annotated[int, Field(ge=SMALLEST_SIDE, le=512)] | None = None
    flip: bool = True
    strong_operations: NonNegativeInt = 3


class Scratch(Mode):
    name = "scratch"
    Settings = ScratchSettings
    estimate_mix_at = (0.05, 0.15, 0.4)
    default_steps = 5000
    fewest_steps = 5
    labels_only_steps = 1000

    scale: PixelScale

    def __init__(self, settings: ScratchSettings, items: Items | None = None, channels: int = 3) -> None:
        self.settings, self.scale = settings, PixelScale(channels)
        self.model = settings.model = (
            settings.model or ("small-cnn" if settings.device == "cpu" else "wrn-28-2")
        ).lower()
        if self.model not in NETWORKS:
            raise unknown("model", self.model, NETWORKS)
        own = typical_side(items.images()) if items else 0
        self.side = settings.image_size = settings.image_size or (
            max(own, SMALLEST_SIDE) if own <= LARGEST_KEPT_SIDE else PHOTO_SIDE
        )

    @classmethod
    def start(cls, items: Items, settings: ScratchSettings) -> Self:
        if isinstance(items.content, np.ndarray):
            raise InputError("--train scratch needs images, but the data is numeric features. Use --train head.")
        return cls(settings, items)

    @classmethod
    def restore(cls, saved: Mapping[str, Any], folder: Path, device: str) -> Self:
        settings = ScratchSettings(device=device, model=saved["model"], image_size=saved["image_size"])
        return cls(settings, channels=saved["channels"])

    @property
    def channels(self) -> int:
        return len(self.scale.mean)

    def save(self, folder: Path) -> dict[str, Any]:
        return {"model": self.model, "image_size": self.side, "channels": self.channels}

    def read(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        pixels = np.empty((len(items), self.side, self.side, 3), dtype=np.uint8)
        failures: dict[int, str] = {}
        filled = 0
        with reporter.job(f"Reading {len(items):,} images") as report:
            for rows, block in decode_many(items.images(), range(len(items)), self.side, failures, 128):
                pixels[filled : filled + len(rows)] = block
                filled += len(rows)
                report((rows[-1] + 1) / len(items))
        return items.skip(failures), torch.from_numpy(pixels[:filled])

    def training_views(self, inputs: Tensor, rng: np.random.Generator) -> ImageViews:
        if all(bool((block == block[..., :1]).all()) for block in inputs.split(1024)):
            inputs = inputs[..., :1].contiguous()
        settings = self.settings
        self.scale = PixelScale(inputs.shape[-1]).fit(inputs).to(settings.device)
        return ImageViews(
            inputs.to(settings.device),
            self.scale,
            rng,
            flip=settings.flip,
            strong_operations=settings.strong_operations,
        )

    def network(self, num_classes: int, data: TrainingSet | None = None) -> Network:
        return NETWORKS[self.model](self.channels, num_classes)
