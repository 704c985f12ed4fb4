"""`--train head`: a classifier on an encoder's frozen embeddings, or on the user's own features."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor, nn

from fewlabel.config import BatchSize, Momentum, Precision, Training
from fewlabel.data.items import Items
from fewlabel.device import Hardware
from fewlabel.engine.batches import TrainingSet
from fewlabel.engine.class_mix import MixEstimator
from fewlabel.errors import InputError
from fewlabel.models.encoders import DEFAULT_ENCODER, Encoder
from fewlabel.models.head import CosineHead
from fewlabel.models.scaling import FeatureScale
from fewlabel.modes.base import Mode
from fewlabel.modes.embedding import Embedder
from fewlabel.network import Network
from fewlabel.progress import Reporter
from fewlabel.views.vectors import VectorViews


class HeadSettings(Training):
    unlabeled_batch: BatchSize = 256
    optimizer: Literal["sgd", "adamw"] = "adamw"
    learning_rate: PositiveFloat = 0.01
    weight_decay: NonNegativeFloat = 0.0
    precision: Precision = "float32"
    encoder: str | None = None
    encoder_precision: Precision = "auto"
    image_size: Annotated[int, Field(ge=8, le=2048)] | None = None
    neighbor_hops: NonNegativeInt = 3
    feature_dropout: Momentum = 0.3


def _sized_defaults(labels: Tensor, width: int) -> dict[str, float]:
    """The defaults, made gentler for small data."""
    full = HeadSettings()
    classes, labeled = int(labels.max()) + 1, int((labels >= 0).sum())
    # A head that moves freely fits the accidents of a small pool. A label is worth ten unlabeled items.
    evidence = min((len(labels) + 9 * labeled) / classes / 250, 1)
    return {
        "learning_rate": full.learning_rate * evidence**3,
        # A long walk soon leaves a small class.
        "neighbor_hops": min(1 + len(labels) // classes // 60, full.neighbor_hops),
        # Among few features, each one matters.
        "feature_dropout": full.feature_dropout * min(width / 128, 1),
    }


class Head(Mode):
    name = "head"
    Settings = HeadSettings
    # VAT's published radius is about a tenth of an image's length, and these vectors have length 1.
    method_defaults: ClassVar = {"joint_pass": True, "radius": 0.1, "probe": 1e-3}
    estimate_mix = MixEstimator(at=0, labeling_noise=0.1)
    default_steps = 1200
    fewest_steps = 100
    labels_only_steps = 600

    scale: FeatureScale

    def __init__(self, settings: HeadSettings, width: int, columns: list[str] | None, encoder: Encoder | None) -> None:
        self.settings, self.columns, self.scale = settings, columns, FeatureScale(width)
        self.embedder = None
        if encoder:
            hardware = Hardware.choose(settings.device, settings.encoder_precision)
            settings.encoder_precision = hardware.precision
            settings.image_size = settings.image_size or encoder.default_side
            self.embedder = Embedder(encoder, settings.image_size, hardware)

    @property
    def width(self) -> int:
        return len(self.scale.center)

    @classmethod
    def start(cls, items: Items, settings: HeadSettings) -> Self:
        if isinstance(items.content, np.ndarray):
            if settings.encoder:
                raise InputError("The data is numeric features, which need no encoder. Leave out --encoder.")
            return cls(settings, items.content.shape[1], items.columns, None)
        settings.encoder = settings.encoder or DEFAULT_ENCODER
        return cls(settings, 0, None, Encoder.find(settings.encoder))

    @classmethod
    def restore(cls, saved: Mapping[str, Any], folder: Path, device: str) -> Self:
        settings = HeadSettings(device=device, encoder=saved["encoder"], image_size=saved["image_size"])
        if saved["encoder_precision"] == "float32":
            settings.encoder_precision = "float32"
        encoder = Encoder.at(folder / "encoder") if saved["encoder"] else None
        return cls(settings, saved["width"], saved["columns"], encoder)

    def save(self, folder: Path) -> dict[str, Any]:
        if self.embedder:
            self.embedder.encoder.copy_to(folder / "encoder")
        settings = self.settings.model_dump(include={"encoder", "image_size", "encoder_precision"})
        return settings | {"width": self.width, "columns": self.columns}

    def read(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        if self.embedder:
            return self.embedder(items, reporter)
        features = np.require(items.features(self.columns, self.width), requirements="W")
        return items, torch.from_numpy(features)

    def training_views(self, inputs: Tensor, labels: Tensor, rng: np.random.Generator) -> VectorViews:
        settings = self.settings
        self.scale = FeatureScale(inputs.shape[1]).fit(inputs, labels).to(settings.device)
        for key, value in _sized_defaults(labels, self.width).items():
            # A user's own network starts at random, not at the class means, and needs the full rate.
            if key not in settings.model_fields_set and not (key == "learning_rate" and settings.model):
                setattr(settings, key, value)
        vectors = self.scale(inputs.to(settings.device))
        return VectorViews(vectors, rng, hops=settings.neighbor_hops, dropout=settings.feature_dropout)

    @property
    def input_size(self) -> int:
        return self.width + 1

    def standard_network(self, num_classes: int, data: TrainingSet | None) -> Network:
        head = CosineHead(self.input_size, num_classes)
        if data:
            head.start_at_class_means(data.views("plain", data.labeled), data.labels)
        return Network(nn.Identity(), head)
