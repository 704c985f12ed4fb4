"""Embeddings and decoded pixels on disk, by the content of the item and of what made them."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from fewlabel.errors import InputError, first_line
from fewlabel.storage import write_atomically

IN_MEMORY = 2**31
"""Rows of more bytes than this are kept in a file, which the system pages in as they are used."""


def cache_folder() -> Path:
    return Path(os.environ.get("FEWLABEL_CACHE") or user_cache_path("fewlabel"))


class Cache:
    def __init__(self, connection: sqlite3.Connection, dtype: str) -> None:
        self._connection, self._dtype = connection, dtype

    def get(self, digest: bytes) -> np.ndarray | None:
        row = self._connection.execute("SELECT vector FROM embeddings WHERE digest = ?", (digest,)).fetchone()
        return None if row is None else np.frombuffer(row[0], dtype=self._dtype)

    def put(self, entries: Iterable[tuple[bytes, np.ndarray]]) -> None:
        """Store at once, so that an interrupted run keeps what it finished."""
        rows = [(digest, vector.astype(self._dtype).tobytes()) for digest, vector in entries]
        with self._connection:
            self._connection.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?)", rows)


@contextmanager
def open_cache(key: str, dtype: str) -> Iterator[Cache]:
    """The cache of one encoder or image size. Several processes may hold it open together."""
    folder = cache_folder()
    path = folder / f"{key}.sqlite"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=60)) as connection:
            connection.execute("CREATE TABLE IF NOT EXISTS embeddings (digest BLOB PRIMARY KEY, vector BLOB)")
            yield Cache(connection, dtype)
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"Cannot use the cache {path}: {first_line(error)}. Delete it, or set FEWLABEL_CACHE to another folder."
        ) from None


def made_once(name: str, make: Callable[[], bytes]) -> bytes:
    """A file's content, from the cache if it is there."""
    if not (path := cache_folder() / name).exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, make())
    return path.read_bytes()


class Rows:
    """A matrix that is filled in any order. Its width is that of the first rows put."""

    def __init__(self, count: int, dtype: str) -> None:
        self.count = count
        self.values: np.ndarray = np.empty((0, 1), dtype)

    def put(self, rows: Sequence[int], values: np.ndarray) -> None:
        if rows and not len(self.values):
            self.values = _allocate((self.count, values.shape[1]), self.values.dtype)
        if rows:
            self.values[rows] = values

    def without(self, rows: Collection[int]) -> np.ndarray:
        """The other rows, moved up in place."""
        kept = np.delete(np.arange(self.count), list(rows))
        for start in range(0, len(kept) if rows else 0, 256):
            block = kept[start : start + 256]
            self.values[start : start + len(block)] = self.values[block]
        return self.values[: len(kept)]


def _allocate(shape: tuple[int, int], dtype: np.dtype) -> np.ndarray:
    if (size := shape[0] * shape[1] * dtype.itemsize) <= IN_MEMORY:
        return np.empty(shape, dtype)
    (folder := cache_folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
    if shutil.disk_usage(folder).free < 1.1 * size:
        raise InputError(f"The items need {size / 2**30:,.0f} GB in {folder}. Make room, or set FEWLABEL_CACHE.")
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.memmap(file, dtype, "w+", shape=shape)


def sizes() -> dict[str, int]:
    """The bytes in each of the cache's entries. Whatever else is in its folder is not ours."""
    folder = cache_folder()
    entries = [
        *folder.glob("*-v[0-9]*.sqlite"),
        *folder.glob("*-int8-v[0-9]*.onnx"),
        *(marker.parent for marker in folder.glob("datasets/*/.complete")),
    ]
    return {
        entry.relative_to(folder).as_posix(): sum(file.stat().st_size for file in [entry, *entry.rglob("*")])
        for entry in sorted(entries)
    }


def clear() -> None:
    for entry in (cache_folder() / name for name in sizes()):
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
