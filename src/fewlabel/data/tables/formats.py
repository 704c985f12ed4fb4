"""From a table's files to its cells."""

import csv
import json
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pyarrow as pa
import pyarrow.parquet as pq

from fewlabel.common.errors import InputError, first_line
from fewlabel.data.classes import class_names
from fewlabel.data.files import refuse_swelling
from fewlabel.data.items import Layout
from fewlabel.data.tables import exports, names
from fewlabel.data.tables.records import from_records, read_json
from fewlabel.data.tables.sheets import read_delimited, read_workbook

DAMAGE = (OSError, ValueError, SyntaxError, KeyError, TypeError, AttributeError, OverflowError, RecursionError)


def read_table(paths: Sequence[Path], layout: Layout) -> pa.Table:
    """The shards as one table, under the first one's names for its columns."""
    shards = [tidied(_read_file(path, layout), str(path)) for path in paths]
    spelling = {names.plain(name): name for shard in reversed(shards) for name in shard.column_names}
    renamed = [shard.rename_columns([spelling[names.plain(name)] for name in shard.column_names]) for shard in shards]
    try:
        table = pa.concat_tables(renamed, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(
            f"The shards beside {paths[0]} do not fit together: {first_line(error)}. Save them alike."
        ) from None
    return table.replace_schema_metadata(shards[0].schema.metadata)


def from_frame(frame: Any) -> pa.Table:
    """A column of Python objects of several types is read as text, as it would be from a CSV file."""
    try:
        for name in [name for name in frame.columns if frame[name].dtype == object] if hasattr(frame, "iloc") else ():
            try:
                pa.array(frame[name], from_pandas=True)
            except pa.ArrowException, OverflowError:
                frame = frame.copy(deep=False)
                frame[name] = frame[name].map(str, na_action="ignore")
        table = pa.table(frame)
    except (*DAMAGE, pa.ArrowException) as error:
        cause = "two columns have one name" if len({*frame.columns}) < len(frame.columns) else first_line(error)
        raise InputError(f"Cannot read the data frame: {cause}. Give each column its own name and one type.") from None
    return tidied(table, "the table")


def tidied(table: pa.Table, source: str) -> pa.Table:
    """With dictionaries as their values. Of the columns that have no name, only an index stays."""
    nameless = [place for place, name in enumerate(table.column_names) if names.is_nameless(name)]
    index = [place for place in nameless if not place or "index_level" in table.column_names[place]][:1]
    header = [names.INDEX if [place] == index else name for place, name in enumerate(table.column_names)]
    kept = [place for place in range(len(header)) if [place] == index or place not in nameless]
    table = table.rename_columns(header).select(kept).replace_schema_metadata(table.schema.metadata)
    for name, count in Counter(map(names.plain, table.column_names)).items():
        if count > 1:
            raise InputError(f"{source} has {count} columns named {name!r}. Give each its own name in a header row.")
    columns = [
        column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        for column in table.columns
    ]
    return pa.table(columns, names=[name.strip() for name in table.column_names], metadata=table.schema.metadata)


def _read_file(path: Path, layout: Layout) -> pa.Table:
    given = filter(None, [layout.id_column, layout.label_column, *layout.inputs])
    expected = names.USUAL | set(map(names.plain, given))
    try:
        match path.suffix.lower():
            case ".parquet":
                return _read_parquet(path)
            case ".xlsx" | ".xlsm":
                return read_workbook(path, expected, layout.sheet)
            case ".jsonl" | ".ndjson" | ".json":
                return from_records(exports.flattened(read_json(path), path, layout.label_column))
            case ".xml":
                return from_records(exports.from_cvat(path))
        return read_delimited(path, expected)
    except InputError:
        raise
    except (*DAMAGE, EOFError, csv.Error, zlib.error, BadZipFile, pa.ArrowException) as error:
        cause = "it is not text in an encoding that we read" if isinstance(error, UnicodeError) else first_line(error)
        raise InputError(f"Cannot read {path}: {cause}. Mend it, or save it again.") from None


def _read_parquet(path: Path) -> pa.Table:
    """Numbers that the Hub's metadata gives class names for become those names."""
    with pq.ParquetFile(path) as file:
        groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
        refuse_swelling(path, sum(max(chunk.total_uncompressed_size, chunk.num_values) for chunk in chunks))
        table = file.read()
    features = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    for index, field in enumerate(table.schema):
        feature = features.get(field.name)
        if isinstance(feature, dict) and feature.get("names") and pa.types.is_primitive(field.type):
            by_number = {str(number): name for number, name in enumerate(class_names(feature["names"]))}
            values = class_names(table[index].to_pylist())
            named = [by_number.get(value, value) if value and value[0] != "-" else None for value in values]
            table = table.set_column(index, field.name, pa.array(named, pa.string()))
    return table
