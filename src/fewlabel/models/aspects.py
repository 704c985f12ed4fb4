"""What one pass through an encoder tells about an item. Each network here gives a tensor for each aspect.

The last layer says what a text is about or what a photo shows. Earlier ones know form, tone and texture.
"""

from math import isqrt
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.models.encoders.texts import PADDING, Tokens

MEANING, WORDS, REGIONS = "meaning", "words", "regions"
"""The first is the encoder's own vector, and always comes first."""
EXACT = {MEANING: "<f4", WORDS: "<i2"}
"""The cache's types. Any other aspect is in half precision."""
TEXT_LAYERS = {
    f"{place}_{pooling}": (depth, pooling)
    for place, depth in (("middle", 1 / 2), ("late", 2 / 3))
    for pooling in ("mean", "cls")
}
WORD_SLOTS, WORD_BUCKETS = 1024, 2**15
GRID = 4


class Joined(nn.Module):
    """The aspects side by side, as exact as the cache keeps them."""

    def __init__(self, aspects: nn.Module) -> None:
        super().__init__()
        self.aspects = aspects

    def forward(self, x: Tensor) -> Tensor:
        parts = (part if name in EXACT else part.half() for name, part in self.aspects(x).items())
        return torch.cat([part.float() for part in parts], dim=1)


class ImageAspects(nn.Module):
    """From pixels. An encoder without patches has only the first."""

    def __init__(self, scale: nn.Module, network: Any) -> None:
        super().__init__()
        self.scale, self.network = scale, network

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        if not hasattr(self.network, "with_patches"):
            return {MEANING: self.network(self.scale(pixels))}
        vector, layers = self.network.with_patches(self.scale(pixels), (1 / 2, 2 / 3, 5 / 6))
        if not layers:
            return {MEANING: vector}
        early, middle, late = (patches.float() for patches in layers)
        side = isqrt(late.shape[1])
        cell = -(-side // GRID)
        cells = F.avg_pool2d(late[:, : side**2].mT.unflatten(2, (side, side)), cell, ceil_mode=True)
        cells = F.interpolate(cells, (GRID, GRID)).flatten(2).mT.flatten(1)
        parts = middle.mean(1)
        variety = (middle - parts[:, None]).square().mean(1).sqrt()
        return {
            MEANING: vector,
            "texture": early.mean(1),
            "parts": parts,
            "variety": variety,
            REGIONS: cells,
        }


class TextAspects(nn.Module):
    """From padded tokens. A text that is too long for the encoder is read in equal windows, which are averaged."""

    def __init__(self, lookup: nn.Module, network: Any, tokens: Tokens) -> None:
        super().__init__()
        self.lookup, self.network = lookup, network
        self.limit, self.frame = tokens.recipe.limit, len(tokens.frame)
        self.before = self.frame - tokens.closing

    def forward(self, tokens: Tensor) -> dict[str, Tensor]:
        windows, used = self._windows(tokens)
        vectors = self.network.with_layers(self.lookup(windows.flatten(0, 1)), [*TEXT_LAYERS.values()])
        means = (part.reshape(used.shape[0], -1, part.shape[1]).where(used, 0).sum(1) for part in vectors)
        found = {name: F.normalize(mean, dim=1) for name, mean in zip((MEANING, *TEXT_LAYERS), means, strict=True)}
        words = F.pad(tokens, (0, WORD_SLOTS), value=PADDING)[:, :WORD_SLOTS]
        return found | {WORDS: torch.where(words == PADDING, words, words % WORD_BUCKETS)}

    def _windows(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Shaped (texts, windows, tokens), each with the text's first and last marks, and which windows are used."""
        width, room = tokens.shape[1], self.limit - self.frame
        window = torch.arange(torch.sym_max((width - self.frame + room - 1) // room, 1), device=tokens.device)[:, None]
        place = torch.arange(torch.sym_min(width, self.limit), device=tokens.device)
        length = ((tokens != PADDING).sum(1) - self.frame).clamp(min=0)[:, None, None]
        count = ((length + room - 1) // room).clamp(min=1)
        step = (length + count - 1) // count
        size = (length - window * step).clamp(min=0).minimum(step)
        shift = torch.where(place < self.before + size, window * step, length - size)
        index = (place + shift.where(place >= self.before, 0)).clamp(max=width - 1)
        cut = tokens.gather(1, index.flatten(1)).view_as(index)
        return cut.where(place < size + self.frame, PADDING), window < count
