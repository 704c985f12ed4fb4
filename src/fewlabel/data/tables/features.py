"""Numeric, date and categorical columns as one matrix."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.common.errors import InputError, listing
from fewlabel.data.classes import class_key, class_names
from fewlabel.data.items import LOOSE_COLUMNS, Layout
from fewlabel.data.tables import cells, marks, names, order
from fewlabel.data.tables.dates import date_format, days

MAX_CATEGORIES, LONGEST_CATEGORY = 100, 80
FILLED, FEWEST_EMPTY = 0.8, 5
"""A column that was filled in this share of the training rows is not empty in so many new ones by chance."""


class Parsed(NamedTuple):
    """One column's values: numbers or days with NaN for a gap, vectors, or positions in `words`."""

    values: np.ndarray
    words: list[str] | None = None
    date_format: str | None = None

    @property
    def empty(self) -> np.ndarray:
        if self.words is None:
            return np.isnan(self.values if self.values.ndim == 1 else self.values[:, 0])
        return np.array([not word for word in self.words])[self.values]

    def hashes(self, name: str) -> np.ndarray:
        if self.words is not None:
            return marks.of_words(name, self.words, self.values)
        return marks.of_numbers(name, np.rint(24 * 60 * self.values) if self.date_format else self.values)


Columns = Mapping[str, Parsed]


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


def parse(table: pa.Table, layout: Layout, ids: Sequence[str], *, learned: bool) -> dict[str, Parsed]:
    """The layout's inputs, as what it says they are if it is `learned`, and otherwise as what they look like."""
    mark, parsed = table_mark(table), {}
    for name, column in zip(layout.inputs, table.select(names.among(table.column_names, layout.inputs)), strict=True):
        form = layout.dates.get(name) if learned else None
        if cells.is_vector(column.type):
            parsed[name] = Parsed(_vectors(column, name))
            continue
        if learned:
            is_category, form = name in layout.categories, form and (date_format(name, column, form) or form)
        else:
            is_category = not (cells.holds_numbers(column, mark) or (form := date_format(name, column)))
        if is_category:
            parsed[name] = _categories(column)
            continue
        values, odd = days(column, form) if form else cells.numbers(column, mark)
        if len(odd):
            raise InputError(
                f"The column {name!r} holds {'dates' if form else 'numbers'}, but the row with id {ids[odd[0]]!r} "
                f"has {column[int(odd[0])].as_py()!r}. Write one there, or leave the cell empty."
            )
        parsed[name] = Parsed(values, date_format=form)
    return parsed


def following_order(columns: Columns) -> list[str]:
    flat = {name: column for name, column in columns.items() if column.words is None and column.values.ndim == 1}
    return order.order_columns(
        {name: column.values for name, column in flat.items() if not column.date_format},
        {name: column.values for name, column in flat.items() if column.date_format},
    )


def learn_layout(columns: Columns, layout: Layout) -> Layout:
    """What later tables need to be encoded alike. The order of their columns then does not matter."""
    columns = {name: columns[name] for name in sorted(layout.inputs, key=names.plain)}
    plain = {name: column for name, column in columns.items() if column.words is None and not column.date_format}
    return replace(
        layout,
        kind="features",
        inputs=list(columns),
        dates={name: column.date_format for name, column in columns.items() if column.date_format},
        categories={name: _commonest(it.words, it.values) for name, it in columns.items() if it.words is not None},
        gaps=[name for name, column in plain.items() if column.values.ndim == 1 and column.empty.any()],
        sparse=[name for name, column in columns.items() if column.empty.mean() > 1 - FILLED],
    )


def _commonest(words: list[str], codes: np.ndarray) -> list[str]:
    """The model stores these, so what a person wrote about one row is not among them."""
    counts = dict(zip(words, np.bincount(codes).tolist(), strict=True))
    is_free_text = len(counts) > cells.MAX_LEVELS and 2 * [*counts.values()].count(1) > len(counts)
    kept = (word for word in words if len(word) <= LONGEST_CATEGORY and (counts[word] > 1 or not is_free_text))
    return sorted(sorted(kept, key=lambda word: (-counts[word], word))[:MAX_CATEGORIES])


def all_empty(columns: Columns) -> list[str]:
    return [name for name, column in columns.items() if len(column.values) >= FEWEST_EMPTY and column.empty.all()]


def require_filled(columns: Columns, layout: Layout, source: str) -> None:
    """A failed join or export empties whole columns, and the model would answer as surely as ever."""
    sparse = layout.sparse
    if sparse is None:  # The model does not say how often a value was missing.
        sparse = [*layout.gaps, *layout.dates, *(name for name, words in layout.categories.items() if "" in words)]
    empty = all_empty(columns)
    if len(empty) == len(columns) or set(empty) - set(sparse):
        raise InputError(f"No row of {source} has a value for {listing(empty)}, which the model needs. Fill them in.")


def encode(columns: Columns, layout: Layout) -> np.ndarray:
    blocks = []
    for name, (values, words, _) in ((name, columns[name]) for name in layout.inputs):
        if words is None:
            blocks += [values.reshape(len(values), -1), *([np.isnan(values)[:, None]] if name in layout.gaps else [])]
        else:
            places = {word: place for place, word in enumerate(layout.categories[name])}
            blocks.append(np.array([places.get(word, -1) for word in words])[values, None] == np.arange(len(places)))
    with np.errstate(over="ignore"):
        return np.concatenate(blocks, axis=1, dtype=np.float32)


def row_marks(columns: Columns, inputs: Sequence[str]) -> np.ndarray | None:
    """`Items.row_marks`. Vectors need none, since they are the same however the table changes around them."""
    if any(column.values.ndim > 1 for column in columns.values()):
        return None

    def is_loose(column: Parsed) -> bool:
        is_number = column.words is None and order.is_mostly_distinct(column.values, 0.8)
        return bool(column.date_format or is_number or column.empty.mean() > 0.5)

    loose = [name for name in columns if name not in inputs] + [name for name in inputs if is_loose(columns[name])]
    table = np.zeros((len(columns[inputs[0]].values), 1 + LOOSE_COLUMNS), np.uint64)
    table[:, 0] = reduce(np.bitwise_xor, (columns[name].hashes(name) for name in inputs))
    for place, name in enumerate(loose[:LOOSE_COLUMNS], 1):
        table[:, place] = columns[name].hashes(name)
    return table.view(np.int64)


def _categories(column: pa.ChunkedArray) -> Parsed:
    """Spelled as classes are. Only an empty cell is missing, which is a category too: `NA` may be a region."""
    values = class_names(column.to_pylist())
    keys = {value: class_key(value or "").lower() for value in set(values)}
    places = {word: place for place, word in enumerate(sorted(set(keys.values())))}
    return Parsed(np.array([places[keys[value]] for value in values]), list(places))


def _vectors(column: pa.ChunkedArray, name: str) -> np.ndarray:
    present = column.is_valid().to_numpy()
    widths = pc.unique(pc.list_value_length(column).drop_null()).to_pylist()
    if len(widths) != 1 or not widths[0]:
        raise InputError(f"The vectors in the column {name!r} are empty or differ in length. Give them all one length.")
    matrix = np.full((len(column), widths[0]), np.nan, dtype=np.float32)
    matrix[present] = pc.list_flatten(column).cast(pa.float32(), safe=False).to_numpy().reshape(-1, widths[0])
    return matrix
