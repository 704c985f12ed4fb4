"""Which languages some texts are in."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import batched
from typing import Any

import numpy as np

from fewlabel.data.decoding import decode_many
from fewlabel.data.items import Source
from fewlabel.data.texts import read_text

SAMPLE, LENGTH, ENOUGH = 300, 400, 80


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


def other_languages(texts: Sequence[Source] | np.ndarray) -> dict[str, float]:
    """The share of each language but English, by its ISO code, the commonest first. Codes and numbers have none."""
    rows = np.random.default_rng(0).permutation(len(texts))[:SAMPLE].tolist()
    blocks = decode_many(lambda row: read_text(texts[row])[:LENGTH], rows, {}, SAMPLE)
    sample = [text for block in blocks for text in block.values()]
    # Short texts in another language would be lost among English ones.
    phrases = [text for text in sample if re.search(r"[^\W\d]{2} [^\W\d]{2}|[^\x00-\u024f]", text)]
    doubtful = [text for text in phrases if _identifier().classify(text)[0] != "en"]
    counts = max(_counted(sample), _counted(doubtful), key=Counter.total)
    return {code: count / len(sample) for code, count in counts.most_common()}


def _counted(texts: list[str]) -> Counter[str]:
    """A word or two may look like any language, so short texts are judged together."""
    counts, together = Counter[str](), round(ENOUGH * len(texts) / (1 + sum(map(len, texts)))) or 1
    for group in batched(texts, together, strict=False):
        if (code := _identifier().classify(" ".join(group))[0]) not in ("en", "zxx"):
            counts[code] += len(group)
    return counts
