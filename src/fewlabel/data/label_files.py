"""Labels from a file of their own, matched to the items that they name."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from fewlabel.common.errors import InputError, listing
from fewlabel.data.classes import SEVERAL, class_key, class_names, several_labels
from fewlabel.data.finding import Finder, Found
from fewlabel.data.folders import METADATA, for_testing
from fewlabel.data.items import MARK, Items, LabelProblem, Layout, Request, read_mark
from fewlabel.data.placeholders import resolve_minus_one, without_placeholders
from fewlabel.data.tables import columns, names, roles, verdicts
from fewlabel.data.tables.formats import read_table

GONE = "its item has changed or is gone"


class NoLabelColumn(InputError):
    pass


class LabelFile(NamedTuple):
    path: Path
    table: pa.Table

    @classmethod
    def read(cls, path: Path, layout: Layout) -> LabelFile:
        return cls(path, verdicts.without_tool_columns(read_table([path], layout)))

    @property
    def marks(self) -> list[str]:
        """The `item` column of a file that we wrote. Any other file has none."""
        found = [columns.strings(self.table[name]) for name in names.among(self.table.column_names, [MARK])]
        return found[0] if found and any(read_mark(cell) is not None for cell in found[0]) else []

    def keys(self, layout: Layout) -> list[str]:
        """The columns that the data's table may share."""
        label = roles.label_column(self.table.column_names, layout.label_column)
        return [] if self.marks else [name for name in self.table.column_names if name != label]


class Match(NamedTuple):
    """One way to find the items."""

    columns: list[str]
    found: Found
    by_content: bool
    """Whether several items that fit a row are copies, and all meant."""


class Entry(NamedTuple):
    name: str
    label: str
    rows: list[int]
    problem: str | None


def _match(file: LabelFile, table: pa.Table, others: list[str], finder: Finder) -> Match | None:
    """The way that finds the most rows. Among equals, content comes before a name, and that before a number."""
    items, layout = finder.items, finder.items.layout
    if marks := file.marks:
        ids = names.among(others, names.ID) or names.among(others, [MARK])
        return Match(ids, finder.marked(columns.strings(table[ids[0]]), marks), True)
    texts = names.among(others, [*layout.inputs, *names.TEXT, "shown"]) if items.kind == "texts" else []
    matches = [Match([name], list(map(finder.with_text, columns.strings(table[name]))), True) for name in texts]
    shared = {own: name for name in others for own in names.among(items.keys, [name]) if name not in texts}
    keys = {own: columns.keys_in(table[name]) for own, name in shared.items()}
    if len(keys) > 1:
        matches.append(Match([*shared.values()], finder.keyed(keys), {*layout.inputs} <= {*keys}))
    for own in keys if len(keys) == 1 else filter(names.is_key_name, keys):
        matches.append(Match([shared[own]], finder.keyed({own: keys[own]}), [own] == [*layout.inputs]))
    if items.by_position and any(any(match.found) for match in matches if match.columns != ["shown"]):
        return max(matches, key=_worth)

    wanted = [*names.FILE, "image_id", *layout.inputs, *filter(None, [layout.id_column]), *names.ID]
    for name in names.among(others, wanted) or others[:1]:
        if name not in texts and not (items.by_position and name in shared.values()):
            matches.append(Match([name], list(map(finder.named, columns.strings(table[name]))), False))
    best = max(matches, key=_worth, default=None)
    if best and items.by_position and not best.by_content and best.columns[0] not in shared.values():
        _require_positions(file, best, items)
    return best


def _worth(match: Match) -> int:
    return sum(len(rows) == 1 or (bool(rows) and match.by_content) for rows in match.found)


def _require_positions(file: LabelFile, match: Match, items: Items) -> None:
    """Numbers are taken for the positions of rows only where they can be nothing else."""
    name, header = match.columns[0], file.table.column_names
    values = columns.keys_in(file.table[name])
    if not any(match.found) or not all(value.isdecimal() for value in values if value):
        return
    if names.plain(name) == "position" or names.among(header, ["confidence", "reason"]) or name.isdecimal():
        return
    if names.plain(name) not in ("id", "index", "row", names.INDEX) and items.layout.inputs:
        raise InputError(
            f"{file.path} names its items by {name!r}, a column that the data lacks. Add it to the data, or give the "
            "data's name for it to both files. If the numbers count the rows from 0, call the column 'position'."
        )
    for own, keys in items.keys.items():
        if {*values} - {""} <= {*keys.values()} and any(key != place for place, key in keys.items()):
            raise InputError(
                f"The column {name!r} of {file.path} may count the rows from 0, or be the data's {own!r}. "
                f"Call it 'position' for the first. For the second, name both alike or give --id-column."
            )


