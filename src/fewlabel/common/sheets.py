"""The tables and JSON files that we write, and read back."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from fewlabel.common.storage import write_atomically

_FORMULA, _NUMBER = re.compile(r"'*(\s*[=+\-@]|[\t\r])"), re.compile(r"[+-]?\d+(\.\d+)?")


def as_text(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell


def as_csv(columns: Mapping[str, Iterable[object]], delimiter: str = ",") -> bytes:
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter)
    writer.writerow(map(as_text, columns))
    cells = ([as_text(cell) if isinstance(cell, str) else cell for cell in column] for column in columns.values())
    writer.writerows(zip(*cells, strict=True))
    return text.getvalue().encode(errors="backslashreplace")


def write_csv(path: Path, columns: Mapping[str, Iterable[object]]) -> None:
    write_atomically(path, as_csv(columns))


def read_csv(path: Path) -> dict[str, list[str]]:
    """The columns of a table that `write_csv` wrote. Raises ValueError if it is no longer one."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            columns = zip(*filter(None, csv.reader(file)), strict=True)
            return {name: list(map(from_text, cells)) for name, *cells in columns}
    except csv.Error as error:
        raise ValueError(error) from None


def write_skipped(path: Path, skipped: Mapping[str, str]) -> None:
    write_csv(path, {"id": skipped.keys(), "reason": skipped.values()})


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, (json.dumps(value, indent=2) + "\n").encode())
