"""`--train finetune`: the encoder learns too, on real weak and strong views."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from fewlabel.common.config import BatchSize, ImageAugmentation, Momentum, Pretrained
from fewlabel.common.errors import InputError
from fewlabel.data.items import Items
from fewlabel.data.selection import Selection
from fewlabel.device import Hardware
from fewlabel.models.head import CosineHead
from fewlabel.models.kinds import ADAPTERS, TunableAdapter, find_adapter
from fewlabel.models.network import Network
from fewlabel.models.scaling import FeatureScale
from fewlabel.models.tuning import Tuned
from fewlabel.predicting.pipelines import TunedEncoder
from fewlabel.training.batches import TrainingSet
from fewlabel.training.modes.base import Mode
from fewlabel.training.views import Subset, Views, apply, rows_of
from fewlabel.training.views.images import ImageViews
from fewlabel.training.views.tokens import TokenViews

LEARNING_RATES: dict[Tuned, float] = {"adapters": 5e-4, "norms": 1e-3, "all": 1e-5}
SAMPLE = 400
"""So many labeled items, and as many of the pool, place a new classifier."""


class FinetuneSettings(Pretrained, ImageAugmentation):
    labeled_batch: BatchSize = 8
    unlabeled_batch: BatchSize = 32
    learning_rate: PositiveFloat = LEARNING_RATES["adapters"]
    tune: Tuned = "adapters"
    token_dropout: Momentum = 0.3


class Finetune(Mode):
    name = "finetune"
    Settings = FinetuneSettings
    accelerator_defaults: ClassVar = {"tune": "all", "labeled_batch": 32, "unlabeled_batch": 128}
    method_defaults: ClassVar = {"probe": 1.0, "warmup_steps": 0}
    fixed_shapes = False  # A pretrained model's code may look at its input's values.
    default_steps, labels_only_steps = 500, 100

    pipeline: TunedEncoder

    def __init__(self, items: Items, settings: FinetuneSettings) -> None:
        if not issubclass(ADAPTERS.get(items.kind, object), TunableAdapter):
            raise InputError(f"--train finetune needs images or texts, but the data is {items.kind}. Use --train head.")
        if settings.model:
            raise InputError("--model has no effect with --train finetune. Name the network with --encoder.")
        adapter = find_adapter(items, settings)
        adapter.side = settings.image_size or adapter.tuning_side(items)
        self.hardware = Hardware.choose(settings.device, settings.precision)
        self.pipeline = TunedEncoder(adapter, settings.tune, self.hardware, settings.seed)

    def defaults(
        self, settings: FinetuneSettings, selection: Selection, preferred: Mapping[str, Any]
    ) -> dict[str, Any]:
        return {"learning_rate": LEARNING_RATES[settings.tune]}

    def views(self, inputs: Tensor, rows: np.ndarray, settings: FinetuneSettings, rng: np.random.Generator) -> Views:
        scale, device = self.pipeline.scale.to(self.hardware.device), self.hardware.device
        if self.pipeline.adapter.kind == "images":
            return ImageViews(inputs, scale, rng, device=device, **settings.augmentation)
        return Subset(TokenViews(rows_of(inputs, rows).to(device), scale, rng, dropout=settings.token_dropout), rows)

    def network(self, data: TrainingSet, settings: FinetuneSettings) -> Network:
        width = self.pipeline.input_size
        network = self.pipeline.under(scale := FeatureScale(width), head := CosineHead(width + 1, data.num_classes))
        count = max(SAMPLE // data.num_classes, 4)
        known = torch.cat([(data.labels == label).nonzero()[:count, 0] for label in range(data.num_classes)])
        rows = torch.cat([data.labeled[known], data.pool[:: len(data.pool) // SAMPLE + 1]])
        encoder = self.hardware.place(network.get_submodule("body.0"))
        vectors, labels = apply(encoder, data.views, "plain", rows, self.hardware).cpu(), data.labels[known].cpu()
        scale.fit(vectors, nn.functional.pad(labels, (0, len(rows) - len(known)), value=-1))
        head.start_at_class_means(scale(vectors[: len(known)]), labels)
        return network
