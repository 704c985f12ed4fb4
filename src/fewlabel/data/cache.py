"""Embeddings and decoded pixels on disk, by the content of the item and of what made them."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from fewlabel.common.errors import InputError, first_line
from fewlabel.common.storage import write_atomically

IN_MEMORY = 2**31
"""Rows of more bytes than this are kept in a file, which the system pages in as they are used."""


def cache_folder() -> Path:
    return Path(os.environ.get("FEWLABEL_CACHE") or user_cache_path("fewlabel"))


class Cache:
    """The cache of one encoder or image size, which several processes may hold open together.

    One that cannot be read or written acts as if it were empty, and `fault` says why.
    """

    def __init__(self, key: str, dtype: str) -> None:
        self._path, self._dtype = cache_folder() / f"{key}.sqlite", dtype
        self.fault: str | None = None
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._connection = sqlite3.connect(self._path, timeout=60)
            self._connection.execute("CREATE TABLE IF NOT EXISTS embeddings (digest BLOB PRIMARY KEY, vector BLOB)")
        except (OSError, sqlite3.Error) as error:
            self._give_up(error)

    def _give_up(self, error: Exception) -> None:
        # The folder may hold the user's own files, so only our file is ever to be deleted.
        place, fix = (self._path, "Delete it, or set") if self._path.is_file() else (self._path.parent, "Set")
        self.fault = f"Going on without the cache {place}: {first_line(error)}. {fix} FEWLABEL_CACHE."

    def get(self, digest: bytes) -> np.ndarray | None:
        query = "SELECT vector FROM embeddings WHERE digest = ?"
        try:
            if not self.fault and (row := self._connection.execute(query, (digest,)).fetchone()):
                return np.frombuffer(row[0], dtype=self._dtype)
        except sqlite3.Error as error:
            self._give_up(error)
        return None

    def put(self, entries: Iterable[tuple[bytes, np.ndarray]]) -> None:
        """Store at once, so that an interrupted run keeps what it finished."""
        rows = [(digest, vector.astype(self._dtype).tobytes()) for digest, vector in entries]
        try:
            if not self.fault:
                with self._connection:
                    self._connection.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?)", rows)
        except sqlite3.Error as error:
            self._give_up(error)

    def close(self) -> None:
        if hasattr(self, "_connection"):
            self._connection.close()


def made_once(name: str, make: Callable[[], bytes]) -> bytes:
    """A file's content, from the cache if it is there."""
    path = cache_folder() / name
    with suppress(OSError):
        return path.read_bytes()
    content = make()
    with suppress(OSError, InputError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(path, content)
    return content


class Rows:
    """A matrix that is filled in any order. Its width and type are those of the first rows put."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.values: np.ndarray = np.empty((0, 1), "u1")

    def put(self, rows: Sequence[int], values: np.ndarray) -> None:
        if rows and not len(self.values):
            self.values = _allocate((self.count, values.shape[1]), values.dtype)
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
    with suppress(OSError):
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = cache_folder() if os.access(cache_folder(), os.W_OK) else Path(tempfile.gettempdir())
    if shutil.disk_usage(folder).free < 1.1 * size:
        raise InputError(f"The items need {size / 2**30:,.0f} GB in {folder}. Make room, or set FEWLABEL_CACHE.")
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.memmap(file, dtype, "w+", shape=shape)


def sizes() -> dict[str, int]:
    """The bytes in each of the cache's entries. Whatever else is in its folder is not ours."""
    folder = cache_folder()
    entries = [
        *folder.glob("*-v[0-9]*.sqlite"),
        *folder.glob("*-aspects-v[0-9]*.json"),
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
