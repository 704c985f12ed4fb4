"""A run's folder, and the tables that we write."""

import csv
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fewlabel.errors import InputError

MODEL, MODEL_JSON = "model", "model.json"
PREDICTIONS, METRICS, SKIPPED, SETTINGS = "predictions.csv", "metrics.json", "skipped.csv", "settings.json"
LABEL_PROBLEMS = "label_problems.csv"
ENTRIES = (MODEL, PREDICTIONS, SKIPPED, LABEL_PROBLEMS, SETTINGS, METRICS)


def is_run(folder: Path) -> bool:
    return (folder / MODEL / MODEL_JSON).is_file() and (folder / SETTINGS).is_file()


def _refuse_to_replace(out: Path, overwrite: bool) -> None:
    taken = [name for name in ENTRIES if (out / name).exists()]
    if taken and not is_run(out):
        raise InputError(f"{out} already has a {taken[0]!r} that is not part of a run. Choose another --out.")
    if taken and not overwrite:
        raise InputError(f"{out} already holds a run. Choose another --out, or pass --overwrite to replace it.")


@contextmanager
def new_run(out: Path, overwrite: bool) -> Iterator[Path]:
    """A scratch folder whose entries move into `out` on success. On failure `out` stays as it was."""
    _refuse_to_replace(out, overwrite)
    created = not out.exists()
    try:
        out.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".writing-", dir=out)
    except OSError as error:
        raise InputError(f"Cannot write to {out}: {error.strerror}. Choose another --out.") from None
    try:
        with scratch as name:
            yield Path(name)
            _refuse_to_replace(out, overwrite)  # Another run may have finished there meanwhile.
            if (out / MODEL).exists():
                shutil.move(out / MODEL, Path(name, "replaced"))
            for entry in ENTRIES:
                Path(name, entry).replace(out / entry)
    finally:
        if created and not any(out.iterdir()):
            out.rmdir()


def as_text(cell: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_number = re.fullmatch(r"[+-]?\d+(\.\d+)?", cell)
    return f"'{cell}" if re.match(r"'*(\s*[=+\-@]|[\t\r])", cell) and not is_number else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell


def write_csv(path: Path, columns: Mapping[str, Iterable[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for row in zip(*columns.values(), strict=True):
            writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in row)


def write_skipped(path: Path, skipped: Mapping[str, str]) -> None:
    write_csv(path, {"id": skipped.keys(), "reason": skipped.values()})


def holds_other_data(path: Path, header: Sequence[str]) -> bool:
    """Whether `path` has content, and is not a table with exactly these columns."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.readline(1000).strip() not in (b"", ",".join(header).encode())


def write_json(path: Path, value: Any) -> None:
    """The file appears whole or not at all."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_text(json.dumps(value, indent=2) + "\n")
    partial.replace(path)
