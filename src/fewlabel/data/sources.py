"""From whatever a user passes as data to `Items`."""

import glob
import os
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from fewlabel.data.arrays import from_arrays, read_npz
from fewlabel.data.folders import read_folder
from fewlabel.data.images import image_suffixes, upright_rgb
from fewlabel.data.items import ImageSource, Items
from fewlabel.errors import InputError

PathLike = str | os.PathLike[str]
Data = PathLike | np.ndarray | tuple[np.ndarray, np.ndarray] | Sequence[PathLike | Image.Image]
"""A path or glob, an array `x`, a pair `(x, y)`, or a list of images or their paths."""


def read(data: Data, *, exclude: Collection[object] = (), labeled: bool = True) -> Items:
    """Find the items in `data`, leaving out any path in `exclude`. Images are not opened yet.

    Without `labeled`, the caller has no use for labels, so faults in them are no reason to refuse.
    """
    if isinstance(data, str | os.PathLike):
        excluded = {
            path.resolve() for other in exclude if isinstance(other, str | os.PathLike) for path in _expand(other)
        }
        items = _read_path(data, excluded, labeled)
    elif isinstance(data, np.ndarray):
        items = from_arrays(data, None)
    elif isinstance(data, tuple) and len(data) == 2 and isinstance(data[0], np.ndarray):
        items = from_arrays(data[0], np.asarray(data[1]) if labeled else None)
    elif isinstance(data, Sequence) and all(isinstance(x, str | os.PathLike | Image.Image) for x in data):
        items = _read_list(data)
    else:
        raise InputError(
            f"Cannot read data from this {type(data).__name__}. Give a path, an array or a list of images."
        )
    if not items and not items.skipped:
        where = f" in {data}" if isinstance(data, str | os.PathLike) else ""
        raise InputError(f"Found no items{where}. Give a folder of images, a Parquet file or an .npz file.")
    return items


def _expand(pattern: PathLike) -> list[Path]:
    path = Path(pattern).expanduser()
    return [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207


def _read_path(pattern: PathLike, excluded: set[Path], labeled: bool) -> Items:
    paths = _expand(pattern)
    if not paths:
        raise InputError(f"{pattern} does not exist. Check the path.")
    if len(paths) == 1 and paths[0].is_dir():
        return read_folder(paths[0], excluded, labeled)
    paths = [path for path in paths if path.resolve() not in excluded] or paths
    suffixes = {path.suffix.lower() for path in paths}
    if suffixes == {".parquet"}:
        from fewlabel.data.parquet import read_parquet  # Importing pyarrow is slow.

        return read_parquet(paths, labeled)
    if suffixes == {".npz"}:
        return read_npz(paths, labeled)
    if suffixes <= image_suffixes():
        return _read_list(paths)
    raise InputError(f"Cannot read {pattern}. Give a folder of images, Parquet files or .npz files, of one kind.")


def _read_list(entries: Sequence[object]) -> Items:
    ids: list[str] = []
    content: list[ImageSource] = []
    for position, entry in enumerate(entries):
        if isinstance(entry, Image.Image):
            ids.append(str(position))
            content.append(np.asarray(upright_rgb(entry)))
        else:
            ids.append(Path(str(entry)).as_posix())
            content.append(Path(str(entry)).expanduser())
    return Items(ids, [None] * len(ids), content)
