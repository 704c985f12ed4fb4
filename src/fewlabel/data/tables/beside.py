"""The other columns of a table of texts or files."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from fewlabel.common.errors import InputError
from fewlabel.data.items import BESIDE_BITS, MARK, Beside, Items, Layout, digest, fingerprint_of
from fewlabel.data.tables import cells, columns, features, names, roles
from fewlabel.data.texts import tidy

OUR_OWN = (MARK, "guess", "reason", "confidence", "status", "count_gap", "none_of_these", "shown")
"""A table may be one that we wrote."""
MOST_CATEGORIES = 30
"""Unless the user names it, a column with more different words may hold people's names, which no model should."""


def learn_beside(items: Items, table: pa.Table, candidates: Sequence[str], *, named: bool) -> Layout:
    """With those of the candidates that can be evidence. A fault in one is refused only if it was `named`."""
    layout, is_labeled = items.layout, np.array([label is not None for label in items.labels])

    def is_filled(name: str) -> bool:
        """A note that a person makes while labeling stands only beside the labels."""
        filled = ~columns.blanks(table[name])
        return bool(filled.mean() > 0.5 and (is_labeled.all() or filled[~is_labeled].mean() > 0.5))

    def is_useless(column: features.Parsed) -> bool:
        """In a fully labeled table, a column that goes one to one with the labels is the label by another name."""
        distinct = len(np.unique(column.values))
        is_label = is_labeled.all() and column.values.ndim == 1 and distinct == len(items.classes)
        is_label = is_label and distinct == len({*zip(column.values.tolist(), items.labels, strict=True)})
        return bool(is_label or distinct < 2 or len(column.words or ()) > MOST_CATEGORIES)

    if not named:
        candidates = [name for name in candidates if is_filled(name) and not names.among([name], OUR_OWN)]
        candidates = [name for name in candidates if not roles.gives_answer(name)]
    candidates = [
        name for name in candidates if not (cells.is_embedded_file(table[name].type) or columns.file_kind(table[name]))
    ]
    prose = [name for name in candidates if roles.is_about(table, name) or columns.holds_sentences(table[name])]
    parsed: dict[str, features.Parsed] = {}
    for name in roles.usable(table, [name for name in candidates if name not in prose]):
        with suppress(*() if named else [InputError]):
            parsed |= features.parse(table, replace(layout, inputs=[name]), items.ids, learned=False)
    left_out = [] if named else features.following_order(parsed) + [name for name in parsed if is_useless(parsed[name])]
    kept = [name for name in parsed if name not in left_out]
    learned = features.learn_layout(parsed, replace(layout, inputs=kept))
    captions = [] if layout.kind == "texts" else prose
    return replace(learned, kind=layout.kind, inputs=layout.inputs, beside=learned.inputs, captions=captions)


def with_beside(items: Items, table: pa.Table) -> Items:
    """Without all of the layout's columns, the items stand as if they had none."""
    layout = items.layout
    if not (layout.beside or layout.captions):
        return items
    beside = Beside.blank(layout, len(items))
    lacking = [name for name in beside.lacking if not names.among(table.column_names, [name])]
    own = replace(layout, inputs=layout.beside)
    parsed = {} if {*layout.beside} & {*lacking} else features.parse(table, own, items.ids, learned=True)
    lacking += [name for name in features.all_empty(parsed) if name not in (layout.sparse or ())]
    if parsed and not parsed.keys() & lacking:
        filled = ~np.logical_and.reduce([column.empty for column in parsed.values()])
        matrix = features.encode(parsed, own)
        beside.columns[filled] = np.where(np.isinf(matrix), np.nan, matrix)[filled]
        if (marks := features.row_marks(parsed, layout.beside)) is not None:
            beside.marks[:] = marks[:, 0]
    if prose := names.among(table.column_names, layout.captions):
        beside.captions[:] = [
            tidy(" ".join(row)) for row in zip(*(columns.strings(table[it]) for it in prose), strict=True)
        ]
        beside.marks[:] ^= [fingerprint_of(digest(text)) for text in beside.captions]
    return replace(items, beside=replace(beside, marks=beside.marks % 2**BESIDE_BITS, lacking=lacking))
