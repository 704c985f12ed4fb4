"""The options and the output that several commands have. Results go to standard output."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from fewlabel.common.progress import Reporter

DATA_HELP = "A folder of images, audio or texts, a table, an .npz file, or a quoted glob of shards."
DataPath = Annotated[str, Argument(metavar="DATA", help=DATA_HELP)]
RunPath = Annotated[Path, Argument(metavar="RUN", help="The folder that fit wrote.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what --out already holds.")]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress or notes.")]
Labels = Annotated[
    list[str] | None,
    Option(metavar="FILE", help="A table of id and label, or an export of Label Studio or CVAT. May be repeated."),
]
Encoder = Annotated[
    str | None,
    Option(metavar="NAME", help="large (a slower, bigger model), a timm or Hugging Face name, or a folder."),
]
OwnNetwork = Annotated[str | None, Option(metavar="FILE.py:function", help="Your own network, if fit used one.")]
IdColumn = Annotated[str | None, Option(metavar="NAME", help="A table's column of ids, if not 'id'.")]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="Its column of labels, if not 'label'.")]
InputColumns = Annotated[
    list[str] | None,
    Option("--input-column", metavar="NAME", help="A column of texts, files or features to use. May be repeated."),
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="The sheet of an xlsx file that has several.")]
NoLabel = Annotated[
    list[str] | None, Option(metavar="WORD", help="What stands for no label, such as unknown. May be repeated.")
]
KeepClass = Annotated[
    list[str] | None, Option(metavar="NAME", help="A class that looks like none, such as NA. May be repeated.")
]


def say(lines: Iterable[str]) -> None:
    for line in lines:
        typer.echo(line)


def answer(as_json: bool, result: Any, lines: Iterable[str]) -> None:
    say([json.dumps(result, indent=2)] if as_json else lines)


def reporter(quiet: bool = False, verbose: bool = False) -> Reporter:
    from fewlabel.cli.terminal import start

    return start(quiet, verbose)
