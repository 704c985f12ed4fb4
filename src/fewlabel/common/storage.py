"""Writing files and folders so that a crash at any moment loses nothing that was there before."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fewlabel.common.errors import InputError

LOCK, WRITING, FINISHED = ".lock", ".writing", ".finished"


def _flush(path: Path) -> None:
    if os.name == "posix" or path.is_file():
        descriptor = os.open(path, os.O_RDONLY if os.name == "posix" else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_atomically(path: Path, content: bytes) -> None:
    """The file appears whole or not at all, and is on the disk when this returns."""
    if path.exists() and not path.is_file():  # A pipe or a terminal must not be replaced.
        path.write_bytes(content)
        return
    path = path.resolve() if path.is_symlink() else path
    partial = path.with_name(f".{path.name[:200]}.{os.getpid()}.partial")
    try:
        partial.touch(path.stat().st_mode & 0o777 | 0o200 if path.exists() else 0o666)
        partial.write_bytes(content)
        _flush(partial)
        partial.replace(path)
        _flush(path.parent)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. What it held before is unchanged.") from None
    finally:
        partial.unlink(missing_ok=True)


def _seal(path: Path) -> Path:
    return path.with_name(f".{path.name[:200]}.sha256")


def write_sealed(path: Path, content: bytes) -> None:
    """With a hidden checksum beside it, by which `holds_work` knows whether a person has changed it since."""
    write_atomically(path, content)
    if path.is_file() and not path.is_relative_to("/dev"):
        write_atomically(_seal(path), hashlib.sha256(content).hexdigest().encode())


def holds_work(path: Path) -> bool:
    """Whether the file has content other than what `write_sealed` put there."""
    if not (path.is_file() and path.stat().st_size):
        return False
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest().encode()
    return not _seal(path).is_file() or _seal(path).read_bytes() != found


@contextmanager
def owning(folder: Path, name: str = LOCK, who: str = "Another run") -> Iterator[None]:
    """Sole use of a folder, which is made if need be and removed again if nothing was put in it."""
    from filelock import FileLock, Timeout

    created, lock = not folder.exists(), FileLock(folder / name, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"{who} is using {folder}. Wait for it to end, or choose another folder.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from None
    try:
        yield
    finally:
        lock.release()
        if created and {entry.name for entry in folder.iterdir()} <= {name}:
            shutil.rmtree(folder)


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """An empty folder whose entries replace those of `folder` on success, all or none. The caller owns `folder`."""
    scratch = folder / WRITING
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        scratch.mkdir()
        yield scratch
        for path in scratch.rglob("*"):
            _flush(path)
        scratch.rename(folder / FINISHED)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Make room, and add --resume.") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    settle(folder)


def settle(folder: Path) -> None:
    """Move finished entries into place. After a crash, this completes what was begun. The caller owns `folder`."""
    if (finished := folder / FINISHED).is_dir():
        for entry in sorted(finished.iterdir()):
            if entry.is_dir() and (folder / entry.name).exists():
                shutil.rmtree(folder / entry.name)
            entry.replace(folder / entry.name)
        finished.rmdir()
