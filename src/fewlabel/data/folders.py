"""Folders of images, recordings or texts, with one subfolder for each class."""

import os
from collections.abc import Iterator
from pathlib import Path

from fewlabel.data import tables
from fewlabel.data.classes import class_names
from fewlabel.data.files import commonest_kind
from fewlabel.data.items import Items, Layout, Request, Source
from fewlabel.errors import InputError
from fewlabel.run_folder import is_ours

POOL_FOLDERS = {"unlabeled", "unlabelled", "no_label"}
SPLIT_FOLDERS = {"train", "training", "test", "testing", "val", "valid", "validation"}
SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini"}
DOCUMENTS = {f"{stem}{suffix}" for stem in ("readme", "license", "licence") for suffix in ("", ".txt", ".md")}
METADATA = {"metadata.csv", "metadata.jsonl", "metadata.parquet"}
"""The Hugging Face Hub's names for a label file at the top of a folder."""


def metadata_files(root: Path) -> list[Path]:
    return [root / name for name in sorted(METADATA) if (root / name).is_file()]


def read_folder(root: Path, excluded: set[Path], request: Request) -> Items:
    """Every file is an item, so that one of another kind is listed as skipped and not lost in silence."""
    unlisted: dict[str, str] = {}
    ids = [name for name in _walk(root, "", excluded, unlisted, frozenset()) if name not in METADATA]
    kind = commonest_kind(ids)
    if ids and not kind and all(Path(name).suffix.lower() in {".npz", *tables.SUFFIXES} for name in ids):
        raise InputError(
            f"{root} holds only tables. Name the file to read, such as {root / ids[-1]}, or a glob of shards."
        )
    folders = [name.split("/")[:-1] for name in ids]
    nested = {path[0].lower() for path in folders if len(path) > 1} - POOL_FOLDERS
    if request.labeled and not request.has_label_files and nested and nested <= SPLIT_FOLDERS:
        raise InputError(
            f"The folders in {root} look like splits ({', '.join(sorted(nested))}), not classes. "
            "Give the training folder as the data, and the other with --test."
        )
    tops = [path[0] if path and POOL_FOLDERS.isdisjoint(map(str.lower, path)) else None for path in folders]
    content: list[Source] = [root / name for name in ids]
    layout = request.layout
    found = Layout(kind or layout.kind or "images", layout.id_column, layout.label_column, sheet=layout.sheet)
    return Items(ids, class_names(tops), content, found, unlisted)


def _walk(
    folder: Path, prefix: str, excluded: set[Path], unlisted: dict[str, str], above: frozenset[Path]
) -> Iterator[str]:
    """Relative paths in name order. Links are followed, except back into a folder that we are inside."""
    real = folder.resolve()
    if above and (real in above or real in excluded or is_ours(folder)):
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        unlisted[prefix.rstrip("/") or "."] = f"cannot list this folder: {error.strerror}"
        return
    left_out = {path.name for path in excluded if path.parent == real}
    for entry in entries:
        name = entry.name.lower()
        if name.startswith(".") or name in SYSTEM_NAMES or name in DOCUMENTS:
            continue
        if entry.is_dir():
            yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", excluded, unlisted, above | {real})
        elif not entry.is_file():
            unlisted[prefix + entry.name] = "a broken link, or not a regular file"
        elif entry.name not in left_out:
            yield prefix + entry.name
