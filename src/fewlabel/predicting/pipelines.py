"""For each `--train` mode, how items become tensors and which network takes them."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel.common.progress import Reporter
from fewlabel.common.run_folder import CAPTION_ENCODER, ENCODER
from fewlabel.data.items import Items
from fewlabel.device import Hardware
from fewlabel.models.head import CosineHead
from fewlabel.models.kinds import Adapter, TunableAdapter, restore_adapter
from fewlabel.models.kinds.images import read_pixels
from fewlabel.models.mixer import CAPTION, COLUMNS, MAIN, Mixer
from fewlabel.models.network import Builder, Network, as_network
from fewlabel.models.scaling import FeatureScale, PixelScale
from fewlabel.models.small_cnn import small_cnn
from fewlabel.models.tuning import Tuned, tunable
from fewlabel.models.wide_resnet import wide_resnet

NETWORKS: dict[str, Callable[[int, int], Network]] = {
    "small-cnn": small_cnn,
    "wrn-28-2": partial(wide_resnet, widths=(32, 64, 128), strides=(1, 2, 2)),
    "wrn-28-8": partial(wide_resnet, widths=(128, 256, 512), strides=(1, 2, 2)),
    "wrn-var-37-2": partial(wide_resnet, widths=(32, 64, 128, 256), strides=(2, 2, 2, 2)),
}


class Pipeline(ABC):
    name: ClassVar[str]
    scale: nn.Module
    """Turns what `read` returns into the network's input. It is saved with the network."""
    adapter: Adapter | None = None
    captioner: Adapter | None = None
    """For the texts beside a table's files."""
    mixer: Mixer | None = None

    @classmethod
    @abstractmethod
    def restore(cls, saved: Mapping[str, Any], folder: Path, hardware: Hardware) -> Self:
        """Rebuild from `description` and the adapter's files. The caller loads the weights."""

    @abstractmethod
    def description(self) -> dict[str, Any]:
        """For model.json. A key that is also a setting has that setting's value."""

    @abstractmethod
    def read(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        """The readable items, and a tensor with one row for each."""

    @property
    @abstractmethod
    def input_size(self) -> int:
        """The number of channels or features that the network gets."""

    @abstractmethod
    def standard_network(self, num_classes: int) -> Network: ...

    def network(self, num_classes: int, own: Builder | None) -> Network:
        """An untrained one, from the user's `own` function if there is one."""
        return as_network(own(self.input_size, num_classes)) if own else self.standard_network(num_classes)

    def halves(self, network: Network) -> tuple[nn.Module, nn.Module]:
        """The network, split where its features are."""
        return network.body, network.classifier


class Vectors(Pipeline):
    """An encoder's frozen embeddings, or the user's own features."""

    name = "head"
    scale: FeatureScale

    def __init__(self, adapter: Adapter | None, width: int) -> None:
        self.adapter, self.scale = adapter, FeatureScale(width)

    @classmethod
    def restore(cls, saved: Mapping[str, Any], folder: Path, hardware: Hardware) -> Self:
        adapter = restore_adapter(saved, folder / ENCODER, hardware) if "encoder" in saved else None
        pipeline = cls(adapter, saved["width"])
        if saved.get("captioner"):
            pipeline.captioner = restore_adapter(saved["captioner"], folder / CAPTION_ENCODER, hardware)
        pipeline.mixer = Mixer.at(saved.get("mixer", ())) or None
        return pipeline

    def description(self) -> dict[str, Any]:
        described = {"width": len(self.scale.center)} | (self.adapter.description() if self.adapter else {})
        mixed = {
            "captioner": self.captioner and self.captioner.description(),
            "mixer": [it.place for it in self.mixer or ()],
        }
        return described | (mixed if self.mixer else {})

    def use(self, mixer: Mixer) -> None:
        self.mixer, self.captioner = mixer, self.captioner if CAPTION in mixer.sources else None

    def widths(self, items: Items) -> dict[str, dict[str, int]]:
        """Of each source's aspects."""
        adapters = {MAIN: self.adapter, CAPTION: self.captioner}
        widths = {source: adapter.aspects for source, adapter in adapters.items() if adapter}
        return widths if items.columns is None else widths | {COLUMNS: {COLUMNS: items.columns.shape[1]}}

    def read_sources(self, items: Items, reporter: Reporter) -> tuple[Items, dict[str, Tensor]]:
        """Each source's aspects, or once there is a mixer what it makes of them. An item may lack all but the first."""
        assert self.adapter
        mix = self.mixer or (lambda _, numbers: numbers)
        items, main = self.adapter.vectors(items, reporter, partial(mix, MAIN))
        sources = {MAIN: main}
        if self.captioner:
            lacking = mix(CAPTION, torch.full((1, sum(self.captioner.aspects.values())), torch.nan))
            sources[CAPTION] = lacking.repeat(len(items), 1)
            if captions := items.captions():
                captions, vectors = self.captioner.vectors(captions, reporter, partial(mix, CAPTION))
                sources[CAPTION][list(map(int, captions.ids))] = vectors
        if items.columns is not None and (not self.mixer or COLUMNS in self.mixer.sources):
            sources[COLUMNS] = mix(COLUMNS, torch.from_numpy(items.columns))
        return items, sources

    def read(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        if self.mixer:
            items, parts = self.read_sources(items, reporter)
            return items, torch.cat(list(parts.values()), dim=1) if items and len(parts) > 1 else parts[MAIN]
        if self.adapter:
            return self.adapter.vectors(items, reporter)
        return items, torch.from_numpy(np.require(items.features(len(self.scale.center)), requirements="W"))

    @property
    def input_size(self) -> int:
        return len(self.scale.center) + 1

    def standard_network(self, num_classes: int) -> Network:
        return Network(nn.Identity(), CosineHead(self.input_size, num_classes))

    def halves(self, network: Network) -> tuple[nn.Module, nn.Module]:
        return nn.Identity(), network


class TunedEncoder(Pipeline):
    """Pixels or tokens, for an encoder that is part of the network."""

    name = "finetune"
    adapter: TunableAdapter

    def __init__(self, adapter: Adapter, tune: Tuned, hardware: Hardware, seed: int = 0) -> None:
        assert isinstance(adapter, TunableAdapter)
        self.adapter, self.tune = adapter, tune
        self.scale, encoder = adapter.layers()
        with torch.no_grad():
            self._width = encoder(self.scale(adapter.blank())).shape[1]
        with hardware.seeded(seed):
            self._encoder = tunable(encoder, tune, hardware.dtype)

    @classmethod
    def restore(cls, saved: Mapping[str, Any], folder: Path, hardware: Hardware) -> Self:
        return cls(restore_adapter(saved, folder / ENCODER, hardware), saved["tune"], hardware)

    def description(self) -> dict[str, Any]:
        return self.adapter.description() | {"tune": self.tune}

    def read(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        return self.adapter.inputs(items, reporter)

    @property
    def input_size(self) -> int:
        return self._width

    def under(self, scale: nn.Module, head: nn.Module) -> Network:
        """A copy of the encoder, under a classifier of its vectors."""
        return Network(nn.Sequential(copy.deepcopy(self._encoder), scale), head)

    def standard_network(self, num_classes: int) -> Network:
        return self.under(FeatureScale(self._width), CosineHead(self._width + 1, num_classes))


class Pixels(Pipeline):
    name = "scratch"
    scale: PixelScale

    def __init__(self, model: str, side: int, channels: int = 3) -> None:
        self.model, self.side, self.scale = model, side, PixelScale(channels)

    @classmethod
    def restore(cls, saved: Mapping[str, Any], folder: Path, hardware: Hardware) -> Self:
        return cls(saved["model"], saved["image_size"], saved["channels"])

    def description(self) -> dict[str, Any]:
        return {"model": self.model, "image_size": self.side, "channels": self.input_size}

    def read(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        return read_pixels(items, self.side, reporter)

    @property
    def input_size(self) -> int:
        return len(self.scale.mean)

    def standard_network(self, num_classes: int) -> Network:
        return NETWORKS[self.model](self.input_size, num_classes)


PIPELINES: dict[str, type[Pipeline]] = {kind.name: kind for kind in (Vectors, TunedEncoder, Pixels)}
