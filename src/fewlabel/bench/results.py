"""A benchmark's folder: one file for each finished run, and what they must have in common."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fewlabel.common import sheets
from fewlabel.common.errors import InputError

FORMAT_VERSION = 1
MANIFEST, RUNS = "bench.json", "runs"
Result = dict[str, Any]


class Results:
    def __init__(self, folder: Path, preset: str, settings: Mapping[str, Any]) -> None:
        """Refuses a folder that holds anything but runs made in the same way."""
        self.folder = folder
        self.manifest = {"format_version": FORMAT_VERSION, "preset": preset, "settings": dict(settings)}
        if (folder / MANIFEST).exists():
            if (found := _read(folder / MANIFEST)) != self.manifest:
                made = " ".join([found["preset"], *(f"{key}={value}" for key, value in found["settings"].items())])
                raise InputError(f"{folder} holds runs of {made}. Repeat those settings, or choose another --out.")
        elif folder.exists() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
            raise InputError(f"{folder} has files that bench did not write. Choose another --out.")
        self._runs = {path: _read(path) for path in folder.glob(f"{RUNS}/*/[!.]*.json")}

    def all(self) -> list[Result]:
        return [self._runs[path] for path in sorted(self._runs)]

    def finished(self, problem: str, row: str, seed: int, code: str) -> bool:
        """A run whose own method or network has since been edited is not finished."""
        return self._runs.get(self._path(problem, row, seed), {}).get("code") == code

    def require_same_data(self, problem: str, fingerprint: str) -> None:
        if any(result["problem"] == problem and result["data"] != fingerprint for result in self.all()):
            raise InputError(f"{self.folder} holds runs of {problem} on other data. Choose another --out.")

    def add(self, result: Result) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        sheets.write_json(self.folder / MANIFEST, self.manifest)
        path = self._path(result["problem"], result["method"], result["seed"])
        path.parent.mkdir(parents=True, exist_ok=True)
        sheets.write_json(path, result)
        self._runs[path] = _read(path)

    def _path(self, problem: str, row: str, seed: int) -> Path:
        name = row if row.isalnum() else hashlib.sha256(row.encode()).hexdigest()[:12]
        return self.folder / RUNS / problem / f"{name}-{seed}.json"


def _read(path: Path) -> Result:
    try:
        return json.loads(path.read_bytes())
    except ValueError:
        raise InputError(f"{path} is damaged. Delete it, and that run is made again.") from None
