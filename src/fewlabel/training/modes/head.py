"""`--train head`: a classifier on an encoder's frozen embeddings, or on the user's own features."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from fewlabel.common.config import BatchSize, Momentum, Precision, Pretrained
from fewlabel.common.errors import InputError
from fewlabel.data.items import Items
from fewlabel.data.selection import Selection
from fewlabel.models.head import CosineHead
from fewlabel.models.kinds import find_adapter
from fewlabel.models.network import Network
from fewlabel.models.scaling import FeatureScale
from fewlabel.predicting.pipelines import Vectors
from fewlabel.training.batches import TrainingSet
from fewlabel.training.modes.base import Mode
from fewlabel.training.views import Subset, Views, rows_of
from fewlabel.training.views.vectors import VectorViews


class HeadSettings(Pretrained):
    unlabeled_batch: BatchSize = 256
    learning_rate: PositiveFloat = 0.01
    precision: Precision = "float32"
    neighbor_hops: NonNegativeInt = 3
    feature_dropout: Momentum = 0.3
    prototypes: Annotated[int, Field(ge=1, le=64)] = 1
    max_pool: PositiveInt = 50_000


class Head(Mode):
    name = "head"
    Settings = HeadSettings
    # VAT's published radius is about a tenth of an image's length, and these vectors have length 1.
    method_defaults: ClassVar = {"joint_pass": True, "radius": 0.1, "probe": 1e-3}
    fixed_features = True
    default_steps, fewest_steps, labels_only_steps = 1200, 100, 600

    pipeline: Vectors

    def __init__(self, items: Items, settings: HeadSettings) -> None:
        if not isinstance(items.content, np.ndarray):
            self.pipeline = Vectors(find_adapter(items, settings), 0)
        elif settings.encoder:
            raise InputError("The data is features, which need no encoder. Leave out --encoder.")
        else:
            self.pipeline = Vectors(None, items.content.shape[1])

    def fit_scale(self, inputs: Tensor, selection: Selection, settings: HeadSettings) -> None:
        rows, numbers = selection.in_order()
        scale = FeatureScale(inputs.shape[1])
        if not self.pipeline.mixer:  # It has scaled each aspect, and their weights must stay.
            scale.fit(rows_of(inputs, rows), torch.from_numpy(numbers))
        self.pipeline.scale = scale.to(settings.device)

    def defaults(self, settings: HeadSettings, selection: Selection, preferred: Mapping[str, Any]) -> dict[str, Any]:
        """Gentler for small data."""
        items, classes = len(selection.rows), selection.num_classes
        # A head that moves freely fits the accidents of a small pool. A label is worth ten unlabeled items.
        evidence = min((items + 9 * len(selection.labeled)) / classes / 250, 1)
        sized = {
            "learning_rate": settings.learning_rate * evidence**3,
            # A long walk soon leaves a small class.
            "neighbor_hops": min(1 + items // classes // 60, settings.neighbor_hops),
            # Among few features, each one matters.
            "feature_dropout": settings.feature_dropout * min(len(self.pipeline.scale.center) / 128, 1),
        }
        # A user's own network starts at random, not at the class means, and needs the full rate.
        own = {"learning_rate": settings.learning_rate, "prototypes": 1} if settings.model else {}
        return {**sized, **preferred, **own}

    def views(self, inputs: Tensor, rows: np.ndarray, settings: HeadSettings, rng: np.random.Generator) -> Views:
        vectors = self.pipeline.scale(rows_of(inputs, rows).to(settings.device))
        return Subset(VectorViews(vectors, rng, hops=settings.neighbor_hops, dropout=settings.feature_dropout), rows)

    def network(self, data: TrainingSet, settings: HeadSettings) -> Network:
        head = CosineHead(self.pipeline.input_size, data.num_classes, settings.prototypes)
        head.start_at_class_means(data.views("plain", data.labeled), data.labels)
        return Network(nn.Identity(), head)
