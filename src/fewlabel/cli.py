"""The `fewlabel` command. PyTorch is imported only inside a command, so that help is instant."""

import json
import re
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fewlabel import __version__, record, terminal
from fewlabel.errors import InputError

app = typer.Typer(
    help="Train a classifier from a few labels and many unlabeled items.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

DataPath = Annotated[
    str,
    Argument(
        metavar="DATA", help="A folder of images, audio or texts, a table, an .npz file, or a quoted glob of shards."
    ),
]
RunPath = Annotated[Path, Argument(metavar="RUN", help="The folder that fit wrote.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what --out already holds.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:1 or mps.")]
OwnNetwork = Annotated[str | None, Option(metavar="FILE.py:function", help="Your own network, if fit used one.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any other setting. May be repeated.")
]
Steps = Annotated[int | None, Option(metavar="N", help="A run's length in steps.")]
Labels = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="A table of id and label, or an export of Label Studio or CVAT. May be repeated."),
]
FIT_FLAGS = {
    *("data", "out", "labels", "unlabeled", "test", "method", "train", "overwrite", "reporter"),
    *("id_column", "label_column", "input_columns", "sheet"),
}


def _say(lines: Iterable[str]) -> None:
    for line in lines:
        typer.echo(line.encode(errors="backslashreplace").decode())


def _show_version(asked: bool) -> None:
    if asked:
        _say([f"fewlabel {__version__}"])
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    pass


