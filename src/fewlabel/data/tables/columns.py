"""Finding a table's ids, labels and inputs, and making items of its rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.data.arrays import feature_items
from fewlabel.data.classes import class_names, resolve_minus_one
from fewlabel.data.files import commonest_kind, kind_of
from fewlabel.data.items import Items, Kind, Layout, Request, Source
from fewlabel.data.tables import cells, features, names
from fewlabel.data.texts import tidy
from fewlabel.errors import InputError
from fewlabel.sheets import from_text

AUDIO_SIGNATURES = re.compile(rb"RIFF....WAVE|fLaC|ID3|OggS|FORM|\xff[\xe0-\xfe]", re.DOTALL)
PROSE_LENGTH = 40
"""A column of distinct values that are this long on average is what the table is about."""
TOOL_COLUMNS = ("annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement")
"""Label Studio's, in whose tables `id` is the number of a task."""


def without_tool_columns(table: pa.Table) -> pa.Table:
    if not names.among(table.column_names, ["annotation_id"]):
        return table
    return table.drop_columns(names.among(table.column_names, ["id", *TOOL_COLUMNS]))


def required(table: pa.Table, wanted: Sequence[str], source: str) -> list[str]:
    """The table's own spelling of columns that the user or the model names."""
    present = set(map(names.plain, table.column_names))
    for name in wanted:
        if names.plain(name) not in present:
            raise InputError(
                f"The column {name!r} is missing from {source}, which has {listing(table.column_names)}. Add it."
            )
    return names.among(table.column_names, wanted)


def listing(columns: Sequence[str]) -> str:
    return ", ".join(repr(name[:30]) for name in columns[:12]) + ", ..." * (len(columns) > 12)


def label_column(columns: Sequence[str], preferred: str | None) -> str | None:
    for wanted in ([preferred] if preferred else [], names.LABEL, names.OTHER_LABEL):
        if len(found := names.among(columns, wanted)) == 1:
            return found[0]
    return None


def strings(column: pa.ChunkedArray) -> list[str]:
    return ["" if value is None else from_text(str(value).strip()) for value in column.to_pylist()]


def labels_in(column: pa.ChunkedArray) -> list[str | None]:
    return class_names(from_text(value) if isinstance(value, str) else value for value in column.to_pylist())


def table_items(table: pa.Table, source: str, folder: Path, request: Request) -> Items:
    """Paths in the table start from `folder`."""
    table, layout = without_tool_columns(table), request.layout
    if not table.num_rows:
        return Items([], [], [], Layout("texts"))
    if not (layout.kind or request.has_label_files):
        required(table, list(filter(None, [layout.id_column, layout.label_column])), source)
    named_inputs = set(names.among(table.column_names, layout.inputs))
    free = [name for name in table.column_names if name not in named_inputs]
    id_column = next(iter(names.among(free, [*filter(None, [layout.id_column]), *names.ID])), None)
    label = _own_labels(table.select([name for name in free if name != id_column]), source, request)
    candidates = [name for name in table.column_names if name not in (id_column, label)]
    files_as_ids = [id_column] if id_column and not candidates and _file_kind(table[id_column]) else []
    kind, inputs = _inputs(table, candidates or files_as_ids, layout, source)
    unused = sorted(set(candidates) - set(inputs), key=candidates.index)
    if not (label or request.has_label_files) and kind != "features" and len(unused) == 1:
        label = unused.pop() if 0 < _blank_share(table[unused[0]]) < 1 else None

    ids = _ids(table[id_column]) if id_column else list(map(str, range(len(table))))
    labels: list[str | None] = [None] * len(table)
    if label and request.labeled:
        labels = resolve_minus_one(labels_in(table[label]), request.classes, partial=request.has_label_files)
    found = replace(
        layout,
        id_column=id_column or layout.id_column,
        label_column=label or layout.label_column,
        inputs=inputs,
        holds_paths=layout.holds_paths if layout.kind and named_inputs else bool(_file_kind(table[inputs[0]])),
    )
    if kind == "features":
        mark = features.table_mark(table)
        # A model that was trained on an array has no names for its features.
        found = layout if layout.kind and layout.inputs else features.learn_layout(table, found, mark)
        items = feature_items(ids, labels, features.encode(table, found, ids, mark), found)
    else:
        content = _content(table.select(inputs), folder if found.holds_paths or kind != "texts" else None)
        empty = {row: "the row's input is empty" for row, value in enumerate(content) if not value}
        items = Items(ids, labels, content, replace(found, kind=kind)).skip(empty)
    if layout.kind:
        return items
    roles = [f"{kind} from {listing(inputs)}", *([f"labels from {label!r}"] if label else [])]
    return items.noting(f"Reading {' and '.join(roles)}." + f" Not used: {listing(unused)}." * bool(unused))


def _own_labels(table: pa.Table, source: str, request: Request) -> str | None:
    """A full column with a name such as `category` may be a feature, if the labels could be somewhere else."""
    layout = request.layout
    label = label_column(table.column_names, layout.label_column)
    certain = [*names.LABEL, *filter(None, [layout.label_column])]
    if not label or layout.kind or names.among([label], certain) or _blank_share(table[label]):
        return label
    for other in (name for name in table.column_names if 0.5 < _blank_share(table[name]) < 1):
        if request.labeled and not request.has_label_files:
            raise InputError(f"The labels of {source} may be {label!r} or {other!r}. Name one with --label-column.")
    return None if request.has_label_files else label


