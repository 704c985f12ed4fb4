"""A trained model: predicting, saving and loading."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from fewlabel.data.items import Items, Layout
from fewlabel.data.sources import Data, PathLike, read
from fewlabel.device import Hardware
from fewlabel.engine.inference import in_chunks
from fewlabel.errors import InputError, first_line
from fewlabel.modes import MODES, Mode
from fewlabel.network import Builder, Network
from fewlabel.predictions import Predictions, require_readable, scorable, score
from fewlabel.progress import Reporter
from fewlabel.run_folder import MODEL_JSON
from fewlabel.sheets import write_json
from fewlabel.survey.foreign import Foreignness

FORMAT_VERSION = 3
WEIGHTS = "weights.safetensors"
BLOCK_VALUES = 2**21


class Verdict(nn.Module):
    """From logits and features to calibrated probabilities and the score for none of the classes."""

    temperature: Tensor

    def __init__(self, width: int, num_classes: int) -> None:
        super().__init__()
        self.register_buffer("temperature", torch.ones(()))
        self.foreignness = Foreignness(width, num_classes)

    def forward(self, logits: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        return (logits / self.temperature).softmax(1), self.foreignness(features)


@dataclass(repr=False, eq=False)
class Classifier:
    classes: list[str]
    mode: Mode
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
        return f"<fewlabel {self.mode.name} model of {len(self.classes)} classes>"

    def predict(self, data: Data) -> list[str]:
        """The class of each item, in order. An unreadable item is an error; `classify` lists it instead."""
        return _complete(self.classify(data, probabilities=False)).labels

    def predict_proba(self, data: Data) -> np.ndarray:
        """One row per item and one column for each of `classes`."""
        return _complete(self.classify(data)).probabilities

    def classify(self, data: Data, reporter: Reporter | None = None, *, probabilities: bool = True) -> Predictions:
        """Predictions for the readable items. The others are in the result's `items.skipped`."""
        items, inputs = self.mode.read(read(data, self.layout, labeled=False), reporter or Reporter())
        return self.predictions(items, self.features(inputs), probabilities=probabilities)

    def evaluate(
        self, data: Data, reporter: Reporter | None = None, *, labels: PathLike | Sequence[PathLike] = ()
    ) -> dict[str, Any]:
        """Score the labeled items of `data`. Classes are matched by name."""
        items = scorable(read(data, self.layout, label_files=labels, classes=self.classes), self.classes)
        return self.score(*self.mode.read(items, reporter or Reporter()))

    def halves(self) -> tuple[nn.Module, nn.Module]:
        """The network, split where its features are. Fixed features are its input."""
        return (
            (nn.Identity(), self.network) if self.mode.fixed_features else (self.network.body, self.network.classifier)
        )

    def features(self, inputs: Tensor) -> Iterator[Tensor]:
        """For what `mode.read` returned, a block at a time."""
        for block in inputs.split(self.block_rows(inputs)):
            yield in_chunks(self.halves()[0], self._scaled, block, self.hardware)

    def block_rows(self, inputs: Tensor) -> int:
        return max(BLOCK_VALUES // max(inputs[:1].numel(), len(self.classes)), 256)

    def _scaled(self, rows: Tensor) -> Tensor:
        return self.mode.scale(rows.to(self.hardware.device))

    @torch.no_grad()
    def logits(self, features: Tensor) -> Tensor:
        return self.halves()[1](features.to(self.hardware.device)).float()

    def predictions(self, items: Items, features: Iterable[Tensor], *, probabilities: bool = False) -> Predictions:
        require_readable(items)
        parts = []
        for block in features:
            logits = self.logits(block)
            probs, foreign = self.verdict(logits, block) if self.verdict else (logits.softmax(1), logits[:, 0] * 0)
            leading, leaders = probs.topk(2)
            parts.append(
                [part.cpu().numpy() for part in (leaders, leading, foreign, probs if probabilities else leading[:, :0])]
            )
        return Predictions(items, self.classes, *map(np.concatenate, zip(*parts, strict=True)))

    def score(self, items: Items, inputs: Tensor) -> dict[str, Any]:
        return score(self.predictions(items, self.features(inputs)), self.trained_on, self.labeled)[0]

    def _layers(self) -> nn.Module:
        return nn.ModuleDict({"scale": self.mode.scale, "network": self.network, "verdict": self.verdict})  # type: ignore[dict-item]

    def save(self, folder: Path) -> None:
        folder.mkdir()
        weights = {name: value.cpu().contiguous() for name, value in self._layers().state_dict().items()}
        weights["trained_on"] = torch.tensor(self.trained_on)
        (folder / WEIGHTS).write_bytes(save(weights))  # save_file would make it unreadable to other users.
        description = {
            "format_version": FORMAT_VERSION,
            "classes": self.classes,
            "train": self.mode.name,
            "input": self.mode.save(folder),
            "own_network": self.own_network,
            "precision": self.hardware.precision,
            "layout": asdict(self.layout),
            "labeled": self.labeled,
        }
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
            mode = MODES[saved["train"]].restore(saved["input"], folder, hardware)
            with torch.random.fork_rng(devices=[]):
                network = mode.network(len(saved["classes"]), own)
            weights = load_file(folder / WEIGHTS, backend="pread")  # Windows cannot replace a mapped file.
            training = Layout(**saved["layout"]), weights.pop("trained_on").numpy(), saved["labeled"]
            model = cls(saved["classes"], mode, network, hardware, *training, saved["own_network"])
            if (cores := weights.get("verdict.foreignness.cores")) is not None:
                model.verdict = Verdict(cores.shape[1], len(model.classes))
            model._layers().load_state_dict(weights)
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
            raise InputError(f"The model in {folder} is damaged ({first_line(error)}). Copy or fit it again.") from None
        hardware.place(model._layers()).eval()
        return model


def probabilities(network: nn.Module, mode: Mode, inputs: Tensor, hardware: Hardware) -> Tensor:
    return in_chunks(network, lambda rows: mode.scale(rows.to(hardware.device)), inputs, hardware).softmax(1)


def _complete(predictions: Predictions) -> Predictions:
    for name, reason in predictions.items.skipped.items():
        raise InputError(f"Cannot read the item {name!r}: {reason}. Remove it, or use classify() to skip it.")
    return predictions
