"""A whole model, encoder included, as one ONNX file."""

import json
from pathlib import Path

import torch
from torch import Tensor, nn

from fewlabel import __version__
from fewlabel.common.errors import InputError
from fewlabel.common.storage import write_atomically
from fewlabel.data.sources import PathLike
from fewlabel.models.encoders.texts import PADDING, Tokens
from fewlabel.models.network import Builder
from fewlabel.models.onnx_graphs import to_onnx
from fewlabel.predicting.classifier import Classifier, load


class _Whole(nn.Module):
    def __init__(self, model: Classifier) -> None:
        super().__init__()
        pipeline, self.verdict = model.pipeline, model.verdict
        body, self.top = pipeline.halves(model.network)
        self.trunk = nn.Sequential(*pipeline.frozen_layers(), pipeline.scale, body)

    def forward(self, x: Tensor, attention_mask: Tensor | None = None) -> tuple[Tensor, ...]:
        features = self.trunk(x if attention_mask is None else torch.where(attention_mask > 0, x, PADDING))
        return self.verdict(self.top(features), features) if self.verdict else (self.top(features).softmax(1),)


def _inputs(model: Classifier) -> tuple[dict[str, Tensor], dict[str, str]]:
    """An example of each input, and what the metadata says about making them."""
    described, adapter = model.pipeline.description(), model.pipeline.adapter
    match model.layout.kind:
        case "images":
            side = described["image_size"]
            return {"images": torch.zeros(2, side, side, 3, dtype=torch.uint8)}, {"image_size": str(side)}
        case "texts":
            assert adapter
            example = {name: torch.ones(2, 5, dtype=torch.long) for name in ("input_ids", "attention_mask")}
            return example, {"tokenizer": Tokens(adapter.encoder).standalone()}
        case "features":
            layout = {key: getattr(model.layout, key) for key in ("inputs", "categories", "dates", "gaps")}
            return {"features": torch.zeros(2, described["width"])}, {"columns": json.dumps(layout)}
    raise InputError("A model of recordings cannot be exported. Use fewlabel predict, or fewlabel.load in Python.")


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
    free = {0: "items", 1: "tokens"} if beside else {0: "items"}
    graph = to_onnx(
        _Whole(classifier), inputs, ["probabilities", "none_of_these"][: 1 + bool(classifier.verdict)], free
    )
    for key, value in (metadata | {"classes": json.dumps(classifier.classes), "fewlabel": __version__}).items():
        graph.metadata_props.add(key=key, value=value)
    out.parent.mkdir(parents=True, exist_ok=True)
    for path, content in {out: graph.SerializeToString(), **beside}.items():
        write_atomically(path, content)
    return [out, *beside]
