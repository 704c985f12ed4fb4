"""A table that the user asked for, in the format that its name says. It never replaces a person's work unasked."""

import io
import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from fewlabel.common import run_folder, sheets, storage
from fewlabel.common.errors import InputError, needs_extra

Columns = Mapping[str, Sequence[Any]]
SHEET_ROWS = 2**20 - 1


def records(columns: Columns) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _parquet(columns: Columns) -> bytes:
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(
        pa.table({name: list(map(_encodable, cells)) for name, cells in columns.items()}), file := io.BytesIO()
    )
    return file.getvalue()


def _workbook(columns: Columns) -> bytes:
    with needs_extra("excel", "Writing xlsx files"):
        from openpyxl import Workbook
        from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell
    if max(map(len, columns.values())) > SHEET_ROWS:
        raise InputError(f"An xlsx sheet holds at most {SHEET_ROWS:,} rows. Name a .csv or .parquet file.")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("Labels")

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = Cell(sheet, 1, 1, ILLEGAL_CHARACTERS_RE.sub(" ", _encodable(value)))
        text.data_type = "s"  # Never a formula.
        return text

    for row in (columns, *zip(*columns.values(), strict=True)):
        sheet.append(list(map(cell, row)))
    book.save(file := io.BytesIO())
    return file.getvalue()


def _encodable(value: Any) -> Any:
    """A file's name may hold bytes that are no text."""
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


FORMATS: dict[str, Callable[[Columns], bytes]] = {
    **dict.fromkeys((".csv", ".txt", ""), sheets.as_csv),
    ".tsv": partial(sheets.as_csv, delimiter="\t"),
    ".xlsx": _workbook,
    ".parquet": _parquet,
    ".jsonl": lambda columns: "".join(json.dumps(record) + "\n" for record in records(columns)).encode(),
    ".json": lambda columns: json.dumps(records(columns), indent=1).encode(),
}


def prepare(path: Path, *, overwrite: bool) -> None:
    """Refuse now what `write` could not or should not do after the work."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --out the name of a file, such as labels.csv.")
    if path.suffix.lower() not in FORMATS:
        raise InputError(
            f"Cannot write a {path.suffix} file. End --out with one of {', '.join(filter(None, FORMATS))}."
        )
    if path.name in run_folder.ENTRIES and run_folder.is_run(path.parent):
        raise InputError(f"{path} is part of a run. Choose another --out.")
    FORMATS[path.suffix.lower()]({"id": []})
    if not overwrite and storage.holds_work(path):
        raise InputError(
            f"{path} holds labels, edits or other data. Choose another --out, or pass --overwrite to lose them."
        )
    path.parent.mkdir(parents=True, exist_ok=True)


def write(path: Path, columns: Columns) -> None:
    storage.write_sealed(path, FORMATS[path.suffix.lower()](columns))
