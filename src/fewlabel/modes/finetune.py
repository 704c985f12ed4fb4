"""`--train finetune`: the encoder learns too, on real weak and strong views."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from fewlabel.config import BatchSize, ImageAugmentation, Momentum
from fewlabel.data.items import Items
from fewlabel.device import Hardware
from fewlabel.engine.batches import TrainingSet
from fewlabel.engine.inference import apply
from fewlabel.errors import InputError
from fewlabel.kinds import ADAPTERS, TunableAdapter
from fewlabel.models.head import CosineHead
from fewlabel.models.scaling import FeatureScale
from fewlabel.models.tuning import Tuned, tunable
from fewlabel.modes.base import Mode
from fewlabel.modes.pretrained import PretrainedSettings, find_adapter, restore_adapter, save_adapter
from fewlabel.network import Network
from fewlabel.progress import Reporter
from fewlabel.views import Views

LEARNING_RATES: dict[Tuned, float] = {"adapters": 5e-4, "norms": 1e-3, "all": 1e-5}
ACCELERATOR_DEFAULTS = {"tune": "all", "labeled_batch": 32, "unlabeled_batch": 128}
SAMPLE = 400
"""So many labeled items, and as many of the pool, place a new classifier."""


class FinetuneSettings(PretrainedSettings, ImageAugmentation):
    labeled_batch: BatchSize = 8
    unlabeled_batch: BatchSize = 32
    learning_rate: PositiveFloat = LEARNING_RATES["adapters"]
    tune: Tuned = "adapters"
    token_dropout: Momentum = 0.3


class Finetune(Mode):
    name = "finetune"
    Settings = FinetuneSettings
    method_defaults: ClassVar = {"probe": 1.0, "warmup_steps": 0}
    fixed_shapes = False  # A pretrained model's code may look at its input's values.
    default_steps = 500
    fewest_steps = 5
    labels_only_steps = 100

    def __init__(self, settings: FinetuneSettings, adapter: TunableAdapter) -> None:
        self.settings, self.adapter = settings, adapter
        self.hardware = Hardware.choose(settings.device, settings.precision)
        self.scale, encoder = adapter.layers()
        with torch.no_grad():
            self.width = encoder(self.scale(adapter.blank())).shape[1]
        with self.hardware.seeded(settings.seed):
            self.encoder = tunable(encoder, settings.tune, self.hardware.dtype)
        self.start_from: Network | None = None
        """What new networks are copies of, once the head has been trained."""

    @classmethod
    def start(cls, items: Items, settings: FinetuneSettings) -> Self:
        if not issubclass(ADAPTERS.get(items.kind, object), TunableAdapter):
            raise InputError(f"--train finetune needs images or texts, but the data is {items.kind}. Use --train head.")
        if settings.model:
            raise InputError("--model has no effect with --train finetune. Name the network with --encoder.")
        if settings.device != "cpu":
            settings.prefer(ACCELERATOR_DEFAULTS)
        settings.prefer({"learning_rate": LEARNING_RATES[settings.tune]})
        chosen_side = settings.image_size
        adapter = find_adapter(items.kind, settings)
        assert isinstance(adapter, TunableAdapter)
        adapter.side = settings.image_size = chosen_side or adapter.tuning_side(items)
        return cls(settings, adapter)

    @classmethod
    def restore(cls, saved: Mapping[str, Any], folder: Path, hardware: Hardware) -> Self:
        settings = FinetuneSettings(device=str(hardware.device), precision=hardware.precision, tune=saved["tune"])
        adapter = restore_adapter(saved, settings, folder)
        assert isinstance(adapter, TunableAdapter)
        return cls(settings, adapter)

    def save(self, folder: Path) -> dict[str, Any]:
        return save_adapter(self.adapter, self.settings, folder) | {"tune": self.settings.tune}

    def read(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        return self.adapter.inputs(items, reporter)

    def training_views(self, inputs: Tensor, labels: Tensor, rng: np.random.Generator) -> Views:
        return self.adapter.views(inputs, self.scale.to(self.hardware.device), rng, self.settings)

    @property
    def input_size(self) -> int:
        return self.width

    def under(self, scale: FeatureScale, head: nn.Module) -> Network:
        """A copy of the encoder, under a classifier of its vectors."""
        return Network(nn.Sequential(copy.deepcopy(self.encoder), scale), head)

    def standard_network(self, num_classes: int, data: TrainingSet | None) -> Network:
        if self.start_from:
            return copy.deepcopy(self.start_from)
        scale, head = FeatureScale(self.width), CosineHead(self.width + 1, num_classes)
        network = self.under(scale, head)
        if data:
            known = data.some_of_each_class(max(SAMPLE // num_classes, 4))
            rows = torch.cat([data.labeled[known], data.pool[:: len(data.pool) // SAMPLE + 1]])
            encoder = self.hardware.place(network.get_submodule("body.0"))
            vectors, labels = apply(encoder, data.views, "plain", rows, self.hardware).cpu(), data.labels[known].cpu()
            scale.fit(vectors, nn.functional.pad(labels, (0, len(rows) - len(known)), value=-1))
            head.start_at_class_means(scale(vectors[: len(known)]), labels)
        return network
