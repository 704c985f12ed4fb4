"""`fit` and `load`: the one place where the parts are wired together."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from fewlabel import distributed as processes
from fewlabel import run_folder, storage
from fewlabel.classifier import Classifier
from fewlabel.data.items import Items
from fewlabel.data.sources import Data, PathLike, read
from fewlabel.device import return_freed_memory
from fewlabel.engine.checkpoints import State
from fewlabel.errors import InputError
from fewlabel.fitting import Fitting, require_two_classes
from fewlabel.job import Sources, write_settings
from fewlabel.kinds.previews import small_previews
from fewlabel.methods import Method
from fewlabel.network import Builder
from fewlabel.own_code import find_own
from fewlabel.plan import Plan
from fewlabel.predictions import scorable
from fewlabel.progress import Point, Reporter, Tracking
from fewlabel.record import Record
from fewlabel.report.card import write_card
from fewlabel.report.examples import Examples
from fewlabel.report.page import write_report


@dataclass(repr=False, eq=False)
class Run(Classifier):
    """A trained model, with the `record` of its training. The record's fields can be read here too."""

    record: Record = None  # type: ignore[assignment]

    def __getattr__(self, name: str) -> Any:
        if name not in Record.__dataclass_fields__:
            raise AttributeError(name)
        return getattr(self.record, name)


def load(
    run: PathLike, *, device: str = "auto", model: str | Builder | None = None, precision: str = "auto"
) -> Classifier:
    """The model of a run, from the run's folder or its `model` folder. It needs no network and no cache.

    `model` is the function that built the network, if it was the user's own. With `precision="float32"`, nothing
    runs in bfloat16.
    """
    run_folder.complete(folder := Path(run).expanduser())
    for candidate in (folder / run_folder.MODEL, folder):
        if (candidate / run_folder.MODEL_JSON).is_file():
            return Classifier.load(candidate, device, find_own(model) if isinstance(model, str) else model, precision)
    raise InputError(f"{run} holds no model. Give the folder that fit wrote with --out.")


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
    sources = Sources(
        data, labels, corrections, unlabeled, test, id_column, label_column, input_columns, sheet, no_label, keep_class
    )
    with ExitStack() as stack:
        if distributed:
            stack.enter_context(processes.joined(settings.get("device", "auto")))
        plan, writes = Plan.check(method, train, settings), processes.rank() == 0
        reporter = stack.enter_context(_tracking(reporter, callback, tensorboard)) if writes else Reporter()
        items, test_items = _read(sources, reporter)

        earlier = None
        if folder and writes:
            _refuse_among_items(folder, [items, test_items])
            stack.enter_context(storage.owning(folder))
            run_folder.make_room(folder, overwrite=overwrite, resume=resume)
            earlier = _earlier(folder) if resume else None
        earlier = processes.from_first(earlier)
        identity = earlier.values["identity"] if isinstance(earlier, State) else earlier and earlier.identity
        if (
            identity
            and plan.settings.time
            and "image_size" not in plan.given
            and identity["settings"].get("image_size")
        ):
            plan = Plan.check(method, train, settings | {"image_size": identity["settings"]["image_size"]})

        stack.enter_context(torch.enable_grad())
        fitting = Fitting.read(
            items, test_items, plan, reporter, began, not identity or identity.get("copies_once", False)
        )
        if identity:
            fitting.require_same(identity)
        if folder and isinstance(earlier, Record):
            reporter.note("This run is finished already.")
            return Run(**vars(load(folder, device=plan.settings.device, model=plan.own_network)), record=earlier)
        model, record = fitting.fit(folder and folder / run_folder.CHECKPOINT, earlier)  # type: ignore[arg-type]
        if folder and writes:
            with processes.alone():
                _write(folder, model, record, fitting, sources)
    return Run(**vars(model), record=record)


@contextmanager
def _tracking(
    reporter: Reporter | None, callback: Callable[[Point], None] | None, tensorboard: PathLike | None
) -> Iterator[Reporter]:
    reporter = reporter or Reporter()
    callbacks = [reporter.point, *filter(None, [callback])]
    if tensorboard is None:
        yield Tracking(reporter, callbacks)
    else:
        from fewlabel.boards import TensorBoard

        with closing(TensorBoard(Path(tensorboard).expanduser())) as board:
            yield Tracking(reporter, [*callbacks, board])


def _read(sources: Sources, reporter: Reporter) -> tuple[Items, Items | None]:
    items = sources.read()
    for note in items.notes:
        reporter.note(note)
    require_two_classes(items)
    if sources.test is None:
        return items, None
    return items, scorable(read(sources.test, items.layout, classes=items.classes), items.classes)


def _refuse_among_items(out: Path, parts: Sequence[Items | None]) -> None:
    """Later runs would not read a folder that holds a run."""
    listed = (part.content for part in parts if part and part.kind != "features" and not part.layout.inputs)
    folders = {file.parent for content in listed for file in content if isinstance(file, Path)} if out.exists() else ()
    if any(folder.resolve().is_relative_to(out.resolve()) for folder in folders):
        raise InputError(f"{out} holds items of the data. Give --out a folder of its own, such as run.")


def _earlier(folder: Path) -> State | Record | None:
    """What there is to resume."""
    if (folder / run_folder.CHECKPOINT).exists():
        return State.read(folder / run_folder.CHECKPOINT)
    return Record.read(folder) if run_folder.is_run(folder) else None


def _write(folder: Path, model: Classifier, record: Record, fitting: Fitting, sources: Sources) -> None:
    return_freed_memory()
    examples = Examples.choose(record)
    record.previews = small_previews(fitting.items, examples.rows(), fitting.reporter)
    if copy := run_folder.keep_edits(folder):
        fitting.reporter.note(f"The earlier {run_folder.PREDICTIONS} may hold your edits, and is kept as {copy}.")
    with storage.staging(folder) as scratch:
        model.save(scratch / run_folder.MODEL)
        write_card(scratch / run_folder.MODEL, record)
        record.write(scratch)
        plan = fitting.trainer.plan
        settings = record.settings | {"method": plan.method_reference}
        write_settings(scratch / run_folder.RERUN, sources, settings, plan.given)
        write_report(scratch / run_folder.REPORT, record, folder, examples)
    (folder / run_folder.CHECKPOINT).unlink(missing_ok=True)
