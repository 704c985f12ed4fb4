"""Texts."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel.common.errors import InputError
from fewlabel.common.progress import Reporter
from fewlabel.data.decoding import decode_many
from fewlabel.data.items import Items
from fewlabel.data.texts import read_text
from fewlabel.models.encoders.text_recipe import MAX_TOKENS, TextRecipe
from fewlabel.models.encoders.texts import MAX_TOKEN_LENGTH, Tokens, padded, text_network
from fewlabel.models.kinds.base import Blocks, TunableAdapter, through_cache
from fewlabel.models.network import Layers

SORTED_TOGETHER, CHECKED_TOGETHER = 8192, 512
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ILLEGIBLE = "most of it is unknown to the encoder's tokenizer"


def _beginnings(items: Items, rows: list[int], failures: dict[int, str], size: int) -> Iterator[dict[int, str]]:
    return decode_many(lambda row: read_text(items.content[row])[: MAX_TOKENS * MAX_TOKEN_LENGTH], rows, failures, size)


class Texts(TunableAdapter):
    kind = "texts"
    default_encoder = "sentence-transformers/all-mpnet-base-v2"

    trial_size = 128

    def _basic_reading_agrees(self) -> bool:
        has_plain_lookup = self.encoder.json("config.json").get("model_type") in ("bert", "mpnet")
        return has_plain_lookup and TextRecipe.of(self.encoder) == TextRecipe.of(self.encoder.basic)

    def layers(self) -> tuple[nn.Module, nn.Module]:
        return text_network(self.encoder)

    @cached_property
    def _network(self) -> Layers:
        return self.frozen(*self.layers())

    @cached_property
    def _tokens(self) -> Tokens:
        return Tokens(self.encoder)

    def _tokenized(self, items: Items, rows: list[int], failures: dict[int, str]) -> Iterator[dict[int, np.ndarray]]:
        for texts in _beginnings(items, rows, failures, SORTED_TOGETHER):
            yield dict(zip(texts, self._tokens(list(texts.values())), strict=True))

    def _legibility(self, items: Items, rows: list[int], failures: dict[int, str]) -> Blocks:
        for texts in _beginnings(items, rows, failures, CHECKED_TOGETHER):
            yield list(texts), np.array(self._tokens.legible(list(texts.values())), dtype=np.uint8)

    def _legible(self, items: Items, reporter: Reporter) -> Items:
        """Without the texts that the tokenizer mostly cannot read, whose labels would be confident and arbitrary."""
        key = f"{self._fingerprint}-legible-v{self.recipe}"
        items, legible = through_cache(items.require("texts"), key, "u1", self._legibility, "Reading", reporter)
        rows = (legible.flatten() == 0).nonzero().flatten().tolist()
        problem = (
            f"The encoder cannot read {len(rows):,} of the {len(items):,} texts: its tokenizer lacks most of their "
            f"letters. Fit with an --encoder for their language, such as {MULTILINGUAL}"
        )
        if not self.encoder.follows_library:  # A model that was saved without this check labels every text.
            if rows:
                reporter.note(problem)
            return items
        if 2 * len(rows) > len(items):
            raise InputError(problem)
        return items.skip(dict.fromkeys(rows, ILLEGIBLE))

    def vectors(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        return super().vectors(self._legible(items, reporter), reporter)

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
        items = self._legible(items, reporter)
        failures: dict[int, str] = {}
        texts = [text for block in self._tokenized(items, list(range(len(items))), failures) for text in block.values()]
        return items.skip(failures), padded(texts)

    def blank(self) -> Tensor:
        return torch.zeros(1, 2, dtype=torch.int32)
