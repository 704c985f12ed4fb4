"""What a whole column is: prose, files, keys or mostly blank."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.common.sheets import from_text
from fewlabel.data.classes import class_names
from fewlabel.data.files import commonest_kind, kind_of
from fewlabel.data.items import Kind
from fewlabel.data.tables import cells
from fewlabel.data.tables.cells import Column

AUDIO_SIGNATURES = re.compile(rb"RIFF....WAVE|fLaC|ID3|OggS|FORM|\xff[\xe0-\xfe]", re.DOTALL)
PROSE_LENGTH = 40
"""A column of distinct values that are this long on average is what the table is about."""


def strings(column: Column) -> list[str]:
    return ["" if value is None else from_text(str(value).strip()) for value in column.to_pylist()]


def labels_in(column: Column) -> list[str | None]:
    return class_names(from_text(value) if isinstance(value, str) else value for value in column.to_pylist())


def keys_in(column: Column) -> list[str]:
    """Values to join two tables on, in a form that a spreadsheet's saving does not change."""
    keys = (name or "" for name in labels_in(column))
    return [re.sub(r"^(-?)0*(\d+)(?:[.,]0*|([.,]\d*[1-9])0*)?$", r"\1\2\3", key).casefold() for key in keys]


def _filled(column: Column) -> list[str]:
    return list(filter(None, strings(cells.sample(column, 200))))


def mean_length(column: Column) -> float:
    return sum(map(len, values := _filled(column))) / max(len(values), 1)


def is_prose(column: Column) -> bool:
    """Whether it holds mostly distinct values that are neither numbers nor single words or codes."""
    if not cells.is_text(column.type) or cells.holds_numbers(column, "."):
        return False
    values = _filled(column)
    if 2 * sum(bool(re.search(r"\d{4}", value)) and len(value) < 20 for value in values) > len(values):
        return False  # Dates, such as 5 March 2024.
    wordy = sum(bool(re.search(r"[^\W\d]\S* |[^\x00-\u0dff]", value)) for value in values)
    return 2 * wordy > len(values) and (2 * len(set(values)) > len(values) or mean_length(column) >= PROSE_LENGTH)


def holds_sentences(column: Column) -> bool:
    """Whether it has too many values of too many words to be categories."""
    values = set(_filled(column)) if cells.is_text(column.type) else set()
    return len(values) > cells.MAX_LEVELS and sum(len(re.findall(r"[^\W\d]{2,}", it)) for it in values) > 4 * len(
        values
    )


def blanks(column: Column) -> np.ndarray:
    if not cells.is_text(column.type):
        return column.is_null(nan_is_null=True).to_numpy()
    return pc.equal(pc.utf8_trim_whitespace(column.cast(pa.string()).fill_null("")), "").to_numpy()


def blank_rows(table: pa.Table) -> np.ndarray:
    rows = np.ones(len(table), dtype=bool)
    for column in table.columns:
        if rows.any():
            rows &= blanks(column)
    return rows


def file_kind(column: Column) -> Kind | None:
    if cells.is_embedded_file(column.type):
        first = next(filter(None, embedded(column.drop_null()[:20])), b"")
        return "audio" if AUDIO_SIGNATURES.match(first) and not first.startswith(b"\xff\xd8") else "images"
    values = _filled(column) if cells.is_text(column.type) else []
    return commonest_kind(values) if 2 * sum(map(bool, map(kind_of, values))) > len(values) else None


def embedded(column: Column) -> list[bytes | None]:
    return (pc.struct_field(column, "bytes") if pa.types.is_struct(column.type) else column).to_pylist()
