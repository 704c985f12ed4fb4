"""A trained model: predicting, scoring, saving and loading."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import compress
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
from fewlabel.progress import Reporter
from fewlabel.run_folder import MODEL_JSON
from fewlabel.sheets import write_json
from fewlabel.survey.foreign import Foreignness

FORMAT_VERSION = 2
WEIGHTS = "weights.safetensors"
BLOCK_VALUES = 2**23


@dataclass(frozen=True)
class Predictions:
    """One row for each item that could be read, in input order."""

    items: Items
    classes: list[str]
    leaders: np.ndarray
    """The likeliest class and the runner-up, as positions in `classes`."""
    leading: np.ndarray
    """Their probabilities."""
    none_of_these: np.ndarray
    probabilities: np.ndarray
    """A column for each class, unless they were not asked for."""

    @property
    def labels(self) -> list[str]:
        return [self.classes[index] for index in self.leaders[:, 0].tolist()]

    def columns(self) -> dict[str, list[Any]]:
        confidence, foreign = (
            values.astype(float).round(4).tolist() for values in (self.leading[:, 0], self.none_of_these)
        )
        return {"id": self.items.ids, "label": self.labels, "confidence": confidence, "none_of_these": foreign}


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
        return self.score_predictions(self.predictions(items, self.features(inputs)))[0]

    def score_predictions(self, predictions: Predictions) -> tuple[dict[str, Any], np.ndarray]:
        """Accuracy, and which items it counts: those that training never saw, else those of its pool, else all."""
        items = predictions.items
        marks = fingerprints(items)
        seen, labeled = np.isin(marks, self.trained_on), np.isin(marks, self.trained_on[: self.labeled])
        groups = {"held_out": ~seen, "pool": ~labeled, "labeled": labeled}
        scored_on = next(name for name, members in groups.items() if members.any())
        pairs = list(compress(zip(items.labels, predictions.labels, strict=True), groups[scored_on]))
        totals = Counter(truth for truth, _ in pairs)
        right = Counter(truth for truth, guess in pairs if truth == guess)
        per_class = {name: right[name] / totals[name] for name in items.classes if totals[name]}
        return {
            "accuracy": right.total() / totals.total(),
            "balanced_accuracy": sum(per_class.values()) / len(per_class),
            "per_class": per_class,
            "scored": totals.total(),
            "scored_on": scored_on,
            "labeled_in_training": int(labeled.sum()),
            "unlabeled_in_training": int((seen & ~labeled).sum()),
            "label_problems": [problem._asdict() for problem in items.label_problems],
            "unknown_classes": [name for name in items.classes if name not in self.classes],
            "skipped": items.skipped,
        }, groups[scored_on]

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
            weights = load_file(folder / WEIGHTS)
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


def fingerprints(items: Items) -> np.ndarray:
    """One number for each item, from its content."""
    return np.frombuffer(b"".join(digest[:8] for digest in items.hashed().digests), "<i8")


def require_readable(items: Items) -> None:
    if not items:
        name, reason = next(iter(items.skipped.items()))
        raise InputError(
            f"None of the {len(items.skipped):,} items could be read ({name!r}: {reason}). Check the data."
        )


def scorable(items: Items, classes: list[str]) -> Items:
    """The labeled items of a test set."""
    require_readable(items)
    if not items.classes:
        raise InputError("The test data has no labels. Put its files in class folders, or give it a label column.")
    if not set(items.classes) & set(classes):
        raise InputError(
            f"The test data's classes ({', '.join(items.classes[:3])}, ...) are not the model's "
            f"({', '.join(classes[:3])}, ...). Name them the same."
        )
    return items.take(items.labeled_rows())
