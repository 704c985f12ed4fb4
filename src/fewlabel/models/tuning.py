"""Making a few of a pretrained network's weights trainable."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

Tuned = Literal["adapters", "norms", "all"]
RANK = 8


def tunable(network: nn.Module, tuned: Tuned, dtype: torch.dtype) -> nn.Module:
    """With `norms`, only vectors such as norms and biases learn. `adapters` adds a low-rank term to linear layers.

    What does not learn becomes an unsaved buffer, so it is in no optimizer, weight average or saved model.
    """
    if tuned == "all":
        return network
    for layer in network.modules():
        for name, weight in list(layer.named_parameters(recurse=False)):
            if weight.ndim > 1:
                delattr(layer, name)
                is_product = isinstance(layer, nn.Linear | nn.Conv2d)
                layer.register_buffer(name, weight.detach().to(dtype if is_product else None), persistent=False)
        if tuned == "adapters" and isinstance(layer, nn.Linear):
            layer.down = nn.Parameter(torch.randn(RANK, layer.in_features) / layer.in_features**0.5)
            layer.up = nn.Parameter(torch.zeros(layer.out_features, RANK))
            layer.register_forward_hook(_add_adapter)
    return network


def _add_adapter(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
    return output + F.linear(F.linear(inputs[0], layer.get_parameter("down")), layer.get_parameter("up"))
