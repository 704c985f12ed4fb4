"""Numeric and categorical columns as one matrix."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.data.classes import class_key, class_names
from fewlabel.data.items import Layout
from fewlabel.data.tables import cells, names
from fewlabel.data.tables.dates import date_format, days
from fewlabel.errors import InputError

MAX_CATEGORIES = 100


def table_mark(table: pa.Table) -> str:
    """The decimal mark that the table shows. Where 1,234 is all there is, semicolons mean a decimal comma."""
    texts = [cells.sample(column).cast(pa.string()) for column in table.columns[:50] if cells.is_text(column.type)]
    return cells.decimal_mark(texts, "," if (table.schema.metadata or {}).get(b"delimiter") == b";" else ".")


def identifies_rows(name: str, column: pa.ChunkedArray, mark: str) -> bool:
    """Whether it is a column such as names or `customer_id`, whose values say nothing about another row."""
    if cells.holds_numbers(column, mark):
        is_id = re.search(r"(?i:(^|[\s_-])id|^index)$|[a-z]I[dD]$", name)
        return bool(is_id) and pc.count_distinct(column).as_py() == len(column)
    values = cells.present(column).drop_null()
    distinct = pc.count_distinct(values).as_py() > max(0.9 * len(values), 10)
    return not len(values) or (distinct and not date_format(name, column))


def learn_layout(table: pa.Table, layout: Layout, mark: str) -> Layout:
    """Decide which inputs are dates or categorical, and which others have gaps. Their order then does not matter."""
    inputs, dates, categories, gaps = sorted(layout.inputs, key=names.plain), {}, {}, []
    for name, column in zip(inputs, table.select(inputs).columns, strict=True):
        if cells.holds_numbers(column, mark):
            gaps += [name] * bool(np.isnan(cells.numbers(column, mark)[0]).any())
        elif form := date_format(name, column):
            dates[name] = form
        elif not cells.is_vector(column.type):
            counts = Counter(_categories(column))
            categories[name] = sorted(sorted(counts, key=lambda value: (-counts[value], value))[:MAX_CATEGORIES])
    return replace(layout, kind="features", inputs=inputs, dates=dates, categories=categories, gaps=gaps)


def encode(table: pa.Table, layout: Layout, ids: Sequence[str], mark: str) -> np.ndarray:
    blocks, columns = [], names.among(table.column_names, layout.inputs)
    for name, column in zip(layout.inputs, table.select(columns).columns, strict=True):
        if name in layout.categories:
            number = {value: index for index, value in enumerate(layout.categories[name])}
            codes = np.array([number.get(value, -1) for value in _categories(column)])
            blocks.append(codes[:, None] == np.arange(len(number)))
        elif cells.is_vector(column.type):
            blocks.append(_vectors(column, name))
        else:
            form = layout.dates.get(name)
            values, odd = days(column, date_format(name, column, form) or form) if form else cells.numbers(column, mark)
            for row in odd[:1].tolist():
                raise InputError(
                    f"The column {name!r} holds {'dates' if form else 'numbers'}, but the row with id {ids[row]!r} "
                    f"has {column[row].as_py()!r}. Write one there, or leave the cell empty."
                )
            blocks += [values[:, None], *[np.isnan(values)[:, None]] * (name in layout.gaps)]
    with np.errstate(over="ignore"):
        return np.concatenate(blocks, axis=1, dtype=np.float32)


def _categories(column: pa.ChunkedArray) -> list[str]:
    """Spelled as classes are. Only an empty cell is missing, which is a category too: `NA` may be a region."""
    values = class_names(column.to_pylist())
    keys = {value: class_key(value or "").lower() for value in set(values)}
    return [keys[value] for value in values]


def _vectors(column: pa.ChunkedArray, name: str) -> np.ndarray:
    present = column.is_valid().to_numpy()
    widths = pc.unique(pc.list_value_length(column).drop_null()).to_pylist()
    if len(widths) != 1 or not widths[0]:
        raise InputError(f"The vectors in the column {name!r} are empty or differ in length. Give them all one length.")
    matrix = np.full((len(column), widths[0]), np.nan, dtype=np.float32)
    matrix[present] = pc.list_flatten(column).cast(pa.float32(), safe=False).to_numpy().reshape(-1, widths[0])
    return matrix
