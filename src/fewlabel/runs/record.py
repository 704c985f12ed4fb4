"""What a run stores beside its model. Reading it needs no PyTorch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from fewlabel.common import run_folder as names
from fewlabel.common.errors import InputError, first_line
from fewlabel.common.progress import Point
from fewlabel.common.sheets import as_csv, read_csv, write_csv, write_json, write_skipped
from fewlabel.common.storage import write_sealed
from fewlabel.data.items import LabelProblem

FORMAT_VERSION = 2
STATUSES = "easy", "ambiguous", "hard"
FLAGGED = 0.5
"""Above this, `none_of_these` marks an item as foreign, and `label_doubt` a label as suspect."""
_ARRAYS, _NOTES = "arrays.safetensors", "notes.json"
_NUMBERS = {"confidence": float, "count_gap": int, "none_of_these": float, "label_doubt": float}


@dataclass(repr=False, eq=False)
class Record:
    table: dict[str, list[Any]]
    """The columns of predictions.csv."""
    skipped: dict[str, str]
    label_problems: list[LabelProblem]
    metrics: dict[str, Any]
    settings: dict[str, Any]
    history: list[Point]
    arrays: dict[str, np.ndarray]
    """For each row of the table: `fingerprint`, perhaps `mark`, `runner_up`, `margin`, `mean_confidence` and
    `variability`. For a sample of rows: `sample` and `vectors`. For each test item: those that start with `test_`."""
    previews: dict[int, str]
    """For some rows, the start of the text, or a small picture or recording as a data address."""
    kind: str
    identity: dict[str, Any]
    """What a run must share with this one to resume it."""

    @property
    def marks(self) -> np.ndarray:
        """`Items.marks`, which are stored only where they are not the fingerprints."""
        return self.arrays.get("mark", self.arrays["fingerprint"])

    def write(self, folder: Path) -> None:
        write_sealed(folder / names.PREDICTIONS, as_csv(self.table))
        write_skipped(folder / names.SKIPPED, self.skipped)
        problems = {name: [getattr(row, name) for row in self.label_problems] for name in LabelProblem._fields}
        write_csv(folder / names.LABEL_PROBLEMS, problems)
        write_json(folder / names.SETTINGS, self.settings)
        write_json(folder / names.METRICS, self.metrics)
        (folder / names.DETAILS).mkdir()
        arrays = {name: np.ascontiguousarray(values) for name, values in self.arrays.items()}
        (folder / names.DETAILS / _ARRAYS).write_bytes(save(arrays))
        notes = {name: getattr(self, name) for name in ("kind", "identity", "history", "previews")}
        write_json(folder / names.DETAILS / _NOTES, {"format_version": FORMAT_VERSION, **notes})

    @classmethod
    def read(cls, folder: Path) -> Self:
        names.require_run(folder)
        try:
            notes = json.loads((folder / names.DETAILS / _NOTES).read_bytes())
            if notes["format_version"] > FORMAT_VERSION:
                raise InputError(f"The run in {folder} was saved by a newer fewlabel. Upgrade fewlabel to use it.")
            table: dict[str, list[Any]] = {
                name: [_NUMBERS.get(name, str)(cell) if cell or name == "id" else None for cell in cells]
                for name, cells in read_csv(folder / names.PREDICTIONS).items()
            }
            metrics = json.loads((folder / names.METRICS).read_bytes())
            if names.checksum(table["id"]) != notes["identity"]["ids"] or set(table["label"]) - {*metrics["classes"]}:
                raise ValueError(f"the rows of {names.PREDICTIONS} were changed")
            skipped = read_csv(folder / names.SKIPPED)
            return cls(
                table,
                dict(zip(skipped["id"], skipped["reason"], strict=True)),
                list(map(LabelProblem, *read_csv(folder / names.LABEL_PROBLEMS).values(), strict=True)),
                metrics,
                json.loads((folder / names.SETTINGS).read_bytes()),
                notes["history"],
                load((folder / names.DETAILS / _ARRAYS).read_bytes()),
                {int(row): preview for row, preview in notes["previews"].items()},
                notes["kind"],
                notes["identity"],
            )
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            raise InputError(f"The run in {folder} is incomplete ({first_line(error)}). Fit it again.") from None
