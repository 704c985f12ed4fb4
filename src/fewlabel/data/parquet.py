"""Parquet files in the Hugging Face Hub's layout, with embedded images or numeric features."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fewlabel.data.arrays import NO_LABEL, class_names, feature_items
from fewlabel.data.items import ImageSource, Items
from fewlabel.errors import InputError, first_line


def read_parquet(paths: Sequence[Path], labeled: bool) -> Items:
    try:
        shards = [pq.ParquetFile(path).read() for path in paths]
        table = pa.concat_tables(shards, promote_options="permissive")
    except (OSError, pa.ArrowException) as error:
        raise InputError(
            f"Cannot read {paths[0]}: {first_line(error)}. Give whole Parquet files of one data set."
        ) from None
    id_column, label_column = _find(table, "id"), _find(table, "label") or _find(table, "labels")
    ids = _ids(table[id_column]) if id_column else list(map(str, range(len(table))))
    labels: list[str | None] = _labels(shards, label_column) if label_column and labeled else [None] * len(table)
    fields = [
        f for f in table.schema if f.name not in (id_column, label_column) and not f.name.startswith("__index_level")
    ]

    if images := [field.name for field in fields if _holds_images(field.type)]:
        name = images[0] if len(images) == 1 else _find(table, "image")
        if name is None:
            raise InputError(
                f"{paths[0]} has several image columns ({', '.join(images)}). Name the one to use 'image'."
            )
        return _image_items(ids, labels, table[name])
    # Beside a column of vectors, other numbers describe the row and are not features.
    used = [field for field in fields if _holds_vectors(field.type)] or fields
    if others := [field.name for field in used if not (_holds_vectors(field.type) or _is_number(field.type))]:
        raise InputError(f"The column {others[0]!r} of {paths[0]} holds neither images nor numbers. Encode or drop it.")
    if not used:
        raise InputError(f"{paths[0]} has no column of images or numbers. Add one.")
    blocks = {field.name: _matrix(table[field.name], field.name) for field in used}
    columns = [name if x.shape[1] == 1 else f"{name}[{i}]" for name, x in blocks.items() for i in range(x.shape[1])]
    return feature_items(ids, labels, np.hstack(list(blocks.values())), columns)


def _find(table: pa.Table, name: str) -> str | None:
    return next((column for column in table.column_names if column.strip().lower() == name), None)


def _ids(column: pa.ChunkedArray) -> list[str]:
    ids = ["" if value is None else str(value) for value in column.to_pylist()]
    for name, count in Counter(ids).most_common(1):
        if count > 1:
            raise InputError(f"The id {name!r} stands in {count} rows. Make the ids distinct, or drop the column.")
    return ids


def _labels(shards: list[pa.Table], column: str) -> list[str | None]:
    """-1 marks an unlabeled row, as on the Hub, unless the labels are just -1 and 1."""
    labels: list[str | None] = []
    for shard in shards:
        values = class_names(shard[column].to_pylist()) if column in shard.column_names else [None] * len(shard)
        if names := _hub_class_names(shard, column):
            by_number = {str(number): name for number, name in enumerate(names)} | {NO_LABEL: None}
            values = [by_number.get(value, value) if value else None for value in values]
        labels += values
    if set(labels) - {None} == {NO_LABEL, "1"}:
        return labels
    return [None if label == NO_LABEL else label for label in labels]


def _hub_class_names(table: pa.Table, column: str) -> list[str | None]:
    if column not in table.column_names or not _is_number(table[column].type):
        return []
    metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    return class_names(metadata.get("info", {}).get("features", {}).get(column, {}).get("names") or [])


def _holds_images(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _is_number(kind: pa.DataType) -> bool:
    return any(
        test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    )


def _holds_vectors(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return is_list and _is_number(kind.value_type)


def _image_items(ids: list[str], labels: list[str | None], column: pa.ChunkedArray) -> Items:
    files = (pc.struct_field(column, "bytes") if pa.types.is_struct(column.type) else column).to_pylist()
    content: list[ImageSource] = [file or b"" for file in files]
    empty = {row: "the row holds no image bytes" for row, file in enumerate(files) if not file}
    return Items(ids, labels, content).skip(empty)


def _matrix(column: pa.ChunkedArray, name: str) -> np.ndarray:
    """One row per item, with NaN where a value is missing."""
    if not _holds_vectors(column.type):
        return column.cast(pa.float32(), safe=False).to_numpy()[:, None]
    present = column.is_valid().to_numpy()
    widths = pc.unique(pc.list_value_length(column).drop_null()).to_pylist()
    if len(widths) != 1 or not widths[0]:
        raise InputError(f"The vectors in the column {name!r} are empty or differ in length. Give them all one length.")
    matrix = np.full((len(column), widths[0]), np.nan, dtype=np.float32)
    matrix[present] = pc.list_flatten(column).cast(pa.float32(), safe=False).to_numpy().reshape(-1, widths[0])
    return matrix
