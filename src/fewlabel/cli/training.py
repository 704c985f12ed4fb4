"""The commands that train."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from fewlabel.cli import shared, summaries
from fewlabel.cli.shared import Overwrite, say
from fewlabel.common import run_folder
from fewlabel.common.errors import InputError

Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any other setting. May be repeated.")
]
Steps = Annotated[int | None, Option(metavar="N", help="A run's length in steps.")]
INTERRUPTED = 130


def demo(
    out: Annotated[Path | None, Option(metavar="RUN", help="Keep one run of auto here.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Compare labels alone with SoftMatch, CGMatch and auto on handwritten digits."""
    from fewlabel.cli.demo import DESCRIPTION, compare

    say([DESCRIPTION, ""])
    say(f"  {name:<13} {mean:.1%} ± {100 * spread:.1f}" for name, mean, spread in compare(out, overwrite))
    say(["", "On your own photos: fewlabel fit PHOTOS --out run"])


def fit(
    out: Annotated[Path, Option(metavar="RUN", help="The folder for the model and the labels.")],
    data: Annotated[str | None, Argument(metavar="DATA", help=shared.DATA_HELP)] = None,
    labels: shared.Labels = None,
    corrections: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="Labels that overrule all others, such as a review's answers.csv."),
    ] = None,
    unlabeled: Annotated[str | None, Option(metavar="PATH", help="More items, whose labels are ignored.")] = None,
    test: Annotated[str | None, Option(metavar="PATH", help="Labeled items to score the result on.")] = None,
    method: Annotated[
        str | None, Option(metavar="NAME", help="auto (default), cgmatch, softmatch and so on, or FILE.py:Class.")
    ] = None,
    train: Annotated[str | None, Option(metavar="MODE", help="head (default), finetune or scratch.")] = None,
    encoder: shared.Encoder = None,
    model: Annotated[
        str | None,
        Option(metavar="NAME", help="For scratch: small-cnn, wrn-28-2, wrn-28-8 or wrn-var-37-2. Or FILE.py:function."),
    ] = None,
    steps: Steps = None,
    time: Annotated[str | None, Option(metavar="10m", help="The run's length in time, such as 90s or 1h30m.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="The random seed, 0 by default.")] = None,
    id_column: shared.IdColumn = None,
    label_column: shared.LabelColumn = None,
    input_columns: shared.InputColumns = None,
    sheet: shared.Sheet = None,
    no_label: shared.NoLabel = None,
    keep_class: shared.KeepClass = None,
    assignments: Assignments = None,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="Settings, such as a run's settings.toml.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on with the run in --out, from its last checkpoint.")] = False,
    overwrite: Overwrite = False,
    tensorboard: Annotated[Path | None, Option(metavar="DIR", help="Log the training for TensorBoard.")] = None,
    as_json: shared.AsJson = False,
    quiet: shared.Quiet = False,
    verbose: Annotated[bool, Option("--verbose", "-v", help="Show every setting before training.")] = False,
) -> None:
    """Train a model and label every item."""
    from fewlabel.common.config import parse_assignments

    own_option = {"data": data, "labels": labels, "corrections": corrections, "unlabeled": unlabeled, "test": test}
    own_option |= {"id_column": id_column, "label_column": label_column, "input_columns": input_columns, "sheet": sheet}
    own_option |= {"no_label": no_label, "keep_class": keep_class, "method": method, "train": train}
    flags = own_option | {"encoder": encoder, "model": model, "steps": steps, "time": time, "seed": seed}
    flags = {key: value for key, value in flags.items() if value is not None}
    settings: dict[str, Any] = parse_assignments(assignments or [])

    from fewlabel.fitting.fit import fit
    from fewlabel.runs.settings_file import NOT_IN_FILES, read_settings

    if barred := sorted(settings.keys() & {*own_option, *flags, *NOT_IN_FILES}):
        raise InputError(f"--set cannot set {barred[0]} here. Use its own option alone; see fewlabel fit --help.")
    settings = read_settings(config, **settings | flags) if config else settings | flags
    if "data" not in settings:
        raise InputError("fit needs data. Give a folder or a table, as in: fewlabel fit photos --out run")
    under_torchrun = "TORCHELASTIC_RUN_ID" in os.environ
    settings |= {"overwrite": overwrite, "resume": resume, "tensorboard": tensorboard, "distributed": under_torchrun}
    try:
        run = fit(out=out, reporter=shared.reporter(quiet, verbose), **settings)
    except KeyboardInterrupt:
        saved = (out / run_folder.CHECKPOINT).exists()
        how = "with --resume in place of any --overwrite" if saved else "again; what was embedded is kept"
        typer.echo(f"Stopped{' and saved' if saved else ''}. To go on, run the same command {how}.", err=True)
        raise typer.Exit(INTERRUPTED) from None
    if not under_torchrun or os.environ["RANK"] == "0":
        lines = summaries.describe_run(run.metrics, len(run.label_problems), out)
        shared.answer(as_json, run.metrics, lines)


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
    from fewlabel.bench import presets
    from fewlabel.common.config import parse_assignments

    if preset is None:
        return say(presets.describe())
    if (preset := preset.lower()) not in presets.YARDSTICKS:
        presets.find(preset)
    if out is None:
        raise InputError("bench needs a folder for its results. Give one with --out.")
    settings = parse_assignments(assignments or []) | ({} if steps is None else {"steps": str(steps)})

    from fewlabel.bench.runner import run_preset
    from fewlabel.bench.yardstick.runner import run_yardstick

    # A comma starts a new method, unless a number follows it, as in threshold_clamp=0.9,0.95.
    rows = None if methods is None else re.split(r",(?!\s*\.?\d)", methods)
    run = run_yardstick if preset in presets.YARDSTICKS else run_preset
    say([run(preset, out, rows, seeds, data, settings, shared.reporter()), f"Results: {out}"])
