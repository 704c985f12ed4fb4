"""From whatever a user passes as data to `Items`."""

import glob
import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
from PIL import Image

from fewlabel.data import tables
from fewlabel.data.arrays import array_labels, from_arrays, read_npz
from fewlabel.data.classes import settle
from fewlabel.data.files import commonest_kind, kind_of
from fewlabel.data.folders import metadata_files, read_folder
from fewlabel.data.images import upright_rgb
from fewlabel.data.items import Items, Layout, Request, Source
from fewlabel.data.texts import tidy
from fewlabel.errors import InputError

PathLike = str | os.PathLike[str]
Data = Any
"""A path or glob; a data frame; an array, or a list of texts, paths or images; or such an `x` in a pair `(x, y)`."""
OPEN = Layout()


def read(
    data: Data,
    layout: Layout = OPEN,
    *,
    label_files: PathLike | Sequence[PathLike] = (),
    corrections: PathLike | Sequence[PathLike] = (),
    pool: Data | None = None,
    classes: Sequence[str] | None = None,
    exclude: Collection[object] = (),
    labeled: bool = True,
) -> Items:
    """Find the items in `data` and `pool`, leaving out any path in `exclude`. Files are not decoded yet.

    `corrections` are label files that each overrule all labels before them. `classes` are a model's, whose
    spelling the labels then take.
    """
    files, fixes = (
        [path for pattern in listed(given) for path in _existing(pattern)] for given in (label_files, corrections)
    )
    is_folder = isinstance(data, str | os.PathLike) and Path(data).expanduser().is_dir()
    if labeled and is_folder:
        files = list(dict.fromkeys([*metadata_files(Path(data).expanduser()), *files]))
    items = _find(data, Request(layout, classes, labeled, bool(files)), [pool, *files, *fixes, *exclude])
    if pool is not None:
        items = items.with_pool(_find(pool, Request(items.layout), [data, *files, *exclude]))
    if labeled and (files or fixes) and items:
        from fewlabel.data.label_files import with_labels  # Importing pyarrow is slow.

        if files:
            items = with_labels(items, files, classes, from_folders=is_folder)
        for path in fixes:
            fixed = with_labels(replace(items, labels=[None] * len(items)), [path], classes, from_folders=False)
            items = replace(fixed, labels=[new or old for new, old in zip(fixed.labels, items.labels, strict=True)])
    return settle(items, classes or ()) if labeled else items


def is_path(value: object) -> TypeGuard[PathLike]:
    return isinstance(value, str | os.PathLike)


def listed(paths: PathLike | Sequence[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _find(data: Data, request: Request, exclude: Collection[object]) -> Items:
    if isinstance(data, str | os.PathLike):
        others = (path for other in exclude if isinstance(other, str | os.PathLike) for path in _expand(other))
        items = _read_path(data, request, {path.resolve() for path in others})
    elif isinstance(data, tuple) and len(data) == 2 and not isinstance(data[0], str | os.PathLike | Image.Image):
        y = np.asarray(data[1], dtype=None if isinstance(data[1], np.ndarray) else object)
        items = _read_objects(data[0], Request(request.layout), y if request.labeled else None)
    else:
        items = _read_objects(data, request, None)
    if not items and not items.skipped:
        where = f" in {data}" if isinstance(data, str | os.PathLike) else ""
        raise InputError(f"Found no items{where}. Give a folder of files, a table with a header row or an .npz file.")
    return items


def _expand(pattern: PathLike) -> list[Path]:
    path = Path(pattern).expanduser()
    return [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207


def _existing(pattern: PathLike) -> list[Path]:
    if not (paths := _expand(pattern)):
        raise InputError(f"{pattern} does not exist. Check the path.")
    return paths


def _read_path(pattern: PathLike, request: Request, excluded: set[Path]) -> Items:
    paths = _existing(pattern)
    if len(paths) == 1 and paths[0].is_dir():
        return read_folder(paths[0], excluded, request)
    paths = [path for path in paths if path.resolve() not in excluded] or paths
    suffixes = {path.suffix.lower() for path in paths}
    # Spreadsheets save tab-separated tables as .txt, and a text file outside a class folder has no label.
    if suffixes <= tables.SUFFIXES or (suffixes == {".txt"} and request.labeled and not request.has_label_files):
        from fewlabel.data.tables.columns import table_items  # Importing pyarrow is slow.
        from fewlabel.data.tables.formats import read_table

        return table_items(read_table(paths, request.layout), str(pattern), paths[0].parent, request)
    if suffixes == {".npz"}:
        return read_npz(paths, request.labeled)
    if all(map(kind_of, suffixes)):
        return _read_list(paths, request.layout)
    raise InputError(
        f"Cannot read {pattern}. Give a folder, or files of one kind: CSV, TSV, JSON Lines, xlsx, Parquet or .npz."
    )


def _read_objects(x: Any, request: Request, y: np.ndarray | None) -> Items:
    if isinstance(x, np.ndarray) and (x.ndim != 1 or x.dtype.kind not in "UO"):
        return from_arrays(x, y)
    if hasattr(x, "with_format") and hasattr(x, "features"):  # A Hugging Face data set.
        from datasets.table import embed_table_storage

        x = embed_table_storage(x.with_format("arrow")[:]).replace_schema_metadata(x.features.arrow_schema.metadata)
    if hasattr(x, "columns") and hasattr(x, "__arrow_c_stream__"):
        import pyarrow as pa

        from fewlabel.data.tables.columns import table_items
        from fewlabel.data.tables.formats import tidied

        items = table_items(tidied(pa.table(x), "the table"), "the table", Path(), request)
    elif isinstance(x, Collection) and all(isinstance(entry, str | os.PathLike | Image.Image) for entry in x):
        items = _read_list(list(x), request.layout)
    else:
        raise InputError(
            f"Cannot read data from this {type(x).__name__}. Give a path, an array, a data frame, "
            "or a list of texts, paths or images."
        )
    if y is not None and items.skipped:
        raise InputError(f"The row {next(iter(items.skipped))} has no input. Leave it out of both x and y.")
    return items if y is None else replace(items, labels=array_labels(y, len(items)))


def _read_list(entries: Sequence[Any], layout: Layout) -> Items:
    """A string is a text, unless the model takes files or all of the strings are named like files."""
    names = [str(entry) for entry in entries if not isinstance(entry, Image.Image)]
    of_files = len(names) == len(entries) and all(map(kind_of, names))
    strings_are_texts = layout.kind == "texts" or not (layout.kind or of_files or len(names) < len(entries))
    ids: list[str] = []
    content: list[Source] = []
    for position, entry in enumerate(entries):
        if isinstance(entry, Image.Image):
            content.append(np.asarray(upright_rgb(entry)))
        else:
            content.append(tidy(entry) if strings_are_texts and isinstance(entry, str) else Path(entry).expanduser())
        ids.append(Path(entry).as_posix() if isinstance(content[-1], Path) else str(position))
    has_texts = any(isinstance(source, str) for source in content)
    kind = "images" if len(names) < len(entries) else "texts" if has_texts else commonest_kind(names) or layout.kind
    return Items(ids, [None] * len(ids), content, Layout(kind or "images"))
