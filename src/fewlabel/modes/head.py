"""`--train head`: a classifier on an encoder's frozen embeddings, or on the user's own features."""

import copy
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from fewlabel import distributed
from fewlabel.config import BatchSize, Momentum, Precision
from fewlabel.data.items import Items
from fewlabel.device import Hardware
from fewlabel.engine.batches import TrainingSet
from fewlabel.errors import InputError
from fewlabel.kinds import Adapter
from fewlabel.models.head import CosineHead
from fewlabel.models.scaling import FeatureScale
from fewlabel.modes.base import Mode
from fewlabel.modes.pretrained import PretrainedSettings, find_adapter, restore_adapter, save_adapter
from fewlabel.network import Network
from fewlabel.progress import Reporter
from fewlabel.survey.labeling import Survey
from fewlabel.views.vectors import VectorViews

MAX_PROTOTYPES = 128
"""Over all classes. With many classes, each gets fewer."""


class HeadSettings(PretrainedSettings):
    unlabeled_batch: BatchSize = 256
    learning_rate: PositiveFloat = 0.01
    precision: Precision = "float32"
    neighbor_hops: NonNegativeInt = 3
    feature_dropout: Momentum = 0.3
    prototypes: Annotated[int, Field(ge=1, le=64)] = 1
    max_pool: PositiveInt = 50_000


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
    # The survey has walked the graph already, and holds the head to its labels.
    guided_defaults: ClassVar = {"steps": 600, "neighbor_hops": 0}
    fixed_features = True
    default_steps = 1200
    fewest_steps = 100
    labels_only_steps = 600

    scale: FeatureScale

    def __init__(self, settings: HeadSettings, width: int, adapter: Adapter | None, side_is_given: bool = True) -> None:
        self.settings, self.adapter, self.scale = settings, adapter, FeatureScale(width)
        self._side_is_given = side_is_given

    @property
    def width(self) -> int:
        return len(self.scale.center)

    @classmethod
    def start(cls, items: Items, settings: HeadSettings) -> Self:
        if not isinstance(items.content, np.ndarray):
            side_is_given = settings.image_size is not None
            return cls(settings, 0, find_adapter(items.kind, settings), side_is_given)
        if settings.encoder:
            raise InputError("The data is features, which need no encoder. Leave out --encoder.")
        return cls(settings, items.content.shape[1], None)

    @classmethod
    def restore(cls, saved: Mapping[str, Any], folder: Path, hardware: Hardware) -> Self:
        settings = HeadSettings(device=str(hardware.device))
        return cls(settings, saved["width"], restore_adapter(saved, settings, folder) if "encoder" in saved else None)

    def save(self, folder: Path) -> dict[str, Any]:
        return {"width": self.width} | (save_adapter(self.adapter, self.settings, folder) if self.adapter else {})

    def fit_into(self, seconds: float, parts: Sequence[Items], reporter: Reporter) -> None:
        if not (adapter := self.adapter):
            return
        end = time.monotonic() + seconds
        while True:
            needed = adapter.seconds_to_embed(parts)
            share = distributed.from_first((end - time.monotonic()) / needed if needed else 1)
            if share >= 1 or self._side_is_given or not adapter.shrink(share):
                break
        if share < 0.9:
            reporter.note(f"--time cannot be kept: embedding alone will take about {needed:,.0f} s. Ctrl-C stops it.")
        if adapter.side != self.settings.image_size:
            self.settings.image_size = adapter.side
            reporter.note(f"To keep to --time, images are seen at {adapter.side} pixels, which costs accuracy.")

    def read(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        if self.adapter:
            return self.adapter.vectors(items, reporter)
        return items, torch.from_numpy(np.require(items.features(self.width), requirements="W"))

    def training_views(self, inputs: Tensor, labels: Tensor, rng: np.random.Generator) -> VectorViews:
        settings = self.settings
        self.scale = FeatureScale(inputs.shape[1]).fit(inputs, labels).to(settings.device)
        if settings.model:
            # A user's own network starts at random, not at the class means, and needs the full rate.
            settings.prefer({"learning_rate": settings.learning_rate})
        settings.prefer(_sized_defaults(labels, self.width))
        vectors = self.scale(inputs.to(settings.device))
        return VectorViews(vectors, rng, hops=settings.neighbor_hops, dropout=settings.feature_dropout)

    def follow(self, survey: Survey, given: Collection[str]) -> None:
        """Make the head able to take the shape of the survey's classes, as far as the survey is trusted."""
        prototypes = min(max(MAX_PROTOTYPES // len(survey.mix), 1), 4) if survey.trust > 0.5 else 1
        # Adam moves each coordinate alike, so a short vector needs a higher rate to move as far.
        rate = min(0.01 * (768 / self.width) ** 0.5, 0.1) if prototypes > 1 else 0.01
        for key, value in {"prototypes": prototypes, "learning_rate": rate}.items():
            if key not in given and not self.settings.model:
                setattr(self.settings, key, value)

    def unguided(self, labels: Tensor, given: Collection[str]) -> Self:
        """A copy without what `follow` chooses."""
        other, kept = copy.copy(self), self.settings.model_dump(exclude={"prototypes", "learning_rate"} - {*given})
        other.settings = HeadSettings.model_construct(**kept)
        other.settings.prefer(_sized_defaults(labels, self.width))
        return other

    @property
    def input_size(self) -> int:
        return self.width + 1

    def standard_network(self, num_classes: int, data: TrainingSet | None) -> Network:
        head = CosineHead(self.input_size, num_classes, self.settings.prototypes)
        if data:
            head.start_at_class_means(data.views("plain", data.labeled), data.labels)
        return Network(nn.Identity(), head)
