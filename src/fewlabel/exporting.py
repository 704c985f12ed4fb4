"""A whole model, encoder included, as one ONNX file."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor, nn

from fewlabel import __version__
from fewlabel.api import load
from fewlabel.classifier import Classifier
from fewlabel.data.sources import PathLike
from fewlabel.errors import InputError, first_line, needs_extra
from fewlabel.kinds import TunableAdapter
from fewlabel.models.encoders.texts import PADDING, Tokens
from fewlabel.network import Builder
from fewlabel.storage import write_atomically

PRODUCER = "fewlabel"


class _Whole(nn.Module):
    def __init__(self, model: Classifier) -> None:
        super().__init__()
        body, self.top = model.halves()
        adapter = getattr(model.mode, "adapter", None)
        encoder = adapter.layers() if isinstance(adapter, TunableAdapter) and model.mode.fixed_features else ()
        self.trunk, self.verdict = nn.Sequential(*encoder, model.mode.scale, body), model.verdict

    def forward(self, x: Tensor, attention_mask: Tensor | None = None) -> tuple[Tensor, ...]:
        features = self.trunk(x if attention_mask is None else torch.where(attention_mask > 0, x, PADDING))
        return self.verdict(self.top(features), features) if self.verdict else (self.top(features).softmax(1),)


def _inputs(model: Classifier) -> tuple[dict[str, Tensor], dict[str, str]]:
    """An example of each input, and what the metadata says about making them."""
    mode, adapter = model.mode, getattr(model.mode, "adapter", None)
    match model.layout.kind:
        case "images":
            side = (adapter or mode).side  # type: ignore[union-attr]
            return {"images": torch.zeros(2, side, side, 3, dtype=torch.uint8)}, {"image_size": str(side)}
        case "texts":
            assert adapter
            tokenizer = Tokens(adapter.encoder).tokenizer
            tokenizer.enable_padding()
            example = {name: torch.ones(2, 5, dtype=torch.long) for name in ("input_ids", "attention_mask")}
            return example, {"tokenizer": tokenizer.to_str()}
        case "features":
            layout = {
                key: value
                for key, value in asdict(model.layout).items()
                if key in ("inputs", "categories", "dates", "gaps")
            }
            return {"features": torch.zeros(2, mode.input_size - 1)}, {"columns": json.dumps(layout)}
    raise InputError("A model of recordings cannot be exported. Use fewlabel predict, or fewlabel.load in Python.")


@contextmanager
def _hushed() -> Iterator[None]:
    """The exporter logs and warns about its own workings."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def export(run: PathLike, out: PathLike, *, model: str | Builder | None = None, overwrite: bool = False) -> list[Path]:
    """Write the model of `run` to `out`, and for texts its tokenizer beside it. Returns the files."""
    with needs_extra("export", "Exporting"):
        import onnxscript  # noqa: F401

    out = Path(out).expanduser()
    classifier = load(run, device="cpu", model=model, precision="float32")
    inputs, metadata = _inputs(classifier)
    beside = {out.with_suffix(".tokenizer.json"): metadata["tokenizer"].encode()} if "tokenizer" in metadata else {}
    for path in (out, *beside):
        if path.is_dir() or (path.exists() and not overwrite):
            raise InputError(f"{path} exists. Choose another --out, or pass --overwrite to replace a file.")
    free = {0: "items", 1: "tokens"} if beside else {0: "items"}
    try:
        with _hushed(), torch.no_grad():
            program = torch.onnx.export(
                _Whole(classifier).to(memory_format=torch.contiguous_format).eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=["probabilities", "none_of_these"][: 1 + bool(classifier.verdict)],
                dynamic_shapes=(free,) * len(inputs),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"This network cannot be exported: {first_line(error.__cause__ or error)}.") from None
    assert program
    for node in program.model.graph.all_nodes():  # These hold stack traces, with paths of this machine.
        node.metadata_props.clear()
    program.model.metadata_props.update(metadata | {"classes": json.dumps(classifier.classes), PRODUCER: __version__})
    out.parent.mkdir(parents=True, exist_ok=True)
    for path, content in {out: program.model_proto.SerializeToString(), **beside}.items():
        write_atomically(path, content)
    return [out, *beside]
