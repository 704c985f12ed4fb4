"""Tables that people save from a spreadsheet or type: CSV, TSV and xlsx. Every cell is read as text."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import dropwhile, islice, repeat, tee
from pathlib import Path
from typing import Any

import pyarrow as pa

from fewlabel.common.errors import InputError, needs_extra
from fewlabel.data.files import refuse_zip_bomb, to_text
from fewlabel.data.tables.names import plain

Rows = Iterator[tuple[int, list[str]]]
"""Rows with their line numbers."""
HEAD = 50
CHUNK_CELLS = 2**19


def read_delimited(path: Path, expected: Collection[str]) -> pa.Table:
    text = to_text(path.read_bytes())
    if hint := re.match(r'"?sep=(.)"?[\r\n]', text):
        text = text[hint.end() - 1 :]
    signs = "\t,;|" if path.suffix.lower() in (".tsv", ".tab") else ",;\t|"
    limit = csv.field_size_limit(2**31 - 1)
    try:
        delimiter = hint[1] if hint else max(signs, key=lambda sign: _fit(text[: 2**20], sign, expected))
        try:
            table = _to_table(path, _split(text, delimiter, csv.QUOTE_MINIMAL, strict=True), expected)
        except csv.Error:
            if delimiter != "\t":
                raise
            # Tab-separated files are often written without quoting, so a quote is then just a character.
            table = _to_table(path, _split(text, delimiter, csv.QUOTE_NONE, strict=True), expected)
    finally:
        csv.field_size_limit(limit)
    return table.replace_schema_metadata({"delimiter": delimiter})


def _split(text: str, delimiter: str, quoting: Any, *, strict: bool) -> Rows:
    # StringIO would take four bytes for each character.
    lines, line = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline=""), 1
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, strict=strict, skipinitialspace=True)
    try:
        for row in reader:
            if not (len(row) == 1 and re.fullmatch(r"```\w*", row[0])):
                yield line, row
            line = reader.line_num + 1
    except csv.Error:
        raise csv.Error(f"the row at line {line:,} has a quote that is not closed or not doubled") from None


def _head(rows: Rows) -> list[tuple[int, list[str]]]:
    """The first rows that are not blank."""
    return list(islice((entry for entry in rows if any(map(str.strip, entry[1]))), HEAD))


def _fit(text: str, delimiter: str, expected: Collection[str]) -> tuple[bool, bool, float]:
    """Whether a delimiter gives a header with a known name, one of several cells, and rows to match."""
    rows = [row for _, row in _head(_split(text, delimiter, csv.QUOTE_MINIMAL, strict=False))]
    header, *body = rows[_header_position(rows, expected) :] or [[]]
    alike = sum(len(row) == len(header) for row in body) / max(len(body), 1)
    return any(plain(cell) in expected for cell in header), len(header) > 1, alike


def _header_position(rows: list[list[str]], expected: Collection[str]) -> int:
    """Titles and notes may stand above the header. They have fewer cells than it, or no known name."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    for position, row in enumerate(rows[:10]):
        known = sum(plain(cell) in expected for cell in row)
        wider = filled[position] > max(filled[:position], default=0)
        if known > 1 or (known and wider and (filled[position] > 1 or len(set(filled)) == 1 or not position)):
            return position
    usual = Counter(filled).most_common(1)[0][0] if rows else 0
    return next((position for position, count in enumerate(filled) if count >= max(usual - 1, min(max(filled), 2))), 0)


def _is_total(row: list[str]) -> bool:
    """A spreadsheet's closing line: the word, and then only figures, with gaps where the other columns are."""
    if plain(row[0][:20]).rstrip(":") not in ("total", "totals", "grand_total"):
        return False
    figures = [cell for cell in row[1:] if cell.strip()]
    return 0 < len(figures) < len(row) - 1 and not any(map(str.isalpha, "".join(figures)))


def _to_table(path: Path, rows: Rows, expected: Collection[str]) -> pa.Table:
    ahead, rows = tee(rows)
    if not (head := _head(ahead)):
        return pa.table({})
    del ahead  # It would keep every row in memory.
    header_line, header = head[_header_position([row for _, row in head], expected)]
    width = len(header)

    def body() -> Iterable[list[str]]:
        """An empty row between others keeps its place. An empty line is a row only where there is one column."""
        empty = 0
        for line, row in dropwhile(lambda entry: entry[0] <= header_line, rows):
            if not any(map(str.strip, row)):
                empty += len(row) > 1 or width == 1
            elif any(map(str.strip, row[width:])):
                raise InputError(
                    f"Line {line:,} of {path} has more cells than the header's {width}. "
                    "Name every column, and put quotes around text that holds the separator."
                )
            elif row != header and not _is_total(row):  # Files that were joined repeat the header.
                yield from repeat([""] * width, empty)
                yield row if len(row) == width else (row + [""] * width)[:width]
                empty = 0

    chunks: list[list[pa.Array]] = [[] for _ in header]
    remaining = iter(body())
    while block := list(islice(remaining, CHUNK_CELLS // width + 1)):
        for column, cells in zip(chunks, zip(*block, strict=True), strict=True):
            column.append(pa.array(cells, pa.string()))
    return pa.table([pa.chunked_array(column, pa.string()) for column in chunks], names=header)


def read_workbook(path: Path, expected: Collection[str], sheet: str | None) -> pa.Table:
    with needs_extra("excel", "Reading xlsx files"):
        from openpyxl import load_workbook

    def rows(page: Any) -> Rows:
        page.reset_dimensions()
        for line, values in enumerate(page.iter_rows(values_only=True), 1):
            cells = ["" if value is None else str(value) for value in values]
            yield line, cells if any(map(str.strip, cells)) else ["", ""]

    def has_known_column(page: Any) -> bool:
        head = [row for _, row in _head(rows(page))]
        return bool(head) and any(plain(cell) in expected for cell in head[_header_position(head, expected)])

    refuse_zip_bomb(path)
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # It warns of styles that it drops.
        pages = load_workbook(file, read_only=True, data_only=True).worksheets
        filled = [page for page in pages if page.sheet_state == "visible" and _head(rows(page))]
        named = [page for page in pages if sheet and plain(page.title) == plain(sheet)]
        chosen = named or [page for page in filled if has_known_column(page)] or filled
        if len(chosen) > 1 or (sheet and not named and len(filled) > 1):
            titles = ", ".join(repr(page.title) for page in filled)
            raise InputError(f"{path} has the sheets {titles}. Name one of them with --sheet.")
        return _to_table(path, rows(chosen[0]), expected) if chosen else pa.table({})
