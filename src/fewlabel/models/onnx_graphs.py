"""From PyTorch modules to ONNX."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from fewlabel.common.errors import InputError, first_line


@contextmanager
def hushed() -> Iterator[None]:
    """The exporter and the quantizer log and warn about their own workings."""
    before, handlers = logging.root.manager.disable, logging.root.handlers[:]
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
        logging.root.handlers[:] = handlers


def to_onnx(
    module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], free: tuple[Any, ...] | None = None
) -> Any:
    """The model's protocol buffer. `free` names the axes that may have any length, as `dynamic_shapes` does."""
    try:
        with hushed(), torch.no_grad():
            program = torch.onnx.export(
                module.to(memory_format=torch.contiguous_format).eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=outputs,
                dynamic_shapes=free,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"This network cannot be exported: {first_line(error.__cause__ or error)}.") from None
    assert program
    for node in program.model.graph.all_nodes():  # These hold stack traces, with paths of this machine.
        node.metadata_props.clear()
    return program.model_proto
