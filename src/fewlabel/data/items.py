"""A set of items, whatever it was read from."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np

from fewlabel.errors import InputError

ImageSource = Path | bytes | np.ndarray
"""A file, a file's bytes, or uint8 pixels shaped (H, W, C)."""


@dataclass(frozen=True)
class Items:
    ids: list[str]
    labels: list[str | None]
    content: list[ImageSource] | np.ndarray
    """Images, not yet decoded, or a matrix with one row of features per item."""
    columns: list[str] | None = None
    """The features' names, if they came from a table."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The reason for each id that was found and could not be read."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def classes(self) -> list[str]:
        """The distinct labels, with numbers in numeric order."""
        names = {label for label in self.labels if label is not None}
        return sorted(names, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name))

    def class_numbers(self, classes: Sequence[str]) -> np.ndarray:
        """Each label's position in `classes`, or -1."""
        number: dict[str | None, int] = {name: index for index, name in enumerate(classes)}
        return np.array([number.get(label, -1) for label in self.labels], dtype=np.int64)

    def labeled_rows(self) -> list[int]:
        return [row for row, label in enumerate(self.labels) if label is not None]

    def take(self, rows: Sequence[int]) -> Self:
        content = self.content
        return replace(
            self,
            ids=[self.ids[row] for row in rows],
            labels=[self.labels[row] for row in rows],
            content=content[list(rows)] if isinstance(content, np.ndarray) else [content[row] for row in rows],
        )

    def skip(self, reasons: Mapping[int, str]) -> Self:
        """Move these rows to `skipped`."""
        if not reasons:
            return self
        kept = self.take([row for row in range(len(self)) if row not in reasons])
        return replace(kept, skipped=self.skipped | {self.ids[row]: reasons[row] for row in sorted(reasons)})

    def with_pool(self, pool: "Items") -> Self:
        """Add items without their labels. If any id is taken, all of theirs get `unlabeled/` in front."""
        prefix, taken = "", {*self.ids, *self.skipped}
        while any(prefix + name in taken for name in (*pool.ids, *pool.skipped)):
            prefix += "unlabeled/"
        if isinstance(self.content, np.ndarray):
            added = pool.features(self.columns, self.content.shape[1])
            content: list[ImageSource] | np.ndarray = np.concatenate([self.content, added])
        else:
            content = self.content + pool.images()
        return replace(
            self,
            ids=self.ids + [prefix + name for name in pool.ids],
            labels=self.labels + [None] * len(pool),
            content=content,
            skipped=self.skipped | {prefix + name: reason for name, reason in pool.skipped.items()},
        )

    def images(self) -> list[ImageSource]:
        if isinstance(self.content, np.ndarray):
            raise InputError("Found numeric features where images are needed. Give the same kind of data throughout.")
        return self.content

    def features(self, columns: list[str] | None, width: int) -> np.ndarray:
        """The features, which must be those of the training data. Named columns may come in any order."""
        if not isinstance(self.content, np.ndarray):
            raise InputError("Found images where numeric features are needed. Give the same kind of data throughout.")
        if columns and self.columns and columns != self.columns:
            position = {name: index for index, name in enumerate(self.columns)}
            if missing := [name for name in columns if name not in position]:
                raise InputError(f"The column {missing[0]!r} is missing. Give all columns of the training data.")
            return self.content[:, [position[name] for name in columns]]
        if self.content.shape[1] != width:
            raise InputError(
                f"Found {self.content.shape[1]} features per item, but the training data has {width}. "
                "Give the same features."
            )
        return self.content


def digest(source: ImageSource) -> bytes:
    """A hash of an item's content, whatever its name."""
    if isinstance(source, Path):
        with source.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    if isinstance(source, np.ndarray):
        source = repr(source.shape).encode() + source.tobytes()
    return hashlib.sha256(source).digest()
