"""An image encoder with 8-bit matrices, in ONNX Runtime. It is the fast way on a CPU without bfloat16."""

import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel.data.cache import made_once
from fewlabel.models.onnx_graphs import hushed, to_onnx


def _quantized(network: nn.Module, example: Tensor) -> bytes:
    from onnxruntime.quantization import quantize_dynamic

    model = to_onnx(network, {"image": example}, ["vector"])
    model.graph.ClearField("value_info")
    with tempfile.TemporaryDirectory() as folder, hushed():
        # Weights of 7 bits cannot overflow the sums of a CPU that has only AVX2.
        quantize_dynamic(model, path := Path(folder, "model.onnx"), ["MatMul"], per_channel=True, reduce_range=True)
        return path.read_bytes()


class Int8Encoder:
    def __init__(self, key: str, network: Callable[[], nn.Module], example: Tensor) -> None:
        self._model = made_once(f"{key}.onnx", lambda: _quantized(network(), example))

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # The user's program may have loaded it before us.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        return onnxruntime.InferenceSession(self._model, options, providers=["CPUExecutionProvider"])

    def __call__(self, images: Tensor) -> Tensor:
        # One at a time, since a batch shares its 8-bit scale and an image's vector would depend on the others.
        vectors = [self._session.run(None, {"image": image[None]})[0] for image in images.numpy()]
        return torch.from_numpy(np.concatenate(vectors))

    def __getstate__(self) -> dict[str, bytes]:
        return {"_model": self._model}
