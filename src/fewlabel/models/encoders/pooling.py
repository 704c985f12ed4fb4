"""From a text's token vectors to one vector: the poolings and later layers of sentence-transformers."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import Tensor, nn

from fewlabel.models.encoders.folder import Encoder

ACTIVATIONS = {kind.__name__: kind for kind in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.SiLU, nn.Sigmoid)}


def total(hidden: Tensor, weights: Tensor) -> Tensor:
    return (hidden * weights[..., None]).sum(1)


def _mean(hidden: Tensor, weights: Tensor, power: float = 1) -> Tensor:
    return total(hidden, weights) / weights.sum(1, keepdim=True).clamp(min=1).float() ** power


def _places(counted: Tensor) -> Tensor:
    """Each counted token's position, from 1, and 0 for the others."""
    return torch.arange(1, counted.shape[1] + 1, device=counted.device) * counted


def _last(hidden: Tensor, counted: Tensor) -> Tensor:
    places = _places(counted)
    return total(hidden, places == places.amax(1, keepdim=True))


POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda hidden, counted: total(hidden, counted & (counted.long().cumsum(1) == 1)),
    "max": lambda hidden, counted: hidden.masked_fill(~counted[..., None], torch.finfo(hidden.dtype).min).amax(1),
    "mean": _mean,
    "mean_sqrt_len_tokens": lambda hidden, counted: _mean(hidden, counted, 0.5),
    "weightedmean": lambda hidden, counted: _mean(hidden, _places(counted)),
    "lasttoken": _last,
}
"""Each takes vectors shaped (texts, tokens, width), and which of the tokens count."""


class _Dense(nn.Module):
    def __init__(self, settings: dict) -> None:
        super().__init__()
        sizes, name = (settings["in_features"], settings["out_features"]), settings.get("activation_function")
        package, _, kind = (name or "torch.nn.Tanh").rpartition(".")
        if package.partition(".")[0] != "torch" or kind not in ACTIVATIONS:
            raise ValueError(f"its activation {name} is not one of {', '.join(ACTIVATIONS)}")
        self.linear, self.activation = nn.Linear(*sizes, bias=settings.get("bias", True)), ACTIVATIONS[kind]()
        self.residual: nn.Module | None = None
        if settings.get("use_residual"):
            self.residual = nn.Identity() if sizes[0] == sizes[1] else nn.Linear(*sizes, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        output = self.activation(self.linear(x))
        return output if self.residual is None else output + self.residual(x)


class _LayerNorm(nn.Module):
    def __init__(self, settings: dict) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(settings["dimension"])

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x)


class _UnitLength(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return F.normalize(x, dim=1)


LAYERS: dict[str, Callable[[dict], nn.Module]] = {
    "Dense": _Dense,
    "LayerNorm": _LayerNorm,
    "Normalize": lambda _: _UnitLength(),
    "Dropout": lambda _: nn.Identity(),
}


def load_layer(encoder: Encoder, kind: str, path: str) -> nn.Module:
    layer = LAYERS[kind](encoder.json(f"{path}/config.json"))
    if layer.state_dict():
        layer.load_state_dict(load_file(encoder.folder / path / "model.safetensors", backend="pread"))
    return layer
