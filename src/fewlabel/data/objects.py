"""Data that is in memory: arrays, data frames, and lists of texts, paths or images."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fewlabel.common.errors import InputError
from fewlabel.data.arrays import array_labels, from_arrays
from fewlabel.data.classes import is_blank
from fewlabel.data.files import commonest_kind, kind_of
from fewlabel.data.images import upright_rgb
from fewlabel.data.items import Items, Layout, Request, Source
from fewlabel.data.texts import tidy


def read_objects(x: Any, request: Request, y: np.ndarray | None) -> Items:
    if isinstance(x, np.ndarray) and (x.ndim != 1 or x.dtype.kind not in "UO"):
        return from_arrays(x, y)
    if hasattr(x, "with_format") and hasattr(x, "features"):  # A Hugging Face data set.
        from datasets.table import embed_table_storage

        x = embed_table_storage(x.with_format("arrow")[:]).replace_schema_metadata(x.features.arrow_schema.metadata)
    if hasattr(x, "columns") and hasattr(x, "__arrow_c_stream__"):
        from fewlabel.data.tables.formats import from_frame
        from fewlabel.data.tables.rows import table_items

        items = table_items(from_frame(x), "the table", Path(), request)
    elif isinstance(x, Collection) and any(isinstance(entry, str | os.PathLike | Image.Image) for entry in x):
        items = read_list(list(x), request.layout)
    elif isinstance(x, list | tuple) and all(map(is_blank, x)):
        items = read_list(x, request.layout)
    else:
        raise InputError(
            f"Cannot read data from this {type(x).__name__}. Give a path, an array, a data frame, "
            "or a list of texts, paths or images."
        )
    if y is not None and items.skipped:
        raise InputError(f"The row {next(iter(items.skipped))} has no input. Leave it out of both x and y.")
    return items if y is None else replace(items, labels=array_labels(y, len(items)))


def read_list(entries: Sequence[Any], layout: Layout) -> Items:
    """A string is a text, unless the model takes files or all of the strings are named like files."""
    given = {position: entry for position, entry in enumerate(entries) if not is_blank(entry)}
    names = [str(entry) for entry in given.values() if not isinstance(entry, Image.Image)]
    has_images = len(names) < len(given)
    strings_are_texts = layout.kind == "texts" or not (layout.kind or has_images or all(map(kind_of, names)))
    ids: list[str] = []
    content: list[Source] = []
    for position, entry in given.items():
        if isinstance(entry, Image.Image):
            content.append(np.asarray(upright_rgb(entry)))
        elif isinstance(entry, str | os.PathLike):
            content.append(tidy(entry) if strings_are_texts and isinstance(entry, str) else Path(entry).expanduser())
        else:
            raise InputError(
                f"The entry at position {position} has the type {type(entry).__name__}. Give texts, paths or images."
            )
        ids.append(Path(entry).as_posix() if isinstance(content[-1], Path) else str(position))
    has_texts = any(isinstance(source, str) for source in content)
    kind = "images" if has_images else "texts" if has_texts else commonest_kind(names) or layout.kind
    missing = {str(position): "the entry is empty" for position in range(len(entries)) if position not in given}
    return Items(
        ids, [None] * len(ids), content, Layout(kind or "images"), missing, by_position=has_images or has_texts
    )
