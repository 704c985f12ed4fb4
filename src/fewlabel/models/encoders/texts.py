"""Sentence encoders from transformers.

A text passes through them as its tokens' word vectors, which methods can blend and perturb as they do pixels.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from fewlabel.common.errors import InputError
from fewlabel.models.encoders.depths import tapped
from fewlabel.models.encoders.folder import T5_FAMILY, Encoder
from fewlabel.models.encoders.pooling import POOLINGS, load_layer, total
from fewlabel.models.encoders.text_recipe import TextRecipe

MAX_TOKEN_LENGTH = 24
PADDING = -1
ROLE = "texts", "Choose a text model that has a tokenizer.json, such as one of sentence-transformers."


class Tokens:
    """From texts to token numbers. What is beyond so many `windows` of the encoder's length is left out."""

    def __init__(self, encoder: Encoder, windows: int = 1) -> None:
        from tokenizers import Tokenizer, normalizers

        self.encoder, self.recipe = encoder, TextRecipe.of(encoder)
        with encoder.loading(*ROLE):
            self.tokenizer = Tokenizer.from_file(str(encoder.folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        if self.recipe.lowercase:
            _normalize_first(self.tokenizer, normalizers.Lowercase())
        self.frame = self.tokenizer.encode(self.recipe.prompt).ids
        """What an empty text has, and every window repeats."""
        self.closing = [*self.tokenizer.encode("a").special_tokens_mask[::-1], 0].index(0)
        """How many of those come after the text."""
        self.limit = windows * (self.recipe.limit - len(self.frame)) + len(self.frame)
        self.tokenizer.enable_truncation(self.limit)

    def _beginnings(self, texts: Sequence[str]) -> list[str]:
        return [text[: MAX_TOKEN_LENGTH * self.limit] for text in texts]

    def __call__(self, texts: Sequence[str]) -> list[np.ndarray]:
        encoded = self.tokenizer.encode_batch_fast([self.recipe.prompt + text for text in self._beginnings(texts)])
        return [np.array(text.ids, dtype=np.int32) for text in encoded]

    def prompt_length(self) -> int:
        """How many tokens come before a text's own."""
        added = self.tokenizer.get_added_tokens_decoder()
        return len(self.frame) - sum(number in added and added[number].special for number in self.frame[-1:])

    @cached_property
    def _unknown(self) -> int | None:
        model = self.encoder.json("tokenizer.json")["model"]
        return self.tokenizer.token_to_id(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")

    def legible(self, texts: Sequence[str]) -> list[bool]:
        """Whether some token of each text is known, and half of its letters. One token can stand for many of them."""

        def is_legible(text: str, encoded: Any) -> bool:
            if self._unknown not in (numbers := encoded.ids):
                return not all(encoded.special_tokens_mask)
            letters: dict[bool, list[int]] = {True: [], False: []}
            for number, (start, end) in zip(numbers, encoded.offsets, strict=True):
                if piece := text[start:end].strip():
                    letters[number != self._unknown].append(sum(map(str.isalpha, piece)))
            return bool(letters[True]) and sum(letters[True]) >= sum(letters[False])

        texts = self._beginnings(texts)
        return list(map(is_legible, texts, self.tokenizer.encode_batch(texts), strict=True))

    def standalone(self) -> str:
        """As the JSON of a tokenizer that needs nothing else: it adds the prompt and pads."""
        from tokenizers import Tokenizer, normalizers

        tokenizer, sample = Tokenizer.from_str(self.tokenizer.to_str()), "A short text."
        tokenizer.enable_padding()
        if self.recipe.prompt:
            _normalize_first(tokenizer, normalizers.Prepend(self.recipe.prompt))
            if Tokenizer.from_str(tokenizer.to_str()).encode(sample).ids != self([sample])[0].tolist():
                raise InputError(
                    f"The encoder's prompt {self.recipe.prompt!r} cannot be part of an exported tokenizer. "
                    "Use fewlabel predict, or fit with another --encoder."
                )
        return tokenizer.to_str()


def _normalize_first(tokenizer: Any, step: Any) -> None:
    from tokenizers import normalizers

    later = tokenizer.normalizer
    tokenizer.normalizer = step if later is None else normalizers.Sequence([step, later])


def padded(texts: Sequence[np.ndarray]) -> Tensor:
    rows = np.full((len(texts), max(map(len, texts), default=0)), PADDING, dtype=np.int32)
    for row, text in zip(rows, texts, strict=True):
        row[: len(text)] = text
    return torch.from_numpy(rows)


class WordVectors(nn.Module):
    """From padded token numbers to vectors, whose last entry is 1 for a token and 0 for padding."""

    table: Tensor

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.register_buffer("table", F.pad(table.detach(), (0, 1), value=1), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens.clamp(min=0), self.table) * (tokens != PADDING)[..., None]


class _Sentence(nn.Module):
    def __init__(self, model: Any, recipe: TextRecipe, layers: Sequence[nn.Module], unpooled: int) -> None:
        super().__init__()
        self.model, self.recipe, self.layers, self.unpooled = model, recipe, nn.Sequential(*layers), unpooled

    def forward(self, x: Tensor) -> Tensor:
        return self.with_layers(x, ())[0]

    def with_layers(self, x: Tensor, wanted: Sequence[tuple[float, str]]) -> list[Tensor]:
        """The vector, and one more for each depth and pooling."""
        present = x[..., -1] >= 0.5
        # Cutting the padding that all rows share would make an accelerator wait, and fix an exported model's length.
        if on_cpu := x.device.type == "cpu" and not torch.compiler.is_exporting():
            present = present[:, : int(present.sum(1).max())]
        words = x[:, : present.shape[1], :-1]
        # On a CPU the fused attention's gradient is slow for short texts.
        attention = sdpa_kernel(SDPBackend.MATH) if on_cpu and torch.is_grad_enabled() else nullcontext()
        with attention, tapped(self.model, [depth for depth, _ in wanted]) as inner:
            hidden = self.model(inputs_embeds=words, attention_mask=present.long())["last_hidden_state"].float()
        last = self.layers(self._pooled(hidden, present)).float()[:, : self.recipe.width]
        # Some models shorten or turn a text's tokens on the way.
        inner = {depth: layer.float() for depth, layer in inner.items() if layer.shape[:2] == hidden.shape[:2]}
        others = (POOLINGS[pooling](inner.get(depth, hidden), present) for depth, pooling in wanted)
        return [F.normalize(vectors, dim=1) for vectors in (last, *others)]

    def _pooled(self, hidden: Tensor, counted: Tensor) -> Tensor:
        if self.unpooled:
            # A text's last token always counts, since a strong view may leave fewer tokens than the prompt has.
            start = (counted.sum(1, keepdim=True) - 1).clamp(max=self.unpooled)
            counted = counted & (torch.arange(counted.shape[1], device=counted.device) >= start)
        if self.recipe.poolings == ("mean",) and not self.layers:
            return total(hidden, counted)  # Only its direction matters.
        return torch.cat([POOLINGS[name](hidden, counted) for name in self.recipe.poolings], dim=1)


def text_network(encoder: Encoder) -> tuple[WordVectors, nn.Module]:
    """The lookup of word vectors, and the network from those to one unit vector for each text."""
    recipe = TextRecipe.of(encoder)
    unpooled = 0 if recipe.pools_prompt else Tokens(encoder).prompt_length()
    with encoder.loading(*ROLE), torch.no_grad():
        model, _ = encoder.transformers_model()
        model.config.use_cache = False
        model = model.encoder if model.config.model_type in T5_FAMILY else model
        lookup = model.get_input_embeddings()
        words = WordVectors(_word_vectors(model) if encoder.follows_library else lookup.weight)
        model.set_input_embeddings(nn.Embedding(1, words.table.shape[1] - 1))  # It need not hold them too.
        network = _Sentence(model, recipe, [load_layer(encoder, *layer) for layer in recipe.layers], unpooled).eval()
        network(words(torch.zeros(1, 2, dtype=torch.long)))
    return words, network


def _word_vectors(model: Any) -> Tensor:
    """The model's lookup as a table. Some lookups, such as Gemma's, scale their weights."""
    lookup = model.get_input_embeddings()
    table = lookup.weight if type(lookup) is nn.Embedding else lookup(torch.arange(len(lookup.weight)))
    padding = getattr(model.config, "pad_token_id", None)
    tokens = torch.tensor([[number for number in range(5) if number != padding]])
    theirs, ours = (
        model(**inputs, attention_mask=torch.ones_like(tokens))["last_hidden_state"]
        for inputs in ({"input_ids": tokens}, {"inputs_embeds": table[tokens]})
    )
    if not torch.allclose(ours, theirs, rtol=1e-3, atol=1e-4):
        raise ValueError("it needs more of a text than its word vectors")
    return table
