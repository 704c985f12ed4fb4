"""Which of a table's columns are its ids, its labels and its inputs."""

import re
from collections.abc import Sequence

import pyarrow as pa

from fewlabel.common.errors import InputError, listing
from fewlabel.data.items import Kind, Layout, Request
from fewlabel.data.tables import cells, features, names
from fewlabel.data.tables.columns import (
    PROSE_LENGTH,
    blanks,
    file_kind,
    holds_sentences,
    is_prose,
    keys_in,
    mean_length,
)


def required(table: pa.Table, wanted: Sequence[str], source: str) -> list[str]:
    """The table's own spelling of columns that the user or the model names."""
    if missing := [name for name in wanted if not names.among(table.column_names, [name])]:
        raise InputError(
            f"The column {missing[0]!r} is missing from {source}, which has {listing(table.column_names)}. Add it."
        )
    return names.among(table.column_names, wanted)


def id_column(table: pa.Table, free: Sequence[str], request: Request) -> str | None:
    """The named one, or `id`, or a key that is all that the table shares with a label file."""
    if named := names.among(free, [*filter(None, [request.layout.id_column]), *names.ID]):
        return named[0]
    shared = [found[0] for header in request.label_headers if len(found := names.among(free, header)) == 1]
    keys = (name for name in shared if names.plain(name) not in names.TEXT and is_key(table[name]))
    return next(keys, None) if len(table.column_names) > 1 else None


def is_key(column: pa.ChunkedArray) -> bool:
    if pa.types.is_nested(column.type) or file_kind(column) or mean_length(column) >= PROSE_LENGTH or is_prose(column):
        return False
    keys = keys_in(column)
    return len({*keys, ""}) > len(keys) and not any(re.fullmatch(r"-?\d+[.,]\d+", key) for key in keys[:100])


def label_column(columns: Sequence[str], preferred: str | None) -> str | None:
    for wanted in ([preferred] if preferred else [], names.LABEL, names.OTHER_LABEL):
        if len(found := names.among(columns, wanted)) == 1:
            return found[0]
    return None


def own_labels(table: pa.Table, source: str, request: Request) -> str | None:
    """A full column with a name such as `category` may be a feature, if the labels could be somewhere else."""
    layout = request.layout
    label = label_column(table.column_names, layout.label_column)
    certain = [*names.LABEL, *filter(None, [layout.label_column])]
    if not label or layout.kind or names.among([label], certain) or blanks(table[label]).any():
        return label
    if request.has_label_files:
        return None
    if request.labeled and (others := [name for name in table.column_names if 0.5 < blanks(table[name]).mean() < 1]):
        raise InputError(f"The labels of {source} may be {label!r} or {others[0]!r}. Name one with --label-column.")
    return label


def inputs(table: pa.Table, candidates: list[str], layout: Layout, source: str) -> tuple[Kind, list[str]]:
    if layout.inputs and (layout.kind in (None, "features") or names.among(table.column_names, layout.inputs)):
        chosen = required(table, layout.inputs, source)
        if kind := layout.kind or file_kind(table[chosen[0]]):
            return kind, chosen
        if all(is_prose(table[name]) for name in chosen):
            return "texts", chosen
        texts = [name for name in chosen if is_about(table, name) or holds_sentences(table[name])]
        return ("texts", _prose(table, chosen) or texts) if texts else ("features", chosen)

    if files := {name: kind for name in candidates if (kind := file_kind(table[name]))}:
        chosen = list(files) if len(files) == 1 else names.among(files, names.FILE)[:1]
        if not chosen:
            raise InputError(f"{source} has files in the columns {listing(files)}. Name one with --input-column.")
        return files[chosen[0]], chosen
    # Beside a column of vectors, the others describe the row and are not features.
    if layout.kind != "texts" and (vectors := [name for name in candidates if cells.is_vector(table[name].type)]):
        return "features", vectors
    if named := [name for name in names.among(candidates, ["text"]) if cells.is_text(table[name].type)]:
        return "texts", named
    if chosen := _prose(table, candidates):
        if len(table.column_names) == 1 and not names.among(chosen, names.TEXT):
            raise InputError(
                f"The first line of {source} may be a text and not a header. Put a line 'text' above the texts."
            )
        return "texts", chosen
    return "features", _features(table, candidates, source)


def is_about(table: pa.Table, name: str) -> bool:
    """Whether the table is about this column's texts, whatever else it has."""
    column = table[name]
    if names.plain(name) == "text":
        return cells.is_text(column.type)
    return is_prose(column) and (mean_length(column) >= PROSE_LENGTH or bool(names.among([name], names.TEXT)))


def _prose(table: pa.Table, candidates: list[str]) -> list[str]:
    """Short phrases, such as people's names, count only where there is little else."""
    main = [name for name in candidates if is_about(table, name)]
    prose = [name for name in candidates if name in main or is_prose(table[name])]
    if not main and 2 * len(prose) < len(candidates):
        return []
    return [name for name in prose if name in main or mean_length(table[name]) >= PROSE_LENGTH / 2] or prose


def gives_answer(name: str) -> bool:
    """As `true_label` or `label_name` would."""
    return "label" in names.plain(name).split("_")


def usable(table: pa.Table, candidates: list[str]) -> list[str]:
    """Those that can be features."""
    mark = features.table_mark(table)
    return [
        name
        for name in candidates
        if not (pa.types.is_nested(table[name].type) or gives_answer(name))
        and not (features.identifies_rows(name, table[name], mark) or holds_sentences(table[name]))
    ]


def _features(table: pa.Table, candidates: list[str], source: str) -> list[str]:
    if not (found := usable(table, candidates)):
        raise InputError(f"{source} has no column of texts, files or features. Name one with --input-column.")
    if all(re.fullmatch(r"[+-]?\d*[.,]\d+", name) for name in found):
        raise InputError(f"The first line of {source} holds numbers. Put a header row above it.")
    return found
