"""Numeric and categorical columns as one matrix."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.data.items import Layout
from fewlabel.data.tables import cells
from fewlabel.errors import InputError

MAX_CATEGORIES = 100


def table_mark(table: pa.Table) -> str:
    """The decimal mark that the table shows. Where 1,234 is all there is, semicolons mean a decimal comma."""
    texts = [cells.sample(column).cast(pa.string()) for column in table.columns[:50] if cells.is_text(column.type)]
    return cells.decimal_mark(texts, "," if (table.schema.metadata or {}).get(b"delimiter") == b";" else ".")


def identifies_rows(name: str, column: pa.ChunkedArray, mark: str) -> bool:
    """Whether it is a column such as names or `customer_id`, whose values say nothing about another row."""
    if cells.is_vector(column.type):
        return False
    if cells.holds_numbers(column, mark):
        is_id = re.search(r"(?i:(^|[\s_-])id|^index)$|[a-z]I[dD]$", name)
        return bool(is_id) and pc.count_distinct(column).as_py() == len(column)
    values = cells.present(column).drop_null()
    return not len(values) or pc.count_distinct(values).as_py() > max(0.9 * len(values), 10)


def learn_layout(table: pa.Table, layout: Layout, mark: str) -> Layout:
    """Decide which inputs are categorical, and which numeric ones have gaps."""
    categories, gaps = {}, []
    for name in layout.inputs:
        if cells.holds_numbers(table[name], mark):
            gaps += [name] * bool(np.isnan(cells.numbers(table[name], mark)[0]).any())
        elif not cells.is_vector(table[name].type):
            counts = Counter(_categories(table[name]))
            categories[name] = sorted(sorted(counts, key=lambda value: (-counts[value], value))[:MAX_CATEGORIES])
    return replace(layout, kind="features", categories=categories, gaps=gaps)


def encode(table: pa.Table, columns: Sequence[str], layout: Layout, ids: Sequence[str], mark: str) -> np.ndarray:
    """`columns` are the table's names for `layout.inputs`."""
    blocks = []
    for name, column in zip(layout.inputs, table.select(columns).columns, strict=True):
        if name in layout.categories:
            number = {value: index for index, value in enumerate(layout.categories[name])}
            codes = np.array([number.get(value, -1) for value in _categories(column)])
            blocks.append(codes[:, None] == np.arange(len(number)))
        elif cells.is_vector(column.type):
            blocks.append(_vectors(column, name))
        else:
            values, odd = cells.numbers(column, mark)
            for row in odd[:1].tolist():
                raise InputError(
                    f"The column {name!r} holds numbers, but the row with id {ids[row]} has {column[row].as_py()!r}. "
                    "Write a number there, or leave the cell empty."
                )
            blocks += [values[:, None], *[np.isnan(values)[:, None]] * (name in layout.gaps)]
    with np.errstate(over="ignore"):
        return np.concatenate(blocks, axis=1, dtype=np.float32)


def _categories(column: pa.ChunkedArray) -> list[str]:
    """Whatever their case. Only an empty cell is missing, which is a category too: `NA` may be a region."""
    values = ["" if value is None else str(value) for value in column.to_pylist()]
    keys = {value: " ".join(unicodedata.normalize("NFC", value).casefold().split()) for value in set(values)}
    return [keys[value] for value in values]


def _vectors(column: pa.ChunkedArray, name: str) -> np.ndarray:
    present = column.is_valid().to_numpy()
    widths = pc.unique(pc.list_value_length(column).drop_null()).to_pylist()
    if len(widths) != 1 or not widths[0]:
        raise InputError(f"The vectors in the column {name!r} are empty or differ in length. Give them all one length.")
    matrix = np.full((len(column), widths[0]), np.nan, dtype=np.float32)
    matrix[present] = pc.list_flatten(column).cast(pa.float32(), safe=False).to_numpy().reshape(-1, widths[0])
    return matrix
