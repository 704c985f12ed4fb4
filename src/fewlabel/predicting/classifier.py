"""A trained model: predicting, saving and loading."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from fewlabel.common.errors import InputError, first_line, listing
from fewlabel.common.own_code import find_own
from fewlabel.common.progress import Reporter
from fewlabel.common.run_folder import CAPTION_ENCODER, ENCODER, MODEL, MODEL_JSON, complete
from fewlabel.common.sheets import write_json
from fewlabel.data.items import Items, Layout
from fewlabel.data.sources import Data, PathLike, read
from fewlabel.device import Hardware
from fewlabel.models.inference import in_chunks
from fewlabel.models.mixer import CAPTION, COLUMNS
from fewlabel.models.network import Builder, Network
from fewlabel.models.verdict import Verdict
from fewlabel.predicting.pipelines import PIPELINES, Pipeline
from fewlabel.predicting.predictions import Predictions, scorable, score

FORMAT_VERSION = 3
WEIGHTS = "weights.safetensors"
BLOCK_VALUES = 2**21


@dataclass(repr=False, eq=False)
class Classifier:
    classes: list[str]
    pipeline: Pipeline
    network: Network
    hardware: Hardware
    layout: Layout
    trained_on: np.ndarray
    """The `fingerprints` of the training items, the labeled ones first, so that they can be kept out of any score."""
    labeled: int
    own_network: str | None
    """Where the network's code came from, if it is the user's own."""
    verdict: Verdict | None = None
    """Without one, probabilities are the network's own, and no item is foreign."""

    def __repr__(self) -> str:
        return f"<fewlabel {self.pipeline.name} model of {len(self.classes)} classes>"

    def predict(self, data: Data) -> list[str]:
        """The class of each item, in order. An unreadable item is an error; `classify` lists it instead."""
        return _complete(self.classify(data, probabilities=False)).labels

    def predict_proba(self, data: Data) -> np.ndarray:
        """One row per item and one column for each of `classes`."""
        return _complete(self.classify(data)).probabilities

    def classify(self, data: Data, reporter: Reporter | None = None, *, probabilities: bool = True) -> Predictions:
        """Predictions for the readable items. The others are in the result's `items.skipped`."""
        items, inputs = self._read(read(data, self.layout, labeled=False), reporter or Reporter())
        return self.predictions(items, self.features(inputs), probabilities=probabilities)

    def evaluate(
        self, data: Data, reporter: Reporter | None = None, *, labels: PathLike | Sequence[PathLike] = ()
    ) -> dict[str, Any]:
        """Score the labeled items of `data`. Classes are matched by name."""
        items = scorable(read(data, self.layout, label_files=labels, classes=self.classes), self.classes)
        return self.score(*self._read(items, reporter or Reporter()))

    def _read(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        if items.beside and items.beside.lacking:
            reporter.note(f"Going on without {listing(items.beside.lacking)}, which the model learned from.")
        return self.pipeline.read(items, reporter)

    @property
    def has_trees(self) -> bool:
        return bool(self.verdict and self.verdict.revision and self.verdict.revision.forest)

    def forget_unused_columns(self) -> None:
        """So that later tables need not have them, and the saved model does not hold their categories."""
        sources = self.pipeline.mixer.sources if self.pipeline.mixer else []
        if not (self.has_trees or COLUMNS in sources):
            self.layout = self.layout.without_columns()
        if CAPTION not in sources:
            self.layout = replace(self.layout, captions=())

    def features(self, inputs: Tensor) -> Iterator[Tensor]:
        """For what `mode.read` returned, a block at a time."""
        for block in inputs.split(max(BLOCK_VALUES // max(inputs[:1].numel(), len(self.classes)), 256)):
            yield in_chunks(self.pipeline.halves(self.network)[0], self._scaled, block, self.hardware)

    def _scaled(self, rows: Tensor) -> Tensor:
        return self.pipeline.scale(rows.to(self.hardware.device))

    @torch.no_grad()
    def logits(self, features: Tensor) -> Tensor:
        return self.pipeline.halves(self.network)[1](features.to(self.hardware.device)).float()

    def predictions(self, items: Items, features: Iterable[Tensor], *, probabilities: bool = False) -> Predictions:
        items.readable()
        parts, start, columns = [], 0, items.columns if self.has_trees else None
        for block in features:
            logits, rows = self.logits(block), slice(start, start := start + len(block))
            cells = None if columns is None else torch.tensor(columns[rows], device=block.device)
            plain = logits.softmax(1), logits.new_zeros(len(block))
            probs, foreign = self.verdict(logits, block, cells) if self.verdict else plain
            leading, leaders = probs.topk(2)
            parts.append(
                [part.cpu().numpy() for part in (leaders, leading, foreign, probs if probabilities else leading[:, :0])]
            )
        return Predictions(items, self.classes, *map(np.concatenate, zip(*parts, strict=True)))

    def score(self, items: Items, inputs: Tensor) -> dict[str, Any]:
        return score(self.predictions(items, self.features(inputs)), self.trained_on, self.labeled)[0]

    def _layers(self) -> nn.Module:
        layers = {"scale": self.pipeline.scale, "network": self.network, "verdict": self.verdict}
        return nn.ModuleDict(
            {name: it for name, it in (layers | {"mixer": self.pipeline.mixer}).items() if it is not None}
        )

    def save(self, folder: Path) -> None:
        folder.mkdir()
        weights = {name: value.cpu().contiguous() for name, value in self._layers().state_dict().items()}
        weights["trained_on"] = torch.tensor(self.trained_on)
        (folder / WEIGHTS).write_bytes(save(weights))  # save_file would make it unreadable to other users.
        description = {
            "format_version": FORMAT_VERSION,
            "classes": self.classes,
            "train": self.pipeline.name,
            "input": self.pipeline.description(),
            "own_network": self.own_network,
            "precision": self.hardware.precision,
            "layout": asdict(self.layout),
            "labeled": self.labeled,
        }
        for name, adapter in ((ENCODER, self.pipeline.adapter), (CAPTION_ENCODER, self.pipeline.captioner)):
            if adapter:
                adapter.encoder.copy_to(folder / name)
        write_json(folder / MODEL_JSON, description)

    @classmethod
    def load(cls, folder: Path, device: str, own: Builder | None, precision: str) -> Self:
        try:
            saved = json.loads((folder / MODEL_JSON).read_bytes())
            if saved["format_version"] > FORMAT_VERSION:
                raise InputError(f"The model in {folder} was saved by a newer fewlabel. Upgrade fewlabel to use it.")
            if saved["own_network"] and not own:
                # Importing what the file names would let a model from a stranger run code.
                raise InputError(
                    f"The model in {folder} has its own network, {saved['own_network']}, and loading never runs "
                    "code unasked. Name that function with --model, or with model= in Python."
                )
            hardware = Hardware.choose(device, "float32" if saved["precision"] == "float32" else precision)
            if precision == "float32":
                saved["input"]["encoder_precision"] = precision
            pipeline = PIPELINES[saved["train"]].restore(saved["input"], folder, hardware)
            with torch.random.fork_rng(devices=[]):
                network = pipeline.network(len(saved["classes"]), own)
            weights = load_file(folder / WEIGHTS, backend="pread")  # Windows cannot replace a mapped file.
            training = Layout(**saved["layout"]), weights.pop("trained_on").numpy(), saved["labeled"]
            model = cls(saved["classes"], pipeline, network, hardware, *training, saved["own_network"])
            model.verdict = Verdict.like(weights) if "verdict.temperature" in weights else None
            model._layers().load_state_dict(weights)
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise InputError(f"The model in {folder} is damaged ({first_line(error)}). Copy or fit it again.") from None
        for name, layer in model._layers().eval().named_children():
            if name != "mixer":  # It works on the cache's rows, on the CPU.
                hardware.place(layer)
        return model


def load(
    run: PathLike, *, device: str = "auto", model: str | Builder | None = None, precision: str = "auto"
) -> Classifier:
    """The model of a run, from the run's folder or its `model` folder. It needs no network and no cache.

    `model` is the function that built the network, if it was the user's own. With `precision="float32"`, nothing
    runs in bfloat16.
    """
    complete(folder := Path(run).expanduser())
    for candidate in (folder / MODEL, folder):
        if (candidate / MODEL_JSON).is_file():
            return Classifier.load(candidate, device, find_own(model) if isinstance(model, str) else model, precision)
    raise InputError(f"{run} holds no model. Give the folder that fit wrote with --out.")


def probabilities(network: nn.Module, pipeline: Pipeline, inputs: Tensor, hardware: Hardware) -> Tensor:
    return in_chunks(network, lambda rows: pipeline.scale(rows.to(hardware.device)), inputs, hardware).softmax(1)


def _complete(predictions: Predictions) -> Predictions:
    if skipped := predictions.items.skipped:
        name, reason = next(iter(skipped.items()))
        raise InputError(f"Cannot read the item {name!r}: {reason}. Remove it, or use classify() to skip it.")
    return predictions
