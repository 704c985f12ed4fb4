"""A fit's training runs: the labels alone for comparison, the start of fine-tuning, and the method itself."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from fewlabel.common import run_folder
from fewlabel.common.errors import InputError
from fewlabel.common.progress import Reporter
from fewlabel.device import processes
from fewlabel.fitting.embed import Embedded
from fewlabel.fitting.head_start import Prior, start_from_head
from fewlabel.methods import Supervised
from fewlabel.methods.auto.findings import Findings
from fewlabel.models.network import Network
from fewlabel.training.checkpoints import Checkpoints, State
from fewlabel.training.loop import Loop
from fewlabel.training.plan import BATCHES, Plan
from fewlabel.training.trainer import Trainer

AFTER_TRAINING = 1.5
"""Seconds that `--time` keeps back for all that follows."""


class Trained(NamedTuple):
    trainer: Trainer
    loop: Loop
    baseline: Network | None
    """Trained on the labels alone, if there is a test set to compare on."""
    prior: Prior | None
    identity: dict[str, Any]


def train_model(
    embedded: Embedded,
    found: Findings,
    plan: Plan,
    identity: dict[str, Any],
    began: float,
    folder: Path | None,
    resumed: State | None,
    reporter: Reporter,
) -> Trained:
    """If a GPU runs out of memory, it starts again with smaller batches."""
    end = None if plan.settings.time is None else began + plan.settings.time - AFTER_TRAINING
    to_label = len(embedded.items) + (len(embedded.test[0]) if embedded.test else 0)

    def attempt(plan: Plan) -> Trained:
        trainer = Trainer.on(embedded.inputs, embedded.selection, plan, embedded.mode, found)
        baseline = trainer.labels_only(end, reporter) if embedded.test and plan.method is not Supervised else None
        start, prior = start_from_head(trainer, embedded, end, reporter.untracked())
        trainer = replace(trainer, start=start)
        learner, deadline = trainer.prepare(end, to_label, reporter, resumed)
        reporter.settings(plan.describe(learner))
        mine = identity | {"settings": identity["settings"] | plan.settings.model_dump(include={*BATCHES})}
        every = plan.settings.checkpoint_every
        checkpoints = Checkpoints(folder / run_folder.CHECKPOINT, every, mine) if folder else None
        loop = trainer.run(learner, "Training", reporter, deadline, checkpoints=checkpoints, resumed=resumed)
        return Trained(trainer, loop, baseline, prior, mine)

    while True:
        try:
            return attempt(plan)
        except torch.OutOfMemoryError:
            if resumed or processes.size() > 1 or not (smaller := plan.with_half_batches()):
                raise InputError(
                    "The GPU ran out of memory. Set a lower unlabeled_batch and labeled_batch, or device=cpu."
                ) from None
        plan, sizes = smaller, f"{smaller.settings.labeled_batch} + {smaller.settings.unlabeled_batch}"
        reporter.note(f"The GPU ran out of memory, so training starts again with batches of {sizes}.")
