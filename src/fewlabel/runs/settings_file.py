"""The TOML file that says where a run's data comes from, and with which settings it trains."""

import json
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import tomli_w

from fewlabel.common.errors import InputError, first_line
from fewlabel.common.run_folder import MODEL, MODEL_JSON
from fewlabel.data.items import Layout
from fewlabel.data.sources import PathLike, Sources, is_path, listed

PATHS, PATH_LISTS = ("data", "unlabeled", "test"), ("labels", "corrections")
HARDWARE = ("device", "precision", "encoder_precision", "cuda_graph", "compile")
"""Each machine chooses these for itself, unless the user did."""
NOT_IN_FILES = ("out", "overwrite", "resume", "reporter", "callback", "tensorboard", "distributed")


def _as_settings(sources: Sources) -> dict[str, Any]:
    """With absolute paths. Data that was given from memory has none, so then all of the paths are left out."""
    given = {name: value for name, value in vars(sources).items() if name not in (*PATHS, *PATH_LISTS) and value}
    if not (is_path(sources.data) and (sources.unlabeled is None or is_path(sources.unlabeled))):
        return given
    given |= {name: _absolute(path) for name in PATHS if is_path(path := getattr(sources, name))}
    return given | {
        name: list(map(_absolute, paths)) for name in PATH_LISTS if (paths := listed(getattr(sources, name)))
    }


def saved_layout(run: Path) -> Layout:
    try:
        return Layout(**json.loads((run / MODEL / MODEL_JSON).read_bytes())["layout"])
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"The model in {run} is damaged ({first_line(error)}). Fit it again.") from None


def _absolute(path: Any, base: Path = Path()) -> str:
    return str((base / Path(path).expanduser()).absolute())


def write_settings(path: Path, sources: Sources, resolved: Mapping[str, Any], given: Collection[str]) -> None:
    """A run that went by the clock is written with its number of steps, so that it repeats on any machine."""
    left_out = {"fewlabel", "time", *(key for key in HARDWARE if key not in given)}
    kept = {key: value for key, value in resolved.items() if value is not None and key not in left_out}
    if Path(kept.get("encoder", "")).is_dir() and "encoder" in kept:
        kept["encoder"] = _absolute(kept["encoder"])
    text = "# Run this again with: fewlabel fit --config THIS_FILE --out RUN\n" + tomli_w.dumps(
        _as_settings(sources) | kept
    )
    path.write_text(text, encoding="utf-8", errors="backslashreplace")


def read_settings(path: PathLike, **overrides: Any) -> dict[str, Any]:
    """Keywords for `fit`, from a TOML file and `overrides`. Relative paths in the file start from its folder."""
    path = Path(path).expanduser()
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the settings in {path}: {first_line(error)}. Give a TOML file.") from None
    settings = {key.replace("-", "_"): value for key, value in settings.items()}
    if barred := sorted(settings.keys() & NOT_IN_FILES):
        raise InputError(f"{path} cannot set {barred[0]}. Give it with the command.")
    for key in settings.keys() & {"method", "train", *(field.name for field in fields(Sources))}:
        values = (
            settings[key]
            if key in (*PATH_LISTS, "input_columns", "no_label", "keep_class") and isinstance(settings[key], list)
            else [settings[key]]
        )
        if not all(isinstance(value, str) for value in values):
            raise InputError(f"{key} in {path} is not text. Put it in quotes.")
        if key in (*PATHS, *PATH_LISTS):
            found = [_absolute(value, path.parent) for value in values]
            settings[key] = found if key in PATH_LISTS else found[0]
    for key in {"method", "model"} - overrides.keys():
        if ":" in str(settings.get(key, "")):
            raise InputError(f"{path} names code, {settings[key]}, which is never run unasked. Give it with --{key}.")
    if overrides.keys() & {"steps", "time"}:
        settings = {key: value for key, value in settings.items() if key not in ("steps", "time")}
    return settings | overrides
