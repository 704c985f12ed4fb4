"""Running a network over many items without gradient."""

from collections.abc import Callable

import torch
from torch import Tensor

from fewlabel.device import Hardware
from fewlabel.views import Views

CHUNK_VALUES = {"cpu": 2**17, "accelerator": 2**23}
"""Input numbers per call: on a CPU, few enough that the activations stay in its cache."""


@torch.no_grad()
def apply(
    layers: Callable[[Tensor], Tensor], views: Views, view: str, indices: Tensor, hardware: Hardware
) -> Tensor:
    """The float32 output of `layers` for one view of the items at `indices`."""
    values = CHUNK_VALUES["cpu" if hardware.device.type == "cpu" else "accelerator"]
    size = max(values // views("plain", indices[:1]).numel(), 8)
    outputs = []
    for chunk in indices.split(size):
        x = views(view, chunk)
        with hardware.autocast():
            outputs.append(layers(x).float())
    return torch.cat(outputs)
