"""NumPy arrays and .npz files."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from fewlabel.common.errors import InputError, first_line
from fewlabel.data.classes import NO_LABEL, class_names
from fewlabel.data.files import refuse_zip_bomb
from fewlabel.data.items import Items, Layout


def feature_items(items: Items, x: np.ndarray) -> Items:
    """With these features, and without the rows that have none or an infinite one."""
    with np.errstate(over="ignore"):
        x = np.ascontiguousarray(x, dtype=np.float32)
    suspects = np.flatnonzero(~np.isfinite(x).all(1)).tolist()
    broken = {row: "a feature is infinite" for row in suspects if np.isinf(x[row]).any()}
    empty = {row: "no feature is given" for row in suspects if np.isnan(x[row]).all()}
    return replace(items, content=x).skip(broken | empty)


def array_labels(y: np.ndarray, count: int) -> list[str | None]:
    if y.shape not in ((count,), (count, 1)):
        raise InputError(f"y has shape {y.shape}, but x has {count} items. Give one class each, or -1 for none.")
    if y.dtype.kind == "u" and (top := np.iinfo(y.dtype).max) in y and top - 1 not in y:
        raise InputError(f"y has the type {y.dtype}, which turns -1 into {top}. Save it as a signed integer.")
    return [None if name == NO_LABEL else name for name in class_names(y.ravel().tolist())]


def from_arrays(x: np.ndarray, y: np.ndarray | None) -> Items:
    """A matrix is features; an array with more axes is images."""
    if x.dtype.kind not in "biuf" or x.ndim not in (2, 3, 4) or 0 in x.shape[1:]:
        raise InputError(
            f"x has shape {x.shape} and type {x.dtype}. Give numbers shaped (items, features), "
            "or images shaped (items, height, width[, channels])."
        )
    ids, labels = list(map(str, range(len(x)))), array_labels(np.full(len(x), -1) if y is None else y, len(x))
    if x.ndim == 2:
        return feature_items(Items(ids, labels, [], Layout("features"), by_position=True), x)
    return Items(ids, labels, list(_pixels(x)), Layout("images"), by_position=True)


def _pixels(x: np.ndarray) -> np.ndarray:
    """uint8, with channels last."""
    if x.ndim == 3:
        x = x[..., None]
    elif x.shape[-1] > 4 and x.shape[1] <= 4:
        x = x.transpose(0, 2, 3, 1)
    if x.shape[-1] > 4:
        raise InputError(
            f"x has shape {x.shape}. Images need 1 to 4 channels; flatten other data to (items, features)."
        )
    if x.dtype == np.uint8 or not x.size:
        return x
    low, high = x.min(), x.max()
    if not 0 <= low <= high <= 255:
        raise InputError(f"The images in x run from {low} to {high}. Give pixels from 0 to 1, or from 0 to 255.")
    return np.rint(x * np.float32(255) if high <= 1 else x).astype(np.uint8)


def read_npz(paths: Sequence[Path], labeled: bool) -> Items:
    xs, ys = zip(*(_load(path, labeled) for path in paths), strict=True)
    if len(xs) == 1:
        return from_arrays(xs[0], ys[0])
    if len({(x.shape[1:], x.dtype.kind) for x in xs}) > 1 or any(
        x.shape[:1] != (y.size,) for x, y in zip(xs, ys, strict=True)
    ):
        raise InputError(
            f"The shards beside {paths[0]} do not fit together. Give each the same kind of x, and one y per item."
        )
    return from_arrays(np.concatenate(xs), np.concatenate([y.ravel() for y in ys]))


def _load(path: Path, labeled: bool) -> tuple[np.ndarray, np.ndarray]:
    fix = "Save it with numpy.savez(path, x=x, y=y), with arrays of numbers or text and not of objects."
    try:
        refuse_zip_bomb(path)
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            names = arrays.files
            x = arrays["x"] if "x" in names else None
            y = arrays["y"] if "y" in names and labeled else None
    except InputError:
        raise
    except (OSError, ValueError, MemoryError, EOFError, BadZipFile, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {first_line(error)}. {fix}") from None
    if x is None:
        raise InputError(f"{path} has no array named x (it has: {', '.join(names)}). {fix}")
    return x, np.full(x.shape[:1], -1) if y is None else y
