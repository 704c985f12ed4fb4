"""Texts."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel.data.decoding import decode_many
from fewlabel.data.items import Items
from fewlabel.data.texts import read_text
from fewlabel.kinds.base import Blocks, TunableAdapter
from fewlabel.models.encoders.texts import MAX_TOKEN_LENGTH, MAX_TOKENS, Tokens, padded, text_network
from fewlabel.progress import Reporter
from fewlabel.types import Layers
from fewlabel.views.tokens import TokenViews

SORTED_TOGETHER = 8192


class Texts(TunableAdapter):
    kind = "texts"
    default_encoder = "sentence-transformers/all-mpnet-base-v2"

    trial_size = 128

    def layers(self) -> tuple[nn.Module, nn.Module]:
        return text_network(self.encoder)

    @cached_property
    def _network(self) -> Layers:
        return self.frozen(*self.layers())

    @cached_property
    def _tokens(self) -> Tokens:
        return Tokens(self.encoder)

    def _tokenized(self, items: Items, rows: list[int], failures: dict[int, str]) -> Iterator[dict[int, np.ndarray]]:
        def beginning(row: int) -> str:
            return read_text(items.content[row])[: MAX_TOKENS * MAX_TOKEN_LENGTH]

        for texts in decode_many(beginning, rows, failures, SORTED_TOGETHER):
            yield dict(zip(texts, self._tokens(list(texts.values())), strict=True))

    def embed(self, items: Items, rows: list[int], failures: dict[int, str]) -> Blocks:
        """Texts of like length go together, so that little work is spent on padding."""
        budget = 2**10 if self.hardware.device.type == "cpu" else 2**15
        for tokens in self._tokenized(items, rows, failures):
            waiting = sorted(tokens, key=lambda row: len(tokens[row]))
            while waiting:
                count = budget // max(len(tokens[waiting[-1]]), 1)
                waiting, batch = waiting[:-count], waiting[-count:]
                yield batch, self._network(padded([tokens[row] for row in batch])).numpy()

    def inputs(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        items = items.require("texts").hashed()
        failures: dict[int, str] = {}
        texts = [text for block in self._tokenized(items, list(range(len(items))), failures) for text in block.values()]
        return items.skip(failures), padded(texts)

    def blank(self) -> Tensor:
        return torch.zeros(1, 2, dtype=torch.int32)

    def views(self, inputs: Tensor, scale: nn.Module, rng: np.random.Generator, settings: Any) -> TokenViews:
        return TokenViews(inputs.to(self.hardware.device), scale, rng, dropout=settings.token_dropout)
