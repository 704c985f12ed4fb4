"""Taking a folder for a run, and filling it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from fewlabel.common import run_folder, storage
from fewlabel.common.errors import InputError
from fewlabel.common.progress import Reporter
from fewlabel.data.items import Items
from fewlabel.data.sources import Sources
from fewlabel.device import processes
from fewlabel.device.memory import return_freed_memory
from fewlabel.models.kinds.previews import small_previews
from fewlabel.predicting.classifier import Classifier
from fewlabel.runs.record import Record
from fewlabel.runs.report.card import write_card
from fewlabel.runs.report.examples import Examples
from fewlabel.runs.report.page import write_report
from fewlabel.runs.settings_file import write_settings
from fewlabel.training.plan import Plan


@contextmanager
def claimed(out: Path, parts: Sequence[Items | None], *, overwrite: bool, resume: bool) -> Iterator[None]:
    """It must hold none of the items, since later fits do not read a folder that holds a run."""
    listed = (part.content for part in parts if part and part.kind != "features" and not part.layout.inputs)
    folders = {file.parent for content in listed for file in content if isinstance(file, Path)} if out.exists() else ()
    if any(folder.resolve().is_relative_to(out.resolve()) for folder in folders):
        raise InputError(f"{out} holds items of the data. Give --out a folder of its own, such as run.")
    with storage.owning(out):
        run_folder.make_room(out, overwrite=overwrite, resume=resume)
        yield


@processes.alone()
def write_run(
    folder: Path, model: Classifier, record: Record, items: Items, sources: Sources, plan: Plan, reporter: Reporter
) -> None:
    return_freed_memory()
    examples = Examples.choose(record)
    record.previews = small_previews(items, examples.rows(), reporter)
    if copy := run_folder.keep_edits(folder):
        reporter.note(f"The earlier {run_folder.PREDICTIONS} may hold your edits, and is kept as {copy}.")
    with storage.staging(folder) as scratch:
        model.save(scratch / run_folder.MODEL)
        write_card(scratch / run_folder.MODEL, record)
        record.write(scratch)
        settings = record.settings | {"method": plan.method_reference}
        write_settings(scratch / run_folder.RERUN, sources, settings, plan.given)
        write_report(scratch / run_folder.REPORT, record, folder, examples)
    (folder / run_folder.CHECKPOINT).unlink(missing_ok=True)
