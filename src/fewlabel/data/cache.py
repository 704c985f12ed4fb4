"""Embeddings and decoded pixels on disk, by the content of the item and of what made them."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from fewlabel.errors import InputError, first_line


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
