"""Views of texts, made by leaving out tokens."""

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel.device import to_device

KEPT_SHARE = 0.95
"""Training cuts texts to the length that this share of them has at most, so that a few long ones cost no time."""
MAX_LENGTH = 128


class TokenViews:
    """Weak: the text itself. Strong: a share of its tokens dropped. A second weak view and a medium one drop fewer.

    `tokens` has one row per text, with negative numbers as padding. `scale` makes them the network's input.
    """

    def __init__(self, tokens: Tensor, scale: nn.Module, rng: np.random.Generator, *, dropout: float) -> None:
        lengths = (tokens >= 0).sum(1).cpu().numpy()
        self.tokens = tokens[:, : min(int(np.quantile(lengths, KEPT_SHARE, method="higher")), MAX_LENGTH)]
        self.scale, self.rng = scale, rng
        self.rates = {"plain": 0, "weak": 0, "weak2": dropout / 4, "medium": dropout / 2}
        self.dropout = dropout

    @property
    def device(self) -> torch.device:
        return self.tokens.device

    def __call__(self, name: str, indices: Tensor) -> Tensor:
        tokens = self.tokens.index_select(0, indices)
        if rate := self.rates.get(name, self.dropout):
            dropped = to_device(self.rng.random(tokens.shape) < rate, self.device)
            # The first and last tokens mark the text's ends.
            dropped[:, 0] = False
            dropped.scatter_(1, (tokens >= 0).sum(1, keepdim=True) - 1, False)
            tokens = tokens.masked_fill(dropped, -1)
            tokens = tokens.gather(1, (tokens < 0).argsort(dim=1, stable=True))
        return self.scale(tokens)
