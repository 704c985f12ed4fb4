"""A whole model, encoder included, as one ONNX file."""

import json
from pathlib import Path

import numpy as np
import torch
from onnx.numpy_helper import from_array
from torch import Tensor, nn

from fewlabel import __version__
from fewlabel.common.errors import InputError
from fewlabel.common.storage import write_atomically
from fewlabel.data.sources import PathLike
from fewlabel.models.aspects import MEANING, Joined
from fewlabel.models.encoders.texts import PADDING, Tokens
from fewlabel.models.kinds import TunableAdapter
from fewlabel.models.kinds.texts import Texts
from fewlabel.models.mixer import COLUMNS, MAIN
from fewlabel.models.network import Builder
from fewlabel.models.onnx_graphs import to_onnx
from fewlabel.predicting.classifier import Classifier, load
from fewlabel.predicting.pipelines import Vectors


class _Whole(nn.Module):
    def __init__(self, model: Classifier, inputs: list[str]) -> None:
        super().__init__()
        pipeline, self.names = model.pipeline, inputs
        self.verdict, self.mixer, self.scale = model.verdict, pipeline.mixer, pipeline.scale
        self.body, self.top = pipeline.halves(model.network)
        frozen = pipeline.adapter if isinstance(pipeline, Vectors) else None
        self.aspects = frozen.aspect_layers() if isinstance(frozen, TunableAdapter) else None

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        x, named = inputs[0], dict(zip(self.names, inputs, strict=True))
        if "attention_mask" in named:
            x = torch.where(named["attention_mask"] > 0, x, PADDING)
        if (columns := named.get("features")) is not None:
            columns = columns.expand(x.shape[0], -1)
        if self.aspects and self.mixer:
            sources = {MAIN: Joined(self.aspects)(x), COLUMNS: columns}
            x = torch.cat([self.mixer(source, sources[source]) for source in self.mixer.sources], dim=1)
        elif self.aspects:
            x = self.aspects(x)[MEANING]
        logits = self.top(features := self.body(self.scale(x)))
        return self.verdict(logits, features, columns) if self.verdict else (logits.softmax(1),)


def _inputs(model: Classifier) -> tuple[dict[str, Tensor], dict[str, str]]:
    """An example of each input, and what the metadata says about making them."""
    described, adapter, layout = model.pipeline.description(), model.pipeline.adapter, model.layout
    if layout.kind == "audio" or model.pipeline.captioner:
        what = "recordings" if layout.kind == "audio" else "both files and texts"
        raise InputError(f"A model of {what} cannot be exported. Use fewlabel predict, or fewlabel.load in Python.")
    inputs, metadata = dict[str, Tensor](), dict[str, str]()
    if isinstance(adapter, Texts):
        tokens = adapter.tokens if isinstance(model.pipeline, Vectors) else Tokens(adapter.encoder)
        length = 3 * tokens.recipe.limit if tokens.limit > tokens.recipe.limit else 5
        inputs = {name: torch.ones(2, length, dtype=torch.long) for name in ("input_ids", "attention_mask")}
        metadata = {"tokenizer": tokens.standalone()}
    elif layout.kind == "images":
        side = described["image_size"]
        inputs, metadata = {"images": torch.zeros(2, side, side, 3, dtype=torch.uint8)}, {"image_size": str(side)}
    if not inputs or layout.beside:
        columns = {key: getattr(layout, key) for key in ("categories", "dates", "gaps")}
        metadata["columns"] = json.dumps({"inputs": layout.beside if inputs else layout.inputs} | columns)
        inputs["features"] = torch.zeros(2, layout.beside_width if inputs else described["width"])
    return inputs, metadata


def export(run: PathLike, out: PathLike, *, model: str | Builder | None = None, overwrite: bool = False) -> list[Path]:
    """Write the model of `run` to `out`, and for texts its tokenizer beside it. Returns the files."""
    out = Path(out).expanduser()
    if out.suffix.lower() not in (".onnx", ""):
        raise InputError(f"export writes ONNX, not {out.suffix}. End --out with .onnx.")
    classifier = load(run, device="cpu", model=model, precision="float32")
    inputs, metadata = _inputs(classifier)
    beside = {out.with_suffix(".tokenizer.json"): metadata["tokenizer"].encode()} if "tokenizer" in metadata else {}
    for path in (out, *beside):
        if path.is_dir() or (path.exists() and not overwrite):
            raise InputError(f"{path} exists. Choose another --out, or pass --overwrite to replace a file.")
    free = {
        name: {0: "items", 1: "tokens"} if name in ("input_ids", "attention_mask") else {0: "items"} for name in inputs
    }
    outputs = ["probabilities", "none_of_these"] if classifier.verdict else ["probabilities"]
    graph = to_onnx(_Whole(classifier, list(inputs)), inputs, outputs, (tuple(free.values()),))
    if "features" in inputs and len(inputs) > 1:  # An input with a value of its own may be left out.
        graph.graph.initializer.append(from_array(np.full((1, inputs["features"].shape[1]), np.nan, "f4"), "features"))
        graph.graph.input[-1].type.tensor_type.shape.dim[0].dim_param = "items or 1"
    for key, value in (metadata | {"classes": json.dumps(classifier.classes), "fewlabel": __version__}).items():
        graph.metadata_props.add(key=key, value=value)
    out.parent.mkdir(parents=True, exist_ok=True)
    for path, content in {out: graph.SerializeToString(), **beside}.items():
        write_atomically(path, content)
    return [out, *beside]
