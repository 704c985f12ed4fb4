"""Folders of images, with one subfolder for each class."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from fewlabel.data.items import ImageSource, Items
from fewlabel.errors import InputError
from fewlabel.record import is_run

POOL_FOLDERS = {"unlabeled", "unlabelled", "no_label"}
SPLIT_FOLDERS = {"train", "training", "test", "testing", "val", "valid", "validation"}
SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini"}
DOCUMENTS = {f"{stem}{suffix}" for stem in ("readme", "license", "licence") for suffix in ("", ".txt", ".md")}


def read_folder(root: Path, excluded: set[Path], labeled: bool) -> Items:
    """Every file is an item, so that one that is no image is listed as skipped and not lost in silence."""
    unlisted: dict[Path, str] = {}
    files = list(_walk(root, excluded, unlisted, frozenset()))
    parts = [file.relative_to(root).parts for file in files]
    if files and all(file.suffix.lower() in {".parquet", ".npz"} for file in files):
        raise InputError(f"{root} holds no images. Name the file to read, such as {files[-1]}, or a glob of shards.")
    nested = {path[0].lower() for path in parts if len(path) > 2} - POOL_FOLDERS
    if labeled and nested & SPLIT_FOLDERS and nested <= SPLIT_FOLDERS:
        raise InputError(
            f"The folders in {root} look like splits ({', '.join(sorted(nested))}), not classes. "
            "Give the training folder as the data, and the other with --test."
        )
    content: list[ImageSource] = list(files)
    skipped = {path.relative_to(root).as_posix(): reason for path, reason in unlisted.items()}
    return Items(["/".join(path) for path in parts], list(map(_label, parts)), content, skipped=skipped)


def _label(parts: tuple[str, ...]) -> str | None:
    if len(parts) == 1 or any(folder.lower() in POOL_FOLDERS for folder in parts[:-1]):
        return None
    # macOS stores accents apart from their letters; the class is the same on every system.
    return unicodedata.normalize("NFC", parts[0])


def _walk(folder: Path, excluded: set[Path], unlisted: dict[Path, str], above: frozenset[Path]) -> Iterator[Path]:
    """Files in name order. Links are followed, except back into a folder that we are inside."""
    real = folder.resolve()
    if above and (real in above or real in excluded or is_run(folder)):
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        unlisted[folder] = f"cannot list this folder: {error.strerror}"
        return
    for entry in entries:
        name = entry.name.lower()
        if name.startswith(".") or name in SYSTEM_NAMES or name in DOCUMENTS:
            continue
        if entry.is_dir():
            yield from _walk(folder / entry.name, excluded, unlisted, above | {real})
        elif not entry.is_file():
            unlisted[folder / entry.name] = "a broken link, or not a regular file"
        elif not excluded or real / entry.name not in excluded:
            yield folder / entry.name
