"""Finding the items that the rows of a label file are about."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from fewlabel.data.items import BESIDE_BITS, Items, read_mark
from fewlabel.data.texts import tidy

Found = list[list[int]]
"""For each row of a label file, the items that it fits."""


class Finder:
    def __init__(self, items: Items) -> None:
        self.items = items
        self._by_id = {unicodedata.normalize("NFC", name): row for row, name in enumerate(items.ids)}

    def marked(self, ids: Sequence[str], marks: Sequence[str]) -> Found:
        """For a file of ours, whose `item` column has a mark of each item's content. The items must be `hashed`.

        Without a mark that fits, an id counts only while the other rows show that ids still mean what they did.
        """
        numbers = list(map(read_mark, marks))
        rows_of, by_id = self._rows_with({number for number in numbers if number is not None}), map(self.named, ids)
        entries = [(own, rows_of.get(number, []), number) for own, number in zip(by_id, numbers, strict=True)]
        stayed = [bool(own) and own[0] in rows for own, rows, _ in entries if rows]
        has_record_ids = not (self.items.by_position or self._files) and 2 * len(stayed) > len(entries)

        def resolve(own: list[int], rows: list[int], number: int | None) -> list[int]:
            if rows:
                return own if own and own[0] in rows and not self.items.by_position else rows
            if number is None:
                return own if all(stayed) or not self.items.by_position else []
            return own if has_record_ids and all(stayed) else []

        return [resolve(*entry) for entry in entries]

    def _rows_with(self, numbers: set[int]) -> dict[int | None, list[int]]:
        rows_of: dict[int | None, list[int]] = {}
        for marks in self._forms_of_marks():
            if not (missing := [number for number in numbers if number not in rows_of]):
                break
            for row in np.flatnonzero(np.isin(marks, missing)).tolist():
                rows_of.setdefault(int(marks[row]), []).append(row)
        if self.items.kind != "features" and (lost := {it >> BESIDE_BITS: it for it in numbers if it not in rows_of}):
            # The columns beside the text or file have changed.
            starts = self.items.fingerprints() >> BESIDE_BITS
            for row in np.flatnonzero(np.isin(starts, list(lost))).tolist():
                rows_of.setdefault(lost[int(starts[row])], []).append(row)
        return rows_of

    def _forms_of_marks(self) -> Iterator[np.ndarray]:
        """The marks that the items have now, then those that they had if other columns were the inputs."""
        if (table := self.items.row_marks) is not None:
            loose = table[:, 1:][:, table[:, 1:].any(0)]
            for taken in product((False, True), repeat=loose.shape[1]):
                yield table[:, 0] ^ np.bitwise_xor.reduce(loose[:, list(taken)], axis=1)
        yield self.items.identities()

    def keyed(self, columns: dict[str, list[str]]) -> Found:
        """By the values of columns that the data's table has too."""
        keys, rows_of = [self.items.keys[name] for name in columns], defaultdict(list)
        for row, name in enumerate(self.items.ids):
            rows_of[tuple(column.get(name) for column in keys)].append(row)
        return [rows_of.get(values, []) if any(values) else [] for values in zip(*columns.values(), strict=True)]

    def with_text(self, text: str) -> list[int]:
        return self._texts.get(tidy(text), [])

    def named(self, name: str) -> list[int]:
        if (row := self._by_id.get(unicodedata.normalize("NFC", name))) is not None:
            return [row]
        return next(filter(None, map(self._with_path, _as_saved(name))), [])

    @cached_property
    def _files(self) -> dict[str, list[tuple[int, list[str]]]]:
        """Each file's path in parts, under its name with and without the extension."""
        files = defaultdict(list)
        for row, source in enumerate(self.items.content if isinstance(self.items.content, list) else ()):
            if isinstance(source, Path):
                *folders, name = _parts(source.as_posix())
                own = (
                    self.items.ids[row].count("/") if source.as_posix().endswith(self.items.ids[row]) else len(folders)
                )
                for key in {name, name.rpartition(".")[0]}:
                    files[key].append((row, folders[len(folders) - own :]))
        return files

    @cached_property
    def _texts(self) -> dict[str, list[int]]:
        texts = defaultdict(list)
        for row, source in enumerate(self.items.content):
            if isinstance(source, str):
                texts[source].append(row)
        return texts

    def _with_path(self, path: str) -> list[int]:
        """Files where one path is the end of the other. Those that share more folders come first."""
        *folders, name = _parts(path) or [""]
        fits = defaultdict(list)
        for row, own in self._files.get(name, ()):
            shared = min(len(own), len(folders))
            if own[len(own) - shared :] == folders[len(folders) - shared :]:
                fits[shared].append(row)
        return fits[max(fits)] if fits else []


def _parts(path: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", unicodedata.normalize("NFC", path).casefold()) if part not in ("", ".")]


def _as_saved(name: str) -> Iterator[str]:
    """The name itself, then the path behind an address that Label Studio made of it."""
    yield name
    if upload := re.search(r"/data/upload/\d+/[0-9a-f]{8}-(.+)", name):
        yield from (unquote(upload[1]), unquote(upload[1]).replace("_", " "))
    yield unquote(name.rpartition("/data/local-files/?d=")[2])
