"""The commands that help with labeling."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fewlabel.cli import shared
from fewlabel.common import outputs, run_folder, storage


def suggest(
    source: Annotated[str, Argument(metavar="RUN|DATA", help="A run, or data with or without labels.")],
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table to write. Fill in its labels for fit --labels.")],
    count: Annotated[int, Option("-n", metavar="N", min=1, max=4000, help="How many items.")] = 20,
    labels: shared.Labels = None,
    encoder: shared.Encoder = None,
    id_column: shared.IdColumn = None,
    label_column: shared.LabelColumn = None,
    input_columns: shared.InputColumns = None,
    sheet: shared.Sheet = None,
    no_label: shared.NoLabel = None,
    keep_class: shared.KeepClass = None,
    overwrite: shared.Overwrite = False,
    as_json: shared.AsJson = False,
    quiet: shared.Quiet = False,
) -> None:
    """Choose the items that are most worth a label."""
    outputs.prepare(out, overwrite=overwrite)

    from fewlabel.labeling.suggest import suggest

    columns = {
        "id_column": id_column,
        "label_column": label_column,
        "input_columns": input_columns or (),
        "sheet": sheet,
        "no_label": no_label or (),
        "keep_class": keep_class or (),
    }
    table = suggest(source, count, labels=labels or (), encoder=encoder, reporter=shared.reporter(quiet), **columns)
    outputs.write(out, table)
    lines = [f"Chose {len(table['id']):,} items: {out}", f"Fill in its label column, then add to fit: --labels {out}"]
    shared.answer(as_json, outputs.records(table), lines)


def review(
    run: shared.RunPath,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="By default, any free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page, when run from a terminal.")] = True,
    method: Annotated[str | None, Option(metavar="FILE.py:Class", help="Your own method, if fit used one.")] = None,
    model: shared.OwnNetwork = None,
) -> None:
    """Label suggestions and check predictions on a local page."""
    run_folder.require_run(run)

    from fewlabel.labeling.review.server import Server
    from fewlabel.labeling.review.session import Session

    own_code = {key: value for key, value in {"method": method, "model": model}.items() if value}
    alone = storage.owning(run, ".review-lock", "Another review")
    with alone, Server(Session(run, shared.reporter(), **own_code), port) as server:
        shared.say(
            [f"Open {server.address}", f"Answers are saved at once, in {run / run_folder.ANSWERS}. Ctrl-C stops."]
        )
        if browser and sys.stdout.isatty():
            typer.launch(server.address)
        with suppress(KeyboardInterrupt):
            server.serve_forever()