def _entries(file: LabelFile, finder: Finder, known: Sequence[str] | None) -> tuple[list[Entry], list[str]]:
    """The rows that have a label, and notes."""
    layout = finder.items.layout
    table, refused = verdicts.take_out(file.table, Request(layout, known))
    if not (header := table.column_names):
        return [], []
    label = roles.label_column(header, layout.label_column)
    match = _match(file, table, [name for name in header if name != label], finder)
    if match and not label:
        rest = [name for name in header if name not in (*match.columns, names.INDEX)]
        if len(rest) == 1 and not columns.is_prose(table[rest[0]]):
            label = rest[0]
        elif rest and verdicts.one_hot_columns(table.select(rest), partly_blank=False) == rest:
            table, label = verdicts.with_one_label_column(table, rest), "label"
    if not (match and label):
        raise NoLabelColumn(
            f"Cannot tell the ids and labels among the columns of {file.path} ({listing(header)}). Name them 'id' and "
            "'label', or give --id-column and --label-column. Save another tool's export as such a table."
        )
    key = match.columns[0]
    rows = list(zip(columns.strings(table[key]), match.found, map(refused.get, range(len(table))), strict=True))
    labels = columns.labels_in(table[label])
    if not names.among(header, names.USUAL) and (first := finder.named(key)):  # There is no header row.
        rows, labels = [(key, first, None), *rows], [*class_names([label]), *labels]
    labels, notes = without_placeholders(resolve_minus_one(labels, layout, known, partial=True), layout, known)

    is_ours = bool(file.marks)
    # What a person labeled at our request is meant for training, wherever it lies.
    held_out = set() if is_ours or known is not None else for_testing(finder.items)

    def problem(fits: list[int]) -> str | None:
        if not fits:
            return GONE if is_ours else "no readable item has this id"
        if len(fits) > 1 and not match.by_content:
            return f"fits {len(fits)} items: {listing(finder.items.ids[row] for row in fits[:3])}"
        return verdicts.FOR_TESTING if fits[0] in held_out else None

    entries = zip(rows, labels, strict=True)
    return [Entry(name, given, fits, why or problem(fits)) for (name, fits, why), given in entries if given], notes


def with_labels(items: Items, files: Sequence[LabelFile], known: Sequence[str] | None, *, from_folders: bool) -> Items:
    """Add the files' labels. A row that cannot be used is listed, and an item whose labels conflict gets none."""
    if any(file.marks for file in files):
        items = items.hashed()
    finder, entries = Finder(items), list[Entry]()
    for file in files:
        try:
            added, notes = _entries(file, finder, known)
        except NoLabelColumn:
            if file.path.name not in METADATA or (len(items.classes) < 2 and len(files) == 1):
                raise
            added, notes = [], [f"{file.path} has no column of labels, so it is not used."]
        if added and not any(entry.rows for entry in added):
            raise InputError(
                f"No row of {file.path} names an item: their content has changed, or this is other data. If its ids "
                f"still fit, delete its column '{MARK}'."
                if file.marks
                else f"No row of {file.path} names an item: it has ids such as {added[0].name[:60]!r}, and the data "
                f"has {items.ids[0]!r}. Give the same ids in both."
            )
        items, entries = items.noting(*notes), entries + added
    if from_folders and _folders_are_not_classes(items, entries):
        note = "The label file names none of the folders as a class, so the folders are not taken for classes."
        items = replace(items.noting(note), labels=[None] * len(items), named=frozenset())

    kept = [*(known or ()), *items.layout.keep_class]
    several = several_labels([*items.labels, *(entry.label for entry in entries)], kept)
    problems = []
    claims: dict[int, dict[str, str]] = defaultdict(dict)
    for name, label, rows, problem in entries:
        if problem := SEVERAL if label in several else problem:
            problems.append(LabelProblem(name, label, problem))
        for row in [] if problem else rows:
            claims[row][class_key(label)] = label

    labels, named = list(items.labels), {entry.label for entry in entries} - several
    for row, claimed in claims.items():
        if (own := labels[row]) is not None:
            claimed[class_key(own)] = own
        labels[row] = next(iter(claimed.values())) if len(claimed) == 1 else None
        if len(claimed) > 1:
            named.update(claimed.values())
            problems.append(LabelProblem(items.ids[row], " / ".join(claimed.values()), "conflicting labels"))
    return replace(items, labels=labels, label_problems=(*items.label_problems, *problems), named=items.named | named)


def _folders_are_not_classes(items: Items, entries: Sequence[Entry]) -> bool:
    """As with `images/` or `2024/`: the file gives files in them classes, and never a folder's name."""
    folders, given = set(map(class_key, items.classes)), {class_key(entry.label) for entry in entries}
    labels_inside = any(items.labels[row] for entry in entries for row in entry.rows)
    return labels_inside and len(given) >= min(len(folders), 2) and not folders & given
