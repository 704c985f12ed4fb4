"""A whole fit, from top to bottom."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from fewlabel.common.errors import InputError
from fewlabel.common.progress import Point, Reporter
from fewlabel.data.sources import Data, PathLike, Sources
from fewlabel.device import processes
from fewlabel.fitting.assess import assess_model
from fewlabel.fitting.embed import embed_items
from fewlabel.fitting.read import read_items
from fewlabel.fitting.resume import Earlier
from fewlabel.fitting.tracking import tracking
from fewlabel.fitting.train import train_model
from fewlabel.fitting.write import claimed, write_run
from fewlabel.methods import Method
from fewlabel.predicting.classifier import Classifier, load
from fewlabel.runs.record import Record
from fewlabel.training.plan import Choices, resolve


@dataclass(repr=False, eq=False, kw_only=True)
class Run(Classifier):
    """A trained model, with the `record` of its training. The record's fields can be read here too."""

    record: Record

    def __getattr__(self, name: str) -> Any:
        if name not in Record.__dataclass_fields__:
            raise AttributeError(name)
        return getattr(self.record, name)


def fit(
    data: Data,
    out: PathLike | None = None,
    *,
    labels: PathLike | Sequence[PathLike] = (),
    corrections: PathLike | Sequence[PathLike] = (),
    unlabeled: Data | None = None,
    test: Data | None = None,
    method: str | type[Method] = "auto",
    train: str = "head",
    id_column: str | None = None,
    label_column: str | None = None,
    input_columns: str | Sequence[str] = (),
    sheet: str | None = None,
    no_label: str | Sequence[str] = (),
    keep_class: str | Sequence[str] = (),
    overwrite: bool = False,
    resume: bool = False,
    distributed: bool = False,
    callback: Callable[[Point], None] | None = None,
    tensorboard: PathLike | None = None,
    reporter: Reporter | None = None,
    **settings: Any,
) -> Run:
    """Train on the labeled and unlabeled items of `data`, label them all, and write the run to `out`.

    `settings` are `steps`, `time`, `seed`, `encoder`, `model` and anything that `--set` takes. `callback` gets the
    figures of about a hundred steps. With `distributed`, every process that `torchrun` started must make this call.
    """
    began, folder = time.monotonic(), None if out is None else Path(out).expanduser()
    if resume and (overwrite or not folder):
        raise InputError("--resume goes on with the run in --out. Give it with --out, and without --overwrite.")
    columns = id_column, label_column, input_columns, sheet, no_label, keep_class
    sources = Sources(data, labels, corrections, unlabeled, test, *columns)
    with ExitStack() as stack:
        stack.enter_context(torch.enable_grad())
        if distributed:
            stack.enter_context(processes.joined(settings.get("device", "auto")))
        choices, writes = Choices.check(method, train, settings), processes.rank() == 0
        reporter = stack.enter_context(tracking(reporter, callback, tensorboard)) if writes else Reporter()

        items, test_items = read_items(sources, reporter)
        if folder and writes:
            stack.enter_context(claimed(folder, [items, test_items], overwrite=overwrite, resume=resume))
        earlier = processes.from_first(Earlier.read(folder) if folder and writes and resume else Earlier())
        choices = earlier.settle(choices, items.kind)

        embedded = embed_items(items, test_items, choices, began, reporter, copies_once=earlier.counts_copies_once)
        found = embedded.survey(choices)
        plan = resolve(choices, embedded.mode, embedded.selection, found.preferred_settings(choices.method))

        identity = earlier.confirm(embedded, plan)
        if folder and earlier.finished:
            reporter.note("This run is finished already.")
            return Run(
                **vars(load(folder, device=plan.settings.device, model=plan.own_network)), record=earlier.finished
            )

        trained = train_model(embedded, found, plan, identity, began, folder, earlier.checkpoint, reporter)
        model, record = assess_model(embedded, found, trained, began, reporter)
        if folder and writes:
            write_run(folder, model, record, embedded.items, sources, plan, reporter)
    return Run(**vars(model), record=record)
