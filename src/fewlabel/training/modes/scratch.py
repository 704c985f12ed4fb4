"""`--train scratch`: a new network on the images' pixels."""

from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from fewlabel.common.config import BatchSize, ImageAugmentation, PerChannel, Training
from fewlabel.common.errors import InputError
from fewlabel.data.images import typical_side
from fewlabel.data.items import Items
from fewlabel.data.selection import Selection
from fewlabel.models.scaling import PixelScale
from fewlabel.predicting.pipelines import NETWORKS, Pixels
from fewlabel.training.modes.base import Mode
from fewlabel.training.views.images import ImageViews

SMALLEST_SIDE, LARGEST_KEPT_SIDE, PHOTO_SIDE = 8, 96, 64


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
    accelerator_defaults: ClassVar = {
        "model": "wrn-28-2",
        "labeled_batch": 64,
        "unlabeled_batch": 448,
        "weight_decay": 5e-4,
    }
    # A young network is often wrong where it is unsure, and soon too sure for alignment alone to hold it.
    # VAT's published probe is lost in rounding.
    method_defaults: ClassVar = {"n_sigma": 4, "steering": 0.02, "probe": 1.0}
    models = NETWORKS
    survey_at, labeling_noise = 0.05, 0.9
    default_steps, labels_only_steps = 5000, 1000

    pipeline: Pixels

    def __init__(self, items: Items, settings: ScratchSettings) -> None:
        if items.kind != "images":
            raise InputError(f"--train scratch needs images, but the data is {items.kind}. Use --train head.")
        if bool(settings.pixel_mean) != bool(settings.pixel_std):
            raise InputError("pixel_mean and pixel_std go together. Set both, or neither.")
        if not (side := settings.image_size):
            own = typical_side(list(items.content))
            side = max(own, SMALLEST_SIDE) if own <= LARGEST_KEPT_SIDE else PHOTO_SIDE
        self.pipeline = Pixels(settings.model, side)

    def fit_scale(self, inputs: Tensor, selection: Selection, settings: ScratchSettings) -> None:
        if settings.pixel_mean and settings.pixel_std:
            scale = PixelScale(3).set(settings.pixel_mean, settings.pixel_std)
        else:
            channels = 1 if all(bool((block == block[..., :1]).all()) for block in inputs.split(1024)) else 3
            scale = PixelScale(channels).fit(inputs[..., :channels], selection.in_order()[0])
        self.pipeline.scale = scale.to(settings.device)

    def views(
        self, inputs: Tensor, rows: np.ndarray, settings: ScratchSettings, rng: np.random.Generator
    ) -> ImageViews:
        images, device = inputs[..., : self.pipeline.input_size], torch.device(settings.device)
        return ImageViews(images, self.pipeline.scale, rng, device=device, **settings.augmentation)
