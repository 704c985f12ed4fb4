"""Where a run's data comes from, and the TOML file that holds this and the settings."""

import json
import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import tomli_w

from fewlabel.data.items import Items, Layout
from fewlabel.data.sources import Data, PathLike, is_path, listed, read
from fewlabel.errors import InputError, first_line
from fewlabel.run_folder import MODEL, MODEL_JSON

PATHS, PATH_LISTS = ("data", "unlabeled", "test"), ("labels", "corrections")
HARDWARE = ("device", "precision", "encoder_precision", "cuda_graph", "compile")
"""Each machine chooses these for itself, unless the user did."""
NOT_IN_FILES = ("out", "overwrite", "resume", "reporter", "callback", "tensorboard", "distributed")


@dataclass(frozen=True)
class Sources:
    data: Data
    labels: PathLike | Sequence[PathLike] = ()
    corrections: PathLike | Sequence[PathLike] = ()
    unlabeled: Data | None = None
    test: Data | None = None
    id_column: str | None = None
    label_column: str | None = None
    input_columns: str | Sequence[str] = ()
    sheet: str | None = None
    no_label: str | Sequence[str] = ()
    keep_class: str | Sequence[str] = ()

    @classmethod
    def pick(cls, settings: Mapping[str, Any]) -> Sources:
        return cls(**{field.name: settings[field.name] for field in fields(cls) if field.name in settings})

    @property
    def layout(self) -> Layout:
        inputs, no_label, keep_class = (
            list(map(str, names if isinstance(names, list | tuple) else [names]))
            for names in (self.input_columns, self.no_label, self.keep_class)
        )
        columns = self.id_column, self.label_column, inputs, self.sheet
        return Layout(None, *columns, no_label=no_label, keep_class=keep_class)

    def read(self) -> Items:
        files, fixes = self.labels, self.corrections
        return read(
            self.data, self.layout, label_files=files, corrections=fixes, pool=self.unlabeled, exclude=[self.test]
        )

    def read_as(self, layout: Layout) -> Items:
        """Without their labels, and just as the model with this layout read them."""
        others = [self.test, *listed(self.labels)]
        return read(self.data, layout, pool=self.unlabeled, exclude=others, labeled=False)

    def as_settings(self) -> dict[str, Any]:
        """With absolute paths. Data that was given from memory has none, so then all of the paths are left out."""
        given = {name: value for name, value in vars(self).items() if name not in (*PATHS, *PATH_LISTS) and value}
        if not (is_path(self.data) and (self.unlabeled is None or is_path(self.unlabeled))):
            return given
        given |= {name: _absolute(path) for name in PATHS if is_path(path := getattr(self, name))}
        return given | {
            name: list(map(_absolute, paths)) for name in PATH_LISTS if (paths := listed(getattr(self, name)))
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
        sources.as_settings() | kept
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
    for key in settings.keys() & NOT_IN_FILES:
        raise InputError(f"{path} cannot set {key}. Give it with the command.")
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
