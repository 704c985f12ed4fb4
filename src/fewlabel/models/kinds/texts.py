"""Texts."""

from collections.abc import Iterator
from functools import cached_property
from itertools import batched
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel.common.errors import InputError
from fewlabel.common.progress import Reporter
from fewlabel.data.decoding import decode_many
from fewlabel.data.items import Items
from fewlabel.data.languages import other_languages
from fewlabel.data.texts import read_text
from fewlabel.device import Hardware
from fewlabel.models.aspects import Joined, TextAspects
from fewlabel.models.encoders.folder import Encoder
from fewlabel.models.encoders.text_recipe import TextRecipe
from fewlabel.models.encoders.texts import MAX_TOKEN_LENGTH, Tokens, padded, text_network
from fewlabel.models.kinds.base import TunableAdapter
from fewlabel.models.kinds.cached import Blocks, through_cache
from fewlabel.models.network import Layers

TOGETHER, CHECKED_TOGETHER = 4096, 512
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
LARGE_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-mpnet-base-v2"
OTHER_LANGUAGES = 0.15
"""From this share of the texts on, the multilingual encoder is chosen."""
MOST_TOKENS = 4096
"""So much of a text is read by default."""
ILLEGIBLE = "most of it is unknown to the encoder's tokenizer"


def _beginnings(items: Items, rows: list[int], failures: dict[int, str], tokens: int) -> Iterator[dict[int, str]]:
    return decode_many(lambda row: read_text(items.content[row])[: tokens * MAX_TOKEN_LENGTH], rows, failures, TOGETHER)


def _tokenized(tokens: Tokens, items: Items, rows: list[int], failures: dict[int, str]) -> Iterator[dict[int, Any]]:
    for texts in _beginnings(items, rows, failures, tokens.limit):
        yield dict(zip(texts, tokens(list(texts.values())), strict=True))


class Texts(TunableAdapter):
    kind = "texts"
    default_encoder = "sentence-transformers/all-mpnet-base-v2"
    large_encoder = "sentence-transformers/all-roberta-large-v1"
    recipe = 2
    trial_size = 128
    windows: int

    def __init__(self, name: str, encoder: Encoder, hardware: Hardware, windows: int | None) -> None:
        super().__init__(name, encoder, hardware)
        self.windows = windows or MOST_TOKENS // TextRecipe.of(encoder).limit

    @classmethod
    def choose_encoder(cls, items: Items, *, large: bool) -> tuple[str, str | None]:
        shares = other_languages(items.content)
        if (share := sum(shares.values())) < OTHER_LANGUAGES:
            name = cls.large_encoder if large else cls.default_encoder
            return name, f"The texts look English, so the encoder is {name}."
        name, codes = LARGE_MULTILINGUAL if large else MULTILINGUAL, ", ".join([*shares][:3])
        return name, f"About {share:.0%} of the texts are not English ({codes}), so the encoder is {name}."

    def description(self) -> dict[str, Any]:
        return super().description() | {"text_windows": self.windows}

    @property
    def _form(self) -> str:
        return f"{self.windows}windows"

    def shrink(self, share: float) -> str | None:
        if self.windows == 1:
            return None
        self.windows //= 2
        self.forget("tokens")
        return f"only the first {self.tokens.limit:,} tokens of a text are read"

    def _basic_reading_agrees(self) -> bool:
        has_plain_lookup = self.encoder.json("config.json").get("model_type") in ("bert", "mpnet")
        return has_plain_lookup and TextRecipe.of(self.encoder) == TextRecipe.of(self.encoder.basic)

    def layers(self) -> tuple[nn.Module, nn.Module]:
        return text_network(self.encoder)

    def aspect_layers(self) -> nn.Module:
        return TextAspects(*self.layers(), self.tokens)

    @cached_property
    def _network(self) -> Layers:
        return self.frozen(Joined(self._aspect_layers))

    @cached_property
    def tokens(self) -> Tokens:
        return Tokens(self.encoder, self.windows)

    @cached_property
    def _first_window(self) -> Tokens:
        return Tokens(self.encoder)

    def _legibility(self, items: Items, rows: list[int], failures: dict[int, str]) -> Blocks:
        for texts in _beginnings(items, rows, failures, self._first_window.limit):
            for block in batched(texts, CHECKED_TOGETHER, strict=False):
                yield list(block), np.array(self._first_window.legible([texts[row] for row in block]), dtype=np.uint8)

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

    def vectors(self, items: Items, reporter: Reporter, then: Layers | None = None) -> tuple[Items, Tensor]:
        return super().vectors(self._legible(items, reporter), reporter, then)

    def embed(self, items: Items, rows: list[int], failures: dict[int, str]) -> Blocks:
        """Texts of like length go together, so that little work is spent on padding."""
        budget = 2**10 if self.hardware.device.type == "cpu" else 2**15
        for tokens in _tokenized(self.tokens, items, rows, failures):
            waiting = sorted(tokens, key=lambda row: len(tokens[row]))
            while waiting:
                count = max(budget // max(len(tokens[waiting[-1]]), 1), 1)
                waiting, batch = waiting[:-count], waiting[-count:]
                yield batch, self._network(padded([tokens[row] for row in batch])).numpy()

    def inputs(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        items = self._legible(items, reporter)
        failures: dict[int, str] = {}
        blocks = _tokenized(self._first_window, items, list(range(len(items))), failures)
        texts = [text for block in blocks for text in block.values()]
        return items.skip(failures), padded(texts)

    def blank(self) -> Tensor:
        return torch.zeros(1, 2, dtype=torch.int32)
