"""A number for each row of features that follows from its cells alone, so that a label can find the row again.

It is the XOR of a hash of each cell. So it does not depend on the other rows or on the order of the columns, and
a column can be taken out of it or put into it afterwards.
"""

import hashlib
from collections.abc import Sequence

import numpy as np

from fewlabel.data.tables.names import plain

DIGITS = 6
"""A spreadsheet keeps at least so many when it saves a fraction."""


def _hash(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest())


def _mixed(name: str, bits: np.ndarray) -> np.ndarray:
    """SplitMix64's finalizer, seeded by the column's name."""
    bits = bits ^ np.uint64(_hash(plain(name)))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits ^ bits >> np.uint64(31)


def of_numbers(name: str, values: np.ndarray) -> np.ndarray:
    """An empty cell adds nothing."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** (DIGITS - 1 - np.floor(np.log10(np.abs(values))))
        rounded = np.where(values == np.rint(values), values, np.rint(values * scale) / scale) + 0.0
    return np.where(np.isnan(values), np.uint64(0), _mixed(name, rounded.view(np.uint64)))


def of_words(name: str, words: Sequence[str], codes: np.ndarray) -> np.ndarray:
    """`codes` are positions in `words`. A code such as 007 counts as the number that a spreadsheet makes of it."""
    numbers = np.array([float(word) if word.isdecimal() else np.nan for word in words])
    hashes = _mixed(name, np.array(list(map(_hash, words)), dtype=np.uint64))
    return np.where([word.isdecimal() or not word for word in words], of_numbers(name, numbers), hashes)[codes]
