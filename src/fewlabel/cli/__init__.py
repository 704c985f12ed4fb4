"""The `fewlabel` command. PyTorch is imported only inside a command, so that help is instant."""

import io
import sys
from typing import Annotated

import typer

from fewlabel import __version__
from fewlabel.cli import labeling, training, using
from fewlabel.common.errors import InputError

app = typer.Typer(
    help="Train a classifier from a few labels and many unlabeled items.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(training.demo, training.fit, using.predict, using.evaluate, labeling.suggest, labeling.review),
    *(using.report, using.export, training.bench, using.cache),
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"fewlabel {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    pass


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # On Windows, a pipe's code page lacks most scripts.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(windows_expand_args=False)  # A glob of shards is one argument.
    except (InputError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
