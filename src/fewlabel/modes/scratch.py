"""`--train scratch`: a new network on the images' pixels."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from fewlabel.config import BatchSize, ImageAugmentation, PerChannel, Training
from fewlabel.data.images import typical_side
from fewlabel.data.items import Items
from fewlabel.device import Hardware
from fewlabel.engine.batches import TrainingSet
from fewlabel.errors import InputError
from fewlabel.kinds.images import read_pixels
from fewlabel.models.scaling import PixelScale
from fewlabel.models.small_cnn import small_cnn
from fewlabel.models.wide_resnet import wide_resnet
from fewlabel.modes.base import Mode
from fewlabel.network import Network
from fewlabel.progress import Reporter
from fewlabel.views.images import ImageViews

NETWORKS: dict[str, Callable[[int, int], Network]] = {
    "small-cnn": small_cnn,
    "wrn-28-2": partial(wide_resnet, widths=(32, 64, 128), strides=(1, 2, 2)),
    "wrn-28-8": partial(wide_resnet, widths=(128, 256, 512), strides=(1, 2, 2)),
    "wrn-var-37-2": partial(wide_resnet, widths=(32, 64, 128, 256), strides=(2, 2, 2, 2)),
}
SMALLEST_SIDE, LARGEST_KEPT_SIDE, PHOTO_SIDE = 8, 96, 64
ACCELERATOR_DEFAULTS = {"model": "wrn-28-2", "labeled_batch": 64, "unlabeled_batch": 448, "weight_decay": 5e-4}


class ScratchSettings(Training, ImageAugmentation):
    labeled_batch: Annotated[BatchSize, Field(ge=2)] = 16
    unlabeled_batch: Annotated[BatchSize, Field(ge=2)] = 96
    weight_decay: NonNegativeFloat = 4e-3
    model: str = "small-cnn"
    image_size: Annotated[int, Field(ge=SMALLEST_SIDE, le=512)] | None = None
    pixel_mean: PerChannel | None = None
    pixel_std: PerChannel | None = None


class Scratch(Mode):
    name = "scratch"
    Settings = ScratchSettings
    # A young network is often wrong where it is unsure, and soon too sure for alignment alone to hold it.
    # VAT's published probe is lost in rounding.
    method_defaults: ClassVar = {"n_sigma": 4, "steering": 0.02, "probe": 1.0}
    models = NETWORKS
    survey_at, labeling_noise = 0.05, 0.9
    default_steps = 5000
    fewest_steps = 5
    labels_only_steps = 1000

    scale: PixelScale

    def __init__(self, settings: ScratchSettings, model: str, side: int, channels: int) -> None:
        self.settings, self.model, self.side, self.scale = settings, model, side, PixelScale(channels)

    @classmethod
    def start(cls, items: Items, settings: ScratchSettings) -> Self:
        if items.kind != "images":
            raise InputError(f"--train scratch needs images, but the data is {items.kind}. Use --train head.")
        if settings.device != "cpu":
            settings.prefer(ACCELERATOR_DEFAULTS)
        if settings.image_size is None:
            own = typical_side(list(items.content))
            settings.image_size = max(own, SMALLEST_SIDE) if own <= LARGEST_KEPT_SIDE else PHOTO_SIDE
        return cls(settings, settings.model, settings.image_size, channels=3)

    @classmethod
    def restore(cls, saved: Mapping[str, Any], folder: Path, hardware: Hardware) -> Self:
        return cls(ScratchSettings(device=str(hardware.device)), saved["model"], saved["image_size"], saved["channels"])

    @property
    def input_size(self) -> int:
        return len(self.scale.mean)

    def save(self, folder: Path) -> dict[str, Any]:
        return {"model": self.model, "image_size": self.side, "channels": self.input_size}

    def read(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        return read_pixels(items, self.side, reporter)

    def training_views(self, inputs: Tensor, labels: Tensor, rng: np.random.Generator) -> ImageViews:
        settings = self.settings
        if settings.pixel_mean and settings.pixel_std:
            self.scale.set(settings.pixel_mean, settings.pixel_std)
        elif settings.pixel_mean or settings.pixel_std:
            raise InputError("pixel_mean and pixel_std go together. Set both, or neither.")
        else:
            if all(bool((block == block[..., :1]).all()) for block in inputs.split(1024)):
                inputs = inputs[..., :1]
            self.scale = PixelScale(inputs.shape[-1]).fit(inputs)
        self.scale.to(settings.device)
        augmentation = settings.model_dump(include={*ImageAugmentation.model_fields})
        return ImageViews(inputs, self.scale, rng, device=torch.device(settings.device), **augmentation)

    def standard_network(self, num_classes: int, data: TrainingSet | None) -> Network:
        return NETWORKS[self.model](self.input_size, num_classes)
