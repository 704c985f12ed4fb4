"""Columns that are about a row's label: a tool's bookkeeping, an accept or reject, a split, or one for each class."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.data.items import Request
from fewlabel.data.placeholders import HELD_OUT, are_splits
from fewlabel.data.tables import cells, columns, names

STUDIO = ("id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement")
"""Label Studio's, in whose tables `id` is the number of a task."""
PRODIGY = ("_input_hash", "_task_hash", "_view_id", "_timestamp", "_annotator_id", "_session_id", "options", "config")
SPLIT = ("split", "subset", "set", "partition", "fold", "dataset", "usage")
ANSWERS = {"reject": "the answer was reject", "ignore": "the answer was ignore"}
FOR_TESTING = "it is for testing, so it must not train the model"


def _words(table: pa.Table, name: str) -> set[str]:
    return (
        set(cells.present(table[name]).drop_null().unique().to_pylist()) if cells.is_text(table[name].type) else set()
    )


def without_tool_columns(table: pa.Table) -> pa.Table:
    header = table.column_names
    if names.among(header, ["annotation_id"]):
        return table.drop_columns(names.among(header, STUDIO))
    if {"accept", "answer"} <= {*header} and "label" not in header:  # Prodigy's form for a choice among options.
        table = table.rename_columns({"accept": "label"})
    return table.drop_columns(names.among(header, PRODIGY)) if "answer" in header else table


def take_out(table: pa.Table, request: Request) -> tuple[pa.Table, dict[int, str]]:
    """The table without its columns of answers and splits, and why they rule out some rows' labels."""
    layout, refused = request.layout, dict[int, str]()
    named = names.among(table.column_names, [*layout.inputs, *filter(None, [layout.id_column, layout.label_column])])
    has_labels = names.among(table.column_names, [*names.LABEL, *names.OTHER_LABEL, layout.label_column or "label"])
    for name in names.among([name for name in table.column_names if name not in named], ["answer", *SPLIT]):
        words = _words(table, name)
        if names.plain(name) == "answer" and has_labels and words and words <= {"accept", *ANSWERS}:
            reasons = ANSWERS
        elif names.plain(name) in SPLIT and are_splits(words):
            # A table of nothing but test rows, or one that is being scored, is not being trained on with others.
            reasons = dict.fromkeys(HELD_OUT, FOR_TESTING) if request.classes is None and words - HELD_OUT else {}
        else:
            continue
        values = cells.present(table[name]).to_pylist()
        refused |= {row: reasons[value] for row, value in enumerate(values) if value in reasons}
        table = table.drop_columns(name)
    return table, refused


def one_hot_columns(table: pa.Table, *, partly_blank: bool) -> list[str]:
    """Columns of 0 and 1 that stand for classes. Among features, they show by being blank in the same rows."""
    found = [
        name
        for name, column in zip(table.column_names, table.columns, strict=True)
        if not pa.types.is_nested(column.type)
        and not cells.is_embedded_file(column.type)
        and (not partly_blank or 0.5 < columns.blanks(cells.sample(column)).mean() < 1)
        and {str(value).lower() for value in columns.labels_in(pc.unique(column))}
        <= {"0", "1", "true", "false", "none"}
    ]
    return found if len(found) > 1 else []


def with_one_label_column(table: pa.Table, one_hot: list[str]) -> pa.Table:
    """Each row's label is the list of the columns that are set in it."""
    is_set = np.array([[str(it).lower() in ("1", "true") for it in columns.labels_in(table[name])] for name in one_hot])
    labels = [str([name for name, has in zip(one_hot, row, strict=True) if has]) for row in is_set.T.tolist()]
    return table.drop_columns(one_hot).append_column("label", pa.array(labels))
