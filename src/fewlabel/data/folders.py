"""Folders of images, recordings or texts, with one subfolder for each class."""

import os
from collections.abc import Iterator
from pathlib import Path

from fewlabel.common.errors import InputError
from fewlabel.common.run_folder import ENTRIES, is_ours
from fewlabel.data import tables
from fewlabel.data.classes import class_names
from fewlabel.data.files import commonest_kind, kind_of
from fewlabel.data.items import Items, Kind, Layout, Request, Source
from fewlabel.data.placeholders import HELD_OUT, TRAINING, are_splits, keys_of

POOL_FOLDERS = {"unlabeled", "unlabelled", "no_label"}
SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini"}
DOCUMENTS = {f"{stem}{suffix}" for stem in ("readme", "license", "licence") for suffix in ("", ".txt", ".md")}
METADATA = {"metadata.csv", "metadata.jsonl", "metadata.parquet"}
"""The Hugging Face Hub's names for a label file at the top of a folder."""


def metadata_files(root: Path) -> list[Path]:
    return [root / name for name in sorted(METADATA) if (root / name).is_file()]


def read_folder(root: Path, excluded: set[Path], request: Request) -> Items:
    """Every file is an item, so that one of another kind is listed as skipped and not lost in silence."""
    unlisted: dict[str, str] = {}
    runs: list[Path] = []
    ids = [name for name in _walk(root, "", excluded, unlisted, runs, frozenset()) if name not in METADATA]
    kind = commonest_kind(ids)
    if ids and not kind and all(Path(name).suffix.lower() in {".npz", *tables.SUFFIXES} for name in ids):
        raise InputError(
            f"{root} holds only tables. Name the file to read, such as {root / ids[-1]}, or a glob of shards."
        )
    for run in runs:
        _refuse_hidden_items(run, kind)
    layout, paths = request.layout, (name.split("/")[:-1] for name in ids)
    tops = [path[0] if path and POOL_FOLDERS.isdisjoint(map(str.lower, path)) else None for path in paths]
    folders = {top for top in tops if top}
    if are_splits(folders) and not keys_of(folders) & keys_of([*layout.keep_class, *(request.classes or ())]):
        if request.labeled and not request.has_label_files:
            raise InputError(
                f"The folders in {root} look like splits ({', '.join(sorted(folders))}), not classes. Give the "
                "training folder as the data and the other with --test, or give their labels with --labels."
            )
        tops = [None] * len(ids)
    content: list[Source] = [root / name for name in ids]
    found = Layout(kind or layout.kind or "images", layout.id_column, layout.label_column, sheet=layout.sheet)
    return Items(
        ids, class_names(tops), content, found, unlisted, named=_empty_folders(root) if any(tops) else frozenset()
    )


def for_testing(items: Items) -> set[int]:
    """The files under a folder such as `test/` that has `train/` beside it."""
    tops = [name.partition("/")[0].lower() if "/" in name else "" for name in items.ids]
    is_split = TRAINING & {*tops} and not keys_of(items.layout.keep_class) & (TRAINING | HELD_OUT)
    return {row for row, top in enumerate(tops) if top in HELD_OUT} if is_split else set()


def _empty_folders(root: Path) -> frozenset[str]:
    folders = (folder for folder in root.glob("[!.]*/") if folder.name.lower() not in POOL_FOLDERS)
    return frozenset(filter(None, class_names(folder.name for folder in folders if not any(folder.glob("[!.]*")))))


def _refuse_hidden_items(run: Path, kind: Kind | None) -> None:
    """A run's folder is not read, which must not make a class vanish."""
    others = (entry for entry in run.glob("[!.]*") if entry.name not in ENTRIES and entry.name.lower() not in DOCUMENTS)
    if any(kind_of(file.name) == kind for entry in others for file in [entry, *entry.rglob("*")] if kind):
        raise InputError(f"{run} holds both a run and {kind}. Move the one or the other to another folder.")


def _walk(
    folder: Path, prefix: str, excluded: set[Path], unlisted: dict[str, str], runs: list[Path], above: frozenset[Path]
) -> Iterator[str]:
    """Relative paths in name order. Links are followed, except back into a folder that we are inside."""
    real = folder.resolve()
    if above and (real in above or real in excluded):
        return
    if above and is_ours(folder):
        runs.append(folder)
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
            yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", excluded, unlisted, runs, above | {real})
        elif not entry.is_file():
            unlisted[prefix + entry.name] = "a broken link, or not a regular file"
        elif entry.name not in left_out:
            yield prefix + entry.name
