"""Tables that programs write as records: JSON and JSON Lines."""

import json
from pathlib import Path
from typing import Any

import pyarrow as pa

from fewlabel.data.files import to_text
from fewlabel.data.tables.names import plain


def read_json(path: Path) -> list[dict[str, Any]]:
    """One object after another, or a list of them."""
    text, decoder, records, position = to_text(path.read_bytes()), json.JSONDecoder(strict=False), [], 0
    while (position := json.decoder.WHITESPACE.match(text, position).end()) < len(text):  # type: ignore[attr-defined]
        value, position = decoder.raw_decode(text, position)
        records += value if isinstance(value, list) else [value]
    if not all(isinstance(record, dict) for record in records):
        raise ValueError("it is not a list of objects")
    return records


def from_records(records: list[dict[str, Any]]) -> pa.Table:
    """Keys that differ only in case or spacing are one column."""
    keys = dict.fromkeys(key for record in records for key in record)
    first_spelling = {plain(key): key for key in reversed(keys)}
    name_of = {key: first_spelling[plain(key)] for key in keys}
    columns: dict[str, list[Any]] = {name: [None] * len(records) for name in name_of.values()}
    for row, record in enumerate(records):
        for key, value in record.items():
            if value is not None:
                columns[name_of[key]][row] = value
    return pa.table({name: _column(values) for name, values in columns.items()})


def _column(values: list[Any]) -> pa.Array:
    """Numbers or vectors if they all are, and otherwise text."""
    types = {type(value) for value in values} - {type(None)}
    inside = {type(entry) for value in values for entry in value or ()} if types == {list} else set()
    if inside and inside <= {int, float}:
        return pa.array(values)
    if float in types and types <= {int, float}:
        return pa.array([None if value is None else float(value) for value in values])
    return pa.array([None if value is None else str(value).encode(errors="replace") for value in values], pa.string())
