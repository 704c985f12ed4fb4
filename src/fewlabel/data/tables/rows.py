"""A table's rows as items."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from fewlabel.common.errors import InputError, listing
from fewlabel.data.arrays import feature_items
from fewlabel.data.items import Items, Layout, Request, Source
from fewlabel.data.placeholders import resolve_minus_one
from fewlabel.data.tables import beside, cells, columns, features, names, roles, verdicts
from fewlabel.data.texts import tidy


def table_items(table: pa.Table, source: str, folder: Path, request: Request) -> Items:
    """Paths in the table start from `folder`."""
    layout, whole = request.layout, verdicts.without_tool_columns(table)
    blank = columns.blank_rows(whole.drop_columns(names.among(whole.column_names, [names.INDEX])))
    if blank.all():
        return Items([], [], [], Layout("texts"))
    whole = whole.filter(~blank) if blank.any() else whole
    table, refused = verdicts.take_out(whole.drop_columns(names.among(whole.column_names, [names.INDEX])), request)
    if not (layout.kind or request.has_label_files):
        roles.required(table, list(filter(None, [layout.id_column, layout.label_column])), source)

    named_inputs = names.among(table.column_names, layout.inputs)
    free = [name for name in table.column_names if name not in named_inputs]
    id_column = roles.id_column(table, free, request)
    free = [name for name in free if name != id_column]
    label = roles.own_labels(table.select(free), source, request)
    if not label and (one_hot := verdicts.one_hot_columns(table.select(free), partly_blank=True)):
        table, label = verdicts.with_one_label_column(table, one_hot), "label"
    candidates = [name for name in table.column_names if name not in (id_column, label)]
    files_as_ids = [id_column] if id_column and not candidates and columns.file_kind(table[id_column]) else []
    kind, inputs = roles.inputs(table, candidates or files_as_ids, layout, source)
    unused = [name for name in candidates if name not in inputs]
    if not (label or request.has_label_files) and kind != "features" and len(unused) == 1:
        label = unused.pop() if 0 < columns.blanks(table[unused[0]]).mean() < 1 else None

    ids = _ids(table[id_column]) if id_column else list(map(str, np.flatnonzero(~blank).tolist()))
    found = replace(
        layout,
        id_column=id_column or layout.id_column,
        label_column=label or layout.label_column,
        inputs=inputs,
        holds_paths=layout.holds_paths if layout.kind and named_inputs else bool(columns.file_kind(table[inputs[0]])),
    )
    labels: list[str | None] = [None] * len(table)
    if label and request.labeled:
        labels = columns.labels_in(table[label])
        labels = resolve_minus_one(labels, layout, request.classes, partial=request.has_label_files)
    items = Items(ids, labels, [], replace(found, kind=kind), by_position=not id_column).refusing(refused)
    if kind == "features":
        items = _with_features(items, table, layout, source)
    else:
        content = _content(table.select(inputs), folder if found.holds_paths or kind != "texts" else None)
        empty = {row: "the row's input is empty" for row, value in enumerate(content) if not value}
        if not layout.kind:
            offered = [name for name in unused if name in named_inputs or not layout.inputs]
            items = replace(items, layout=beside.learn_beside(items, table, offered, named=bool(layout.inputs)))
        items = beside.with_beside(replace(items, content=content), table).skip(empty)

    wanted = [name for header in request.label_headers for name in names.among(whole.column_names, header)]
    if request.label_headers and not id_column:
        others = (name for name in whole.column_names if name not in (*items.layout.inputs, label))
        wanted += [name for name in others if names.is_key_name(name) and roles.is_key(whole[name])]
    keys = {name: dict(zip(ids, columns.keys_in(whole[name]), strict=True)) for name in {*wanted} - {label}}
    gaps = {} if id_column else dict.fromkeys(map(str, np.flatnonzero(blank).tolist()), "the row is empty")
    items = replace(items, keys=keys, skipped=gaps | items.skipped)
    if layout.kind:
        return items
    used = [name for name in inputs if name in items.layout.inputs]
    also = [name for name in unused if name in (*items.layout.beside, *items.layout.captions)]
    unused = [name for name in unused if name not in also]
    parts = [
        f"{kind} from {listing(used)}{f', with {listing(also)},' if also else ''}",
        *([f"labels from {label!r}"] if label else []),
    ]
    note = f"Reading {' and '.join(parts).rstrip(',')}." + (f" Not used: {listing(unused)}." if unused else "")
    return replace(items, notes=(note, *items.notes))


def _with_features(items: Items, table: pa.Table, asked: Layout, source: str) -> Items:
    # A model that was trained on an array has no names for its features.
    learned = bool(asked.kind and asked.inputs)
    layout = replace(asked, kind="features") if learned else items.layout
    parsed = features.parse(table, layout, items.ids, learned=learned)
    if learned:
        features.require_filled(parsed, layout, source)
    else:
        left_out = [] if asked.inputs or asked.kind else features.following_order(parsed)
        if left_out:
            cause = f"{listing(left_out)} only tell{'s' * (len(left_out) == 1)} where a row stands"
            if len(left_out) == len(parsed):
                raise InputError(f"{source} has no features: {cause}. If that is wrong, use --input-column.")
            items = items.noting(f"Left out: {cause}. --input-column overrules that.")
        layout = features.learn_layout(parsed, replace(layout, inputs=[n for n in layout.inputs if n not in left_out]))
    matrix = features.encode(parsed, layout)
    matrix[np.logical_and.reduce([parsed[name].empty for name in layout.inputs])] = np.nan
    return feature_items(replace(items, layout=layout, row_marks=features.row_marks(parsed, layout.inputs)), matrix)


def _content(inputs: pa.Table, folder: Path | None) -> list[Source]:
    """Each row's file, or without a `folder` its text, or an empty value."""
    if cells.is_embedded_file(inputs[0].type):
        return [file or b"" for file in columns.embedded(inputs[0])]
    if folder:
        return [name and folder / Path(name.replace("\\", "/")) for name in columns.strings(inputs[0])]
    return [tidy(" ".join(row)) for row in zip(*map(columns.strings, inputs.columns), strict=True)]


def _ids(column: pa.ChunkedArray) -> list[str]:
    ids = columns.strings(column)
    name, count = Counter(ids).most_common(1)[0]
    if count > 1:
        raise InputError(f"The id {name!r} stands in {count} rows. Make the ids distinct, or drop the column.")
    return ids
