"""Labels from a file of their own, matched to the items that they name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from fewlabel.data.classes import SEVERAL, class_key, class_names, resolve_minus_one, several_labels
from fewlabel.data.folders import METADATA
from fewlabel.data.items import Items, Layout
from fewlabel.data.tables import columns, names
from fewlabel.data.tables.formats import read_table
from fewlabel.data.texts import tidy
from fewlabel.errors import InputError
from fewlabel.record import LabelProblem


class NoLabelColumn(InputError):
    pass


class Entry(NamedTuple):
    name: str
    label: str
    rows: list[int]
    """The items that the name fits."""
    by_text: bool


class Finder:
    """Finds the items that a label file's name for one stands for."""

    def __init__(self, items: Items) -> None:
        self.items = items
        self.by_id = {unicodedata.normalize("NFC", name): row for row, name in enumerate(items.ids)}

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

    def with_text(self, text: str) -> list[int]:
        return self._texts.get(tidy(text), [])

    def named(self, name: str) -> list[int]:
        if (row := self.by_id.get(unicodedata.normalize("NFC", name))) is not None:
            return [row]
        return next(filter(None, map(self._with_path, _as_saved(name))), [])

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


def _entries(path: Path, finder: Finder, layout: Layout, known: Sequence[str] | None) -> list[Entry]:
    table = columns.without_tool_columns(read_table([path], layout))
    header = table.column_names
    if not header:
        return []
    label = columns.label_column(header, layout.label_column)
    others = [name for name in header if name != label]
    wanted = [*filter(None, [layout.id_column]), *names.ID, *names.FILE, "image_id", *layout.inputs, *names.TEXT]
    keys = {name: columns.strings(table[name]) for name in names.among(others, wanted) or others[:1]}
    found = {name: [finder.named(value) for value in values] for name, values in keys.items()}
    is_text = names.among(keys, [*layout.inputs, *names.TEXT]) if finder.items.kind == "texts" else []
    found |= {name: [finder.with_text(value) for value in keys[name]] for name in is_text}
    # A tool's own row numbers can pass for ids, so a text or a file's name counts first if it fits as many rows.
    key = max(found, key=lambda name: (sum(map(bool, found[name])), names.plain(name) != "id"), default=None)
    if label is None and len(header) == 2:
        label = next((name for name in header if name != key and not columns.is_prose(table[name])), None)
    if key is None or label is None:
        raise NoLabelColumn(
            f"Cannot tell the ids and labels among the columns of {path} ({columns.listing(header)}). "
            "Name them 'id' and 'label', or give --id-column and --label-column."
        )
    rows = list(zip(keys[key], found[key], strict=True))
    labels = columns.labels_in(table[label])
    if not names.among(header, names.USUAL) and (first := finder.named(key)):  # There is no header row.
        rows, labels = [(key, first), *rows], [*class_names([label]), *labels]
    labels = resolve_minus_one(labels, known, partial=True)
    return [Entry(name, given, fits, key in is_text) for (name, fits), given in zip(rows, labels, strict=True) if given]


def with_labels(items: Items, paths: Sequence[Path], known: Sequence[str] | None, *, from_folders: bool) -> Items:
    """Add the files' labels. A row that cannot be used is listed, and an item whose labels conflict gets none."""
    finder, entries = Finder(items), []
    for path in paths:
        try:
            entries += (added := _entries(path, finder, items.layout, known))
        except NoLabelColumn:
            if path.name not in METADATA or (len(items.classes) < 2 and len(paths) == 1):
                raise
            items = items.noting(f"{path} has no column of labels, so it is not used.")
            continue
        if added and not any(entry.rows for entry in added):
            raise InputError(
                f"No row of {path} names an item: it has ids such as {added[0].name[:60]!r}, and the data has "
                f"{items.ids[0]!r}. Give the same ids in both."
            )
    if from_folders and _folders_are_not_classes(items, entries):
        note = "The label file names none of the folders as a class, so the folders are not taken for classes."
        items = replace(items.noting(note), labels=[None] * len(items))

    refused = several_labels([*items.labels, *(entry.label for entry in entries)], known or ())
    problems = []
    claims: dict[int, dict[str, str]] = defaultdict(dict)
    for name, label, rows, by_text in entries:
        if label in refused:
            problems.append(LabelProblem(name, label, SEVERAL))
        elif not rows:
            problems.append(LabelProblem(name, label, "no readable item has this id"))
        elif len(rows) > 1 and not by_text:
            fits = ", ".join(items.ids[row] for row in rows[:3])
            problems.append(LabelProblem(name, label, f"fits {len(rows)} items: {fits}{', ...' * (len(rows) > 3)}"))
        else:
            for row in rows:
                claims[row][class_key(label)] = label

    labels = list(items.labels)
    for row, claimed in claims.items():
        if (own := labels[row]) is not None:
            claimed[class_key(own)] = own
        labels[row] = next(iter(claimed.values())) if len(claimed) == 1 else None
        if len(claimed) > 1:
            problems.append(LabelProblem(items.ids[row], " / ".join(claimed.values()), "conflicting labels"))
    return replace(items, labels=labels, label_problems=(*items.label_problems, *problems))


def _folders_are_not_classes(items: Items, entries: Sequence[Entry]) -> bool:
    """As with `images/` or `2024/`: the file gives files in them classes, and never a folder's name."""
    folders, given = set(map(class_key, items.classes)), {class_key(entry.label) for entry in entries}
    labels_inside = any(items.labels[row] for entry in entries for row in entry.rows)
    return labels_inside and len(given) >= min(len(folders), 2) and not folders & given
