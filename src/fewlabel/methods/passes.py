"""The ways in which methods run a network. They differ in what BatchNorm sees and remembers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from fewlabel.models.network import Outputs, as_network


def joint_logits(net: nn.Module, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Each input's logits, from one batch, so that they share BatchNorm statistics."""
    logits = net(torch.cat(list(inputs.values()))).float()
    return dict(zip(inputs, logits.split([len(x) for x in inputs.values()]), strict=True))


def joint_outputs(net: nn.Module, inputs: Mapping[str, Tensor]) -> dict[str, Outputs]:
    """As `joint_logits`, with the features too."""
    sizes = [len(x) for x in inputs.values()]
    outputs = as_network(net).outputs(torch.cat(list(inputs.values())))
    return dict(zip(inputs, map(Outputs, *(part.split(sizes) for part in outputs), strict=True), strict=True))


def batchnorms(net: nn.Module) -> list[_BatchNorm]:
    return [module for module in net.modules() if isinstance(module, _BatchNorm)]


@contextmanager
def quiet(net: nn.Module, *, teacher: bool = False) -> Iterator[None]:
    """BatchNorm uses the batch's statistics and leaves its running ones alone.

    Layers in evaluation mode stay so, except in a `teacher`, which is always kept in that mode.
    """
    layers = {layer: (layer.training, layer.track_running_stats) for layer in batchnorms(net)}
    for layer in layers:
        layer.training, layer.track_running_stats = layer.training or teacher, False
    try:
        yield
    finally:
        for layer, state in layers.items():
            layer.training, layer.track_running_stats = state


@contextmanager
def evaluating(net: nn.Module) -> Iterator[None]:
    """Evaluation mode for a while. Layers that the caller froze stay frozen afterwards."""
    training = [module for module in net.modules() if module.training]
    net.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True


def guess(net: nn.Module, *chunks: Tensor) -> Tensor:
    """Class probabilities without gradient."""
    with torch.no_grad():
        logits = torch.cat([net(chunk) for chunk in chunks])
    # Weights that autocast cached here carry no gradient, so the next pass must cast them afresh.
    torch.clear_autocast_cache()
    return logits.float().softmax(-1)