@app.command()
def demo(
    out: Annotated[Path | None, Option(metavar="RUN", help="Keep one CGMatch run here.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Compare labels alone with SoftMatch and CGMatch on handwritten digits."""
    from fewlabel.demo import DESCRIPTION, compare

    _say([DESCRIPTION, ""])
    _say(f"  {name:<13} {mean:.1%} ± {100 * spread:.1f}" for name, mean, spread in compare(out, overwrite))
    _say(["", "On your own photos: fewlabel fit PHOTOS --out run"])


@app.command()
def fit(
    data: DataPath,
    out: Annotated[Path, Option(metavar="RUN", help="The folder for the model and the labels.")],
    labels: Labels = None,
    unlabeled: Annotated[str | None, Option(metavar="PATH", help="More items, whose labels are ignored.")] = None,
    test: Annotated[str | None, Option(metavar="PATH", help="Labeled items to score the result on.")] = None,
    method: Annotated[
        str, Option(metavar="NAME", help="auto, cgmatch, softmatch, fixmatch and so on, or your own FILE.py:Class.")
    ] = "auto",
    train: Annotated[str, Option(metavar="MODE", help="head (on a pretrained encoder), finetune or scratch.")] = "head",
    encoder: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="A timm or Hugging Face name, or a folder. Each kind of data has a default.",
        ),
    ] = None,
    model: Annotated[
        str | None,
        Option(metavar="NAME", help="For scratch: small-cnn, wrn-28-2, wrn-28-8 or wrn-var-37-2. Or FILE.py:function."),
    ] = None,
    steps: Steps = None,
    time: Annotated[str | None, Option(metavar="10m", help="The run's length in time, such as 90s or 1h30m.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="The random seed, 0 by default.")] = None,
    id_column: Annotated[str | None, Option(metavar="NAME", help="A table's column of ids, if not 'id'.")] = None,
    label_column: Annotated[str | None, Option(metavar="NAME", help="Its column of labels, if not 'label'.")] = None,
    input_column: Annotated[
        list[str] | None, Option(metavar="NAME", help="A column of texts, files or features to use. May be repeated.")
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of an xlsx file that has several.")] = None,
    assignments: Assignments = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model and label every item."""
    from fewlabel.config import parse_assignments

    settings: dict = parse_assignments(assignments or [])
    flags = {"encoder": encoder, "model": model, "steps": steps, "time": time, "seed": seed}
    flags = {key: value for key, value in flags.items() if value is not None}
    for key in sorted(settings.keys() & {*FIT_FLAGS, *flags}):
        raise InputError(f"--set cannot set {key} here. Use its own option alone; see fewlabel fit --help.")

    from fewlabel import api

    run = api.fit(
        data,
        out,
        labels=labels or (),
        unlabeled=unlabeled,
        test=test,
        method=method,
        train=train,
        id_column=id_column,
        label_column=label_column,
        input_columns=input_column or (),
        sheet=sheet,
        overwrite=overwrite,
        reporter=_start(),
        **settings | flags,
    )
    _say(terminal.describe_run(run.metrics, run.table["status"], len(run.label_problems), out))


@app.command()
def predict(
    run: RunPath,
    data: DataPath,
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table of id, label and confidence to write.")],
    device: Device = "auto",
    model: OwnNetwork = None,
    overwrite: Overwrite = False,
) -> None:
    """Label new items with a trained model."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out the name of a file, such as labels.csv.")
    if not overwrite and record.holds_other_data(out, ("id", "label", "confidence")):
        raise InputError(f"{out} exists, and predict did not write it. Choose another --out, or pass --overwrite.")
    out.parent.mkdir(parents=True, exist_ok=True)

    from fewlabel import api

    predictions = api.load(run, device=device, model=model).classify(data, _start())
    record.write_csv(out, predictions.columns())
    _say([f"Labeled {len(predictions.items):,} items: {out}"])
    if skipped := predictions.items.skipped:
        record.write_skipped(listing := out.with_suffix(".skipped.csv"), skipped)
        _say([f"Skipped {len(skipped):,} that could not be read: see {listing}"])


@app.command()
def evaluate(
    run: RunPath,
    data: DataPath,
    labels: Labels = None,
    device: Device = "auto",
    model: OwnNetwork = None,
    as_json: Annotated[bool, Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Score a trained model on labeled items."""
    from fewlabel import api

    score = api.load(run, device=device, model=model).evaluate(data, _start(), labels=labels or ())
    _say(
        [json.dumps(score, indent=2)]
        if as_json
        else [*terminal.describe_score(score), *terminal.describe_classes(score)]
    )


@app.command()
def bench(
    preset: Annotated[
        str | None, Argument(metavar="PRESET", help="Such as cifar10-40. Leave it out to list them.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder for tables, curves and finished runs.")] = None,
    methods: Annotated[str | None, Option(metavar="A,B", help="The table's rows, if not the preset's own.")] = None,
    seeds: Annotated[int, Option(metavar="N", min=1, help="Run the seeds from 0 to N - 1.")] = 3,
    steps: Steps = None,
    data: Annotated[Path | None, Option(metavar="PATH", help="A folder with the data, in place of a download.")] = None,
    assignments: Assignments = None,
) -> None:
    """Compare methods under a paper's protocol. Started again, it skips the runs that are finished."""
    from fewlabel.benchmark import presets
    from fewlabel.config import parse_assignments

    if preset is None:
        return _say(presets.describe())
    presets.find(preset)
    if out is None:
        raise InputError("bench needs a folder for its results. Give one with --out.")
    settings = parse_assignments(assignments or []) | ({} if steps is None else {"steps": str(steps)})

    from fewlabel.benchmark.runner import run_preset

    # A comma starts a new method, unless a number follows it, as in threshold_clamp=0.9,0.95.
    rows = None if methods is None else re.split(r",(?!\s*\.?\d)", methods)
    _say([run_preset(preset, out, rows, seeds, data, settings, _start()), f"Tables and curves: {out}"])


def _start() -> terminal.Terminal:
    """Tune this process for the work ahead, and return what shows its progress."""
    from PIL import Image

    from fewlabel.device import keep_freed_memory

    keep_freed_memory()
    # Pillow warns at this size and refuses at twice it. Its own limit is below the photos of some phones.
    Image.MAX_IMAGE_PIXELS = 125_000_000
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)
    return terminal.Terminal()


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
