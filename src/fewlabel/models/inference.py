"""Running a network over many items without gradient."""

import torch
from torch import Tensor

from fewlabel.device import Hardware
from fewlabel.models.network import Layers


@torch.no_grad()
def in_chunks(layers: Layers, prepare: Layers, rows: Tensor, hardware: Hardware) -> Tensor:
    """`layers(prepare(rows))` in float32. On a CPU, chunks are small enough for activations to stay in cache."""
    values = 2**17 if hardware.device.type == "cpu" else 2**23
    outputs = []
    for chunk in rows.split(max(values // prepare(rows[:1]).numel(), 8)):
        x = prepare(chunk)
        with hardware.autocast():
            outputs.append(layers(x).float())
    return torch.cat(outputs)
