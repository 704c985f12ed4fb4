"""From whatever a user passes as data to `Items`."""

import glob
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
from PIL import Image

from fewlabel.common.errors import InputError
from fewlabel.data import tables
from fewlabel.data.arrays import read_npz
from fewlabel.data.classes import settle
from fewlabel.data.files import kind_of
from fewlabel.data.folders import metadata_files, read_folder
from fewlabel.data.items import Beside, Items, Layout, Request
from fewlabel.data.objects import read_list, read_objects
from fewlabel.data.placeholders import could_be_class, without_placeholders

PathLike = str | os.PathLike[str]
Data = Any
"""A path or glob; a data frame; an array, or a list of texts, paths or images; or such an `x` in a pair `(x, y)`."""
OPEN = Layout()


@dataclass(frozen=True)
class Sources:
    """Where a fit's items come from, and how they are read. `data` may also be items that were read already."""

    data: Data
    labels: PathLike | Sequence[PathLike] = ()
    corrections: PathLike | Sequence[PathLike] = ()
    unlabeled: Data | None = None
    test: Data | None = None
    id_column: str | None = None
    label_column: str | None = None
    input_columns: str | Sequence[str] = ()
    sheet: str | None = None
    no_label: str | Sequence[str] = ()
    keep_class: str | Sequence[str] = ()

    @classmethod
    def pick(cls, settings: Mapping[str, Any]) -> Sources:
        return cls(**{field.name: settings[field.name] for field in fields(cls) if field.name in settings})

    @property
    def layout(self) -> Layout:
        inputs, no_label, keep_class = (
            list(map(str, names if isinstance(names, list | tuple) else [names]))
            for names in (self.input_columns, self.no_label, self.keep_class)
        )
        columns = self.id_column, self.label_column, inputs, self.sheet
        return Layout(None, *columns, no_label=no_label, keep_class=keep_class)

    def read(self) -> Items:
        if isinstance(self.data, Items):
            return self.data
        files, fixes = self.labels, self.corrections
        return read(
            self.data, self.layout, label_files=files, corrections=fixes, pool=self.unlabeled, exclude=[self.test]
        )

    def read_as(self, layout: Layout) -> Items:
        """Without their labels, and just as the model with this layout read them."""
        others = [self.test, *listed(self.labels)]
        return read(self.data, layout, pool=self.unlabeled, exclude=others, labeled=False)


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
        items = read_objects(
            data[0], Request(request.layout, label_headers=request.label_headers), y if request.labeled else None
        )
    else:
        items = read_objects(data, request, None)
    if not items and not items.skipped:
        where = f" in {data}" if is_path(data) else ""
        raise InputError(f"Found no items{where}. Give a folder of files, a table with a header row or an .npz file.")
    if (layout := request.layout).kind and (layout.beside or layout.captions) and not items.beside:
        items = replace(items, layout=replace(layout, kind=items.kind), beside=Beside.blank(layout, len(items)))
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
        return read_list(paths, request.layout)
    raise InputError(
        f"Cannot read {pattern}. Give a folder, or files of one kind: CSV, TSV, JSON Lines, xlsx, Parquet or .npz."
    )
