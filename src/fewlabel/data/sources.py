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
from fewlabel.data.placeholders import could_be_class, without_placeholders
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
    is_folder = is_path(data) and _path(data).is_dir()
    if labeled and is_folder:
        files = list(dict.fromkeys([*metadata_files(_path(data)), *files]))
    others, labels, overruling = [*files, *fixes, *exclude], [], []
    if labeled and (files or fixes):
        from fewlabel.data.label_files import LabelFile, with_labels  # Importing pyarrow is slow.

        labels, overruling = ([LabelFile.read(path, layout) for path in paths] for paths in (files, fixes))
    headers = [file.keys(layout) for file in (*labels, *overruling)]
    items = _find(data, Request(layout, classes, labeled, bool(files), headers), [pool, *others])
    items = replace(items, layout=replace(items.layout, no_label=layout.no_label, keep_class=layout.keep_class))
    if labeled:
        own, notes = without_placeholders(items.labels, layout, classes)
        items = replace(items.noting(*notes), labels=own, named=frozenset(filter(could_be_class, items.named)))
    if pool is not None:
        items = items.with_pool(_find(pool, Request(items.layout, label_headers=headers), [data, *others]))
    if labels and items:
        items = with_labels(items, labels, classes, from_folders=is_folder)
    for file in overruling if items else ():
        own_labels = dict(zip(items.ids, items.labels, strict=True))
        fixed = with_labels(replace(items, labels=[None] * len(items)), [file], classes, from_folders=False)
        items = replace(fixed, labels=[new or own_labels[it] for it, new in zip(fixed.ids, fixed.labels, strict=True)])
    return settle(items, classes or ()) if labeled else items


def is_path(value: object) -> TypeGuard[PathLike]:
    return isinstance(value, str | os.PathLike)


def listed(paths: PathLike | Sequence[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def _find(data: Data, request: Request, exclude: Collection[object]) -> Items:
    if isinstance(data, str) and request.layout.kind == "texts" and not (data and _expand(data)):
        raise InputError(f"{data[:80]!r} is no file or folder. Check the path. In Python, put texts in a list.")
    if is_path(data):
        others = (path for other in exclude if is_path(other) for path in _expand(other))
        items = _read_path(data, request, {path.resolve() for path in others})
    elif isinstance(data, tuple) and len(data) == 2 and not isinstance(data[0], str | os.PathLike | Image.Image):
        y = np.asarray(data[1], dtype=None if isinstance(data[1], np.ndarray) else object)
        items = _read_objects(
            data[0], Request(request.layout, label_headers=request.label_headers), y if request.labeled else None
        )
    else:
        items = _read_objects(data, request, None)
    if not items and not items.skipped:
        where = f" in {data}" if is_path(data) else ""
        raise InputError(f"Found no items{where}. Give a folder of files, a table with a header row or an .npz file.")
    return items


def _path(name: PathLike) -> Path:
    """Path.expanduser would raise for a text that starts with a tilde."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def _expand(pattern: PathLike) -> list[Path]:
    path = _path(pattern)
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
        from fewlabel.data.tables.formats import read_table  # Importing pyarrow is slow.
        from fewlabel.data.tables.rows import table_items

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
        from fewlabel.data.tables.formats import from_frame
        from fewlabel.data.tables.rows import table_items

        items = table_items(from_frame(x), "the table", Path(), request)
    elif isinstance(x, Collection) and any(isinstance(entry, str | os.PathLike | Image.Image) for entry in x):
        items = _read_list(list(x), request.layout)
    elif isinstance(x, list | tuple) and not any(map(_is_given, x)):
        items = _read_list(x, request.layout)
    else:
        raise InputError(
            f"Cannot read data from this {type(x).__name__}. Give a path, an array, a data frame, "
            "or a list of texts, paths or images."
        )
    if y is not None and items.skipped:
        raise InputError(f"The row {next(iter(items.skipped))} has no input. Leave it out of both x and y.")
    return items if y is None else replace(items, labels=array_labels(y, len(items)))


def _is_given(entry: object) -> bool:
    return not (entry is None or type(entry).__name__ == "NAType" or (isinstance(entry, float) and entry != entry))


def _read_list(entries: Sequence[Any], layout: Layout) -> Items:
    """A string is a text, unless the model takes files or all of the strings are named like files."""
    given = {position: entry for position, entry in enumerate(entries) if _is_given(entry)}
    names = [str(entry) for entry in given.values() if not isinstance(entry, Image.Image)]
    has_images = len(names) < len(given)
    strings_are_texts = layout.kind == "texts" or not (layout.kind or has_images or all(map(kind_of, names)))
    ids: list[str] = []
    content: list[Source] = []
    for position, entry in given.items():
        if isinstance(entry, Image.Image):
            content.append(np.asarray(upright_rgb(entry)))
        elif is_path(entry):
            content.append(tidy(entry) if strings_are_texts and isinstance(entry, str) else _path(entry))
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
