"""The commands that use what is stored."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fewlabel.cli import summaries
from fewlabel.cli.shared import (
    AsJson,
    DataPath,
    Labels,
    Overwrite,
    OwnNetwork,
    Quiet,
    RunPath,
    answer,
    reporter,
    say,
)
from fewlabel.common import outputs, run_folder, sheets

Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:1 or mps.")]


def predict(
    run: RunPath,
    data: DataPath,
    out: Annotated[Path, Option(metavar="FILE", help="The table to write: .csv, .xlsx, .parquet or .jsonl.")],
    device: Device = "auto",
    model: OwnNetwork = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Label new items with a trained model."""
    outputs.prepare(out, overwrite=overwrite)

    from fewlabel.predicting.classifier import load

    predictions = load(run, device=device, model=model).classify(data, reporter(quiet), probabilities=False)
    outputs.write(out, predictions.columns())
    lines, listing = [f"Labeled {len(predictions.items):,} items: {out}"], out.with_suffix(".skipped.csv")
    if skipped := predictions.items.skipped:
        sheets.write_skipped(listing, skipped)
        lines.append(f"Skipped {len(skipped):,} that could not be read: see {listing}")
    elif listing.is_file() and listing.read_bytes().splitlines()[:1] == [b"id,reason"]:
        listing.unlink()
    answer(as_json, {"out": str(out), "labeled": len(predictions.items), "skipped": len(skipped)}, lines)


def evaluate(
    run: RunPath,
    data: DataPath,
    labels: Labels = None,
    device: Device = "auto",
    model: OwnNetwork = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Score a trained model on labeled items."""
    from fewlabel.predicting.classifier import load

    score = load(run, device=device, model=model).evaluate(data, reporter(quiet), labels=labels or ())
    answer(as_json, score, [*summaries.describe_score(score), *summaries.describe_classes(score)])


def report(run: RunPath) -> None:
    """Build a run's report.html again, from the run alone."""
    from fewlabel.runs.record import Record
    from fewlabel.runs.report.page import write_report

    write_report(run / run_folder.REPORT, Record.read(run), run)
    say([f"Report: {run / run_folder.REPORT}"])


def export(
    run: RunPath,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")],
    model: OwnNetwork = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write a model, with its encoder and class names, as one ONNX file."""
    from fewlabel.predicting.export import export

    files = list(map(str, export(run, out, model=model, overwrite=overwrite)))
    answer(as_json, {"files": files}, (f"Wrote {file}" for file in files))


def cache(
    clear: Annotated[bool, Option("--clear", help="Delete it. Runs and models do not need it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show or clear the cache of embeddings, resized images and benchmark downloads."""
    from fewlabel.data import cache

    sizes = cache.sizes()
    if clear:
        cache.clear()
    lines = [f"{size / 1e6:10,.1f} MB  {name}" for name, size in sizes.items()]
    lines.append(f"{sum(sizes.values()) / 1e6:10,.1f} MB  {'cleared from' if clear else 'in'} {cache.cache_folder()}")
    answer(as_json, {"folder": str(cache.cache_folder()), "bytes": sizes, "cleared": clear}, lines)