def _inputs(table: pa.Table, candidates: list[str], layout: Layout, source: str) -> tuple[Kind, list[str]]:
    if layout.inputs and (
        not layout.kind or names.among(table.column_names, layout.inputs) or layout.kind == "features"
    ):
        chosen = required(table, layout.inputs, source)
        all_prose = all(is_prose(table[name]) for name in chosen)
        return layout.kind or _file_kind(table[chosen[0]]) or ("texts" if all_prose else "features"), chosen

    if files := {name: kind for name in candidates if (kind := _file_kind(table[name]))}:
        chosen = list(files) if len(files) == 1 else names.among(files, names.FILE)[:1]
        if not chosen:
            raise InputError(f"{source} has files in the columns {listing(list(files))}. Name one with --input-column.")
        return files[chosen[0]], chosen
    # Beside a column of vectors, the others describe the row and are not features.
    if layout.kind != "texts" and (vectors := [name for name in candidates if cells.is_vector(table[name].type)]):
        return "features", vectors

    texts = [name for name in candidates if cells.is_text(table[name].type)]
    if named := names.among(texts, names.TEXT[:1]):
        return "texts", named
    prose = [name for name in texts if is_prose(table[name])]
    long = [name for name in prose if _mean_length(table[name]) >= PROSE_LENGTH or names.among([name], names.TEXT)]
    if long or (prose and 2 * len(prose) >= len(candidates)):
        chosen = [name for name in prose if name in long or _mean_length(table[name]) >= PROSE_LENGTH / 2] or prose
        if len(table.column_names) == 1 and not names.among(chosen, names.TEXT):
            raise InputError(
                f"The first line of {source} may be a text and not a header. Put a line 'text' above the texts."
            )
        return "texts", chosen

    mark = features.table_mark(table)
    # A column such as `true_label` or `label_name` would give the answer away.
    flat = [name for name in candidates if not pa.types.is_nested(table[name].type)]
    flat = [name for name in flat if "label" not in names.plain(name).split("_")]
    if not (usable := [name for name in flat if not features.identifies_rows(name, table[name], mark)]):
        raise InputError(f"{source} has no column of texts, files or features. Name one with --input-column.")
    if all(re.fullmatch(r"[+-]?\d*[.,]\d+", name) for name in usable):
        raise InputError(f"The first line of {source} holds numbers. Put a header row above it.")
    return "features", usable


def _filled(column: pa.ChunkedArray) -> list[str]:
    return list(filter(None, strings(cells.sample(column, 200))))


def _mean_length(column: pa.ChunkedArray) -> float:
    return sum(map(len, values := _filled(column))) / max(len(values), 1)


def is_prose(column: pa.ChunkedArray) -> bool:
    """Whether it holds mostly distinct values that are neither numbers nor single words or codes."""
    if not cells.is_text(column.type) or cells.holds_numbers(column, "."):
        return False
    values = _filled(column)
    if 2 * sum(bool(re.search(r"\d{4}", value)) and len(value) < 20 for value in values) > len(values):
        return False  # Dates, such as 5 March 2024.
    wordy = sum(bool(re.search(r"[^\W\d]\S* |[^\x00-\u0dff]", value)) for value in values)
    return 2 * wordy > len(values) and (2 * len(set(values)) > len(values) or _mean_length(column) >= PROSE_LENGTH)


def _blank_share(column: pa.ChunkedArray) -> float:
    if not cells.is_text(column.type):
        return pc.mean(column.is_null(nan_is_null=True)).as_py()
    return pc.mean(pc.equal(pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null("")), "")).as_py()


def _file_kind(column: pa.ChunkedArray) -> Kind | None:
    if cells.is_embedded_file(column.type):
        first = next(filter(None, _embedded(column.drop_null()[:20])), b"")
        return "audio" if AUDIO_SIGNATURES.match(first) and not first.startswith(b"\xff\xd8") else "images"
    values = _filled(column) if cells.is_text(column.type) else []
    return commonest_kind(values) if 2 * sum(map(bool, map(kind_of, values))) > len(values) else None


def _embedded(column: pa.ChunkedArray) -> list[bytes | None]:
    return (pc.struct_field(column, "bytes") if pa.types.is_struct(column.type) else column).to_pylist()


def _content(inputs: pa.Table, folder: Path | None) -> list[Source]:
    """Each row's file, or without a `folder` its text, or an empty value."""
    if cells.is_embedded_file(inputs[0].type):
        return [file or b"" for file in _embedded(inputs[0])]
    if folder:
        return [name and folder / Path(name.replace("\\", "/")) for name in strings(inputs[0])]
    return [tidy(" ".join(row)) for row in zip(*map(strings, inputs.columns), strict=True)]


def _ids(column: pa.ChunkedArray) -> list[str]:
    ids = strings(column)
    for name, count in Counter(ids).most_common(1):
        if count > 1:
            raise InputError(f"The id {name!r} stands in {count} rows. Make the ids distinct, or drop the column.")
    return ids
