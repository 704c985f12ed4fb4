"""What the cells of one column hold."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING = pa.array(
    [
        *("", "na", "n/a", "nan", "nat", "null", "none", "?", "-", "--", ".", "\u2013", "\u2014"),
        *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
    ]
)
MAX_LEVELS = 10
_WHOLE = r"(\d+|[1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}})"
_GROUPED = r"^[+-]?((" + _WHOLE + r"({mark}\d*)?|{mark}\d+)(e[+-]?\d+)?|inf|infinity)$"
NUMBER = {".": _GROUPED.format(group=",", mark=r"\."), ",": _GROUPED.format(group=r"\.", mark=",")}
"""The pattern of a number for each decimal mark."""
type Column = pa.ChunkedArray


def is_number(kind: pa.DataType) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal
    return any(test(kind) for test in tests)


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_vector(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return is_list and is_number(kind.value_type)


def is_embedded_file(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def sample(column: Column, size: int = 2000) -> Column:
    return column if len(column) <= size else column.take(np.arange(0, len(column), len(column) // size))


def present(column: Column) -> Column:
    """In lower case and trimmed, with null for the usual ways of writing that a value is missing."""
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(column.cast(pa.string()), "NFKC")))
    return pc.if_else(pc.is_in(cells, MISSING), None, cells)


def _bare(cells: Column) -> Column:
    """Without the signs that a spreadsheet's formats put around a number."""
    cells = pc.replace_substring_regex(cells, r"[\s\x{a0}\x{202f}\x{2009}'\x{2019}$€£¥%]", "")
    return pc.replace_substring_regex(pc.replace_substring(cells, "\u2212", "-"), r"^\((.+)\)$|^(.+)-$", r"-\1\2")


def decimal_mark(columns: Iterable[Column], default: str) -> str:
    """The mark under which more of these cells are numbers."""
    cells = _bare(present(pa.chunked_array([chunk for column in columns for chunk in column.chunks], pa.string())))
    counts = {mark: pc.sum(pc.match_substring_regex(cells, pattern)).as_py() or 0 for mark, pattern in NUMBER.items()}
    return max(counts, key=lambda mark: (counts[mark], mark == default))


def numbers(column: Column, mark: str) -> tuple[np.ndarray, np.ndarray]:
    """The values with NaN where there is none, and the rows that hold something else."""
    nothing = np.empty(0, dtype=np.int64)
    if is_number(column.type):
        return column.cast(pa.float64(), safe=False).to_numpy(), nothing
    if mark == ".":
        try:
            return column.cast(pa.float64()).to_numpy(), nothing
        except pa.ArrowException:
            pass  # Not every cell is a plain number.
    cells = present(column)
    bare = _bare(cells)
    mark = decimal_mark([sample(cells)], mark)
    valid = pc.if_else(pc.match_substring_regex(bare, NUMBER[mark]), bare, None)
    plain = pc.replace_substring(pc.replace_substring(valid, "," if mark == "." else ".", ""), ",", ".")
    values = plain.cast(pa.float64()).to_numpy()
    return values, np.flatnonzero(np.isnan(values) & cells.is_valid().to_numpy())


def holds_numbers(column: Column, mark: str) -> bool:
    """Whether nearly all cells are numbers. Codes such as 007 are not, nor are a few levels such as 1, 2 and 3+."""
    if not is_text(column.type):
        return is_number(column.type)
    column = sample(column)
    values, odd = numbers(column, mark)
    is_code = pc.any(pc.match_substring_regex(column, r"^\s*0\d+\s*$")).as_py()
    are_levels = len(odd) and pc.count_distinct(column).as_py() <= min(MAX_LEVELS, len(column) / 2)
    return not (is_code or are_levels) and int(np.count_nonzero(~np.isnan(values))) > 3 * len(odd)
