"""Going on with an earlier run, if it is the same one."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from fewlabel.common import run_folder
from fewlabel.common.errors import InputError
from fewlabel.common.run_folder import checksum
from fewlabel.data.items import Kind
from fewlabel.fitting.embed import Embedded
from fewlabel.runs.record import Record
from fewlabel.training.checkpoints import State
from fewlabel.training.plan import BATCHES, Choices, Plan

ALWAYS_COMPARED = {"method", "train", "device", "precision", "encoder", "encoder_precision", "image_size"}
"""Any other setting that the user did not give follows from these and the data."""
FIX = "Put it back, or start again with --overwrite in place of --resume."


@dataclass(frozen=True)
class Earlier:
    """What there is to resume, which may be nothing."""

    identity: dict[str, Any] = field(default_factory=dict)
    checkpoint: State | None = None
    finished: Record | None = None

    @classmethod
    def read(cls, folder: Path) -> Self:
        if (path := folder / run_folder.CHECKPOINT).exists():
            return cls((state := State.read(path)).values["identity"], checkpoint=state)
        return cls((record := Record.read(folder)).identity, finished=record) if run_folder.is_run(folder) else cls()

    @property
    def counts_copies_once(self) -> bool:
        """A checkpoint of format 1 has a place for every copy of an item."""
        return not self.checkpoint or self.checkpoint.values["format_version"] > 1

    def settle(self, choices: Choices, kind: Kind) -> Choices:
        """With what the earlier run chose by the clock, by the data or for want of memory."""
        theirs = dict(self.identity.get("settings", {}))
        if theirs.get("encoder") and "text_windows" not in theirs:  # Format 1 read one window, in one aspect.
            theirs |= {"text_windows": 1 if kind == "texts" else None, "without": theirs.get("without") or "aspects"}
        by_clock = ["image_size"] if choices.settings.time else []
        keys = {*BATCHES, "encoder", "text_windows", "without", *by_clock} & theirs.keys()
        keys -= {*choices.given, *self.identity.get("given", ())}
        settings = choices.settings.model_copy(
            update={key: theirs[key] for key in keys & vars(choices.settings).keys()}
        )
        options = {key: theirs[key] if key in keys else value for key, value in choices.options.items()}
        return replace(choices, settings=settings, options=options)

    def confirm(self, embedded: Embedded, plan: Plan) -> dict[str, Any]:
        """This run's identity, which must be the earlier one's."""
        mine, theirs = _identity(embedded, plan), self.identity
        if not theirs:
            return mine
        if any(theirs.get(key, mine[key]) != mine[key] for key in ("ids", "data", "beside")):
            raise InputError(f"Cannot resume: the items or their labels have changed. {FIX}")
        for key, value in mine["settings"].items():
            before = theirs["settings"].get(key, value)
            if before != value and key in {*ALWAYS_COMPARED, *mine["given"], *theirs["given"]}:
                raise InputError(f"Cannot resume: {key} was {before}, and is now {value}. {FIX}")
        if not np.allclose(mine["inputs"], theirs["inputs"], rtol=0.02, atol=0.02):
            raise InputError(f"Cannot resume: the encoder gives other embeddings than it did. {FIX}")
        return mine


def _identity(embedded: Embedded, plan: Plan) -> dict[str, Any]:
    items = embedded.items
    settings = plan.settings.model_dump(mode="json", exclude={"checkpoint_every"})
    settings |= plan.method.Options(**plan.options).model_dump(mode="json")
    return {
        "given": sorted(plan.given),
        "ids": checksum(items.ids),
        "data": checksum([items.fingerprints().tobytes().hex(), *(label or "" for label in items.labels)]),
        "beside": items.beside and checksum([items.beside.marks.tobytes().hex()]),
        "inputs": embedded.inputs[:: len(items) // 64 + 1].float().nan_to_num().mean(0).flatten()[:16].tolist(),
        "settings": {"method": plan.method_name, "train": plan.mode.name, **settings},
    }
