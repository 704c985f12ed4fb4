"""Sentence encoders from transformers.

A text passes through them as its tokens' word vectors, which methods can blend and perturb as they do pixels.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from fewlabel.models.encoders.folder import Encoder

MAX_TOKENS, MAX_TOKEN_LENGTH = 256, 24
PADDING = -1
ROLE = "texts", "Choose a text model that has a tokenizer.json, such as one of sentence-transformers."


class Tokens:
    """From texts to token numbers. What is beyond the encoder's length is left out."""

    def __init__(self, encoder: Encoder) -> None:
        from tokenizers import Tokenizer

        # Some models keep their first two positions for padding.
        positions = encoder.json("config.json").get("max_position_embeddings", 512) - 2
        self.limit = min(encoder.json("sentence_bert_config.json").get("max_seq_length") or positions, MAX_TOKENS)
        with encoder.loading(*ROLE):
            self.tokenizer = Tokenizer.from_file(str(encoder.folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(self.limit)

    def __call__(self, texts: Sequence[str]) -> list[np.ndarray]:
        encoded = self.tokenizer.encode_batch_fast([text[: MAX_TOKEN_LENGTH * self.limit] for text in texts])
        return [np.array(text.ids, dtype=np.int32) for text in encoded]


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
    def __init__(self, model: Any, first_token: bool) -> None:
        super().__init__()
        self.model, self.first_token = model, first_token

    def forward(self, x: Tensor) -> Tensor:
        present = x[..., -1] >= 0.5
        # Cutting the padding that all rows share would make an accelerator wait, and fix an exported model's length.
        if on_cpu := x.device.type == "cpu" and not torch.compiler.is_exporting():
            present = present[:, : int(present.sum(1).max())]
        words = x[:, : present.shape[1], :-1]
        # On a CPU the fused attention's gradient is slow for short texts.
        with sdpa_kernel(SDPBackend.MATH) if on_cpu and torch.is_grad_enabled() else nullcontext():
            hidden = self.model(inputs_embeds=words, attention_mask=present.long())["last_hidden_state"].float()
        pooled = hidden[:, 0] if self.first_token else (hidden * present[..., None]).sum(1)
        return F.normalize(pooled, dim=1)


def text_network(encoder: Encoder) -> tuple[WordVectors, nn.Module]:
    """The lookup of word vectors, and the network from those to one unit vector for each text."""
    with encoder.loading(*ROLE):
        model, _ = encoder.transformers_model()
        words = WordVectors(model.get_input_embeddings().weight)
        model.set_input_embeddings(nn.Embedding(1, words.table.shape[1] - 1))  # It need not hold them too.
        network = _Sentence(model, bool(encoder.json("1_Pooling/config.json").get("pooling_mode_cls_token"))).eval()
        with torch.no_grad():
            network(words(torch.zeros(1, 2, dtype=torch.long)))
    return words, network
