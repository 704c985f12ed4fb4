"""The names in a run's folder, and who may replace them."""

import hashlib
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from fewlabel.common import storage
from fewlabel.common.errors import InputError

MODEL, MODEL_JSON, DETAILS = "model", "model.json", "details"
ENCODER, CAPTION_ENCODER = "encoder", "caption_encoder"
"""Where a saved model has its encoders."""
PREDICTIONS, METRICS, SKIPPED, LABEL_PROBLEMS = "predictions.csv", "metrics.json", "skipped.csv", "label_problems.csv"
SETTINGS, RERUN, REPORT = "settings.json", "settings.toml", "report.html"
ENTRIES = (MODEL, DETAILS, PREDICTIONS, SKIPPED, LABEL_PROBLEMS, SETTINGS, RERUN, METRICS, REPORT)
CHECKPOINT = "checkpoint.safetensors"
ANSWERS, CHECKS = "answers.csv", "checks.csv"
"""What the review page writes. No run replaces these."""


def is_run(folder: Path) -> bool:
    return (folder / MODEL / MODEL_JSON).is_file() and (folder / SETTINGS).is_file()


def is_ours(folder: Path) -> bool:
    """Whether a run, finished or not, has written here."""
    return is_run(folder) or any((folder / name).exists() for name in (CHECKPOINT, storage.FINISHED))


def complete(folder: Path) -> None:
    """Finish the moves of a run that was killed in its last moment."""
    if (folder / storage.FINISHED).is_dir():
        with storage.owning(folder):
            storage.settle(folder)


def require_run(folder: Path) -> None:
    complete(folder)
    if not is_run(folder):
        fix = "Finish it with fit --resume" if is_ours(folder) else "Give the folder that fit wrote with --out"
        raise InputError(f"{folder} holds no finished run. {fix}.")


def make_room(out: Path, *, overwrite: bool, resume: bool) -> None:
    """Refuse a folder whose contents the user has not agreed to lose. The caller owns it."""
    storage.settle(out)
    taken = [name for name in ENTRIES if (out / name).exists()]
    if taken and not is_run(out):
        raise InputError(f"{out} already has a {taken[0]!r} that is not part of a run. Choose another --out.")
    if (out / CHECKPOINT).exists() and not (overwrite or resume):
        raise InputError(f"{out} holds an unfinished run. Pass --resume to go on, or --overwrite to start again.")
    if taken and not (overwrite or resume):
        raise InputError(f"{out} already holds a run. Choose another --out, or pass --overwrite to replace it.")
    for partial in out.glob(f".{CHECKPOINT}.*.partial"):
        partial.unlink()


def keep_edits(out: Path) -> Path | None:
    """Before a run is replaced, copy its predictions if a person may have corrected them. Returns the copy."""
    if not storage.holds_work(out / PREDICTIONS):
        return None
    copy = next(path for number in count(1) if not (path := out / f"predictions.earlier-{number}.csv").exists())
    storage.write_atomically(copy, (out / PREDICTIONS).read_bytes())
    return copy


def checksum(texts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="backslashreplace")).hexdigest()[:32]
