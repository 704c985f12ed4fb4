"""Progress, which goes to standard error. Bars are drawn only on a terminal."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from PIL import Image
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from fewlabel.common.progress import Reporter
from fewlabel.device import keep_freed_memory


class Terminal(Reporter):
    def __init__(self, quiet: bool, verbose: bool) -> None:
        # Users' names are never read as markup.
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False, quiet=quiet)
        self.verbose, self._last = verbose, ""

    def note(self, message: str) -> None:
        if message != self._last:
            self.console.print(message, soft_wrap=True)
        self._last = message

    def settings(self, resolved: Mapping[str, Any]) -> None:
        pairs = (f"{key}={_short(value)}" for key, value in resolved.items() if value is not None)
        if self.verbose:
            self.console.print("Settings:", *pairs, style="dim", soft_wrap=not self.console.is_terminal)

    @contextmanager
    def job(self, name: str) -> Iterator[Callable[[float], None]]:
        columns = TextColumn(name, markup=False), BarColumn(), TaskProgressColumn()
        left, hidden = TimeRemainingColumn(elapsed_when_finished=True), not self.console.is_terminal
        if hidden:
            yield lambda share: None
            return
        with Progress(*columns, left, console=self.console, refresh_per_second=4) as progress:
            task = progress.add_task(name, total=1)
            yield lambda share: progress.update(task, completed=share)
            progress.update(task, completed=1)


def _short(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_short, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def start(quiet: bool, verbose: bool) -> Terminal:
    """Tune this process for the work ahead, and return what shows its progress."""
    keep_freed_memory()
    # Pillow warns at this size and refuses at twice it. Its own limit is below the photos of some phones.
    Image.MAX_IMAGE_PIXELS = 125_000_000
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)
    return Terminal(quiet, verbose)
