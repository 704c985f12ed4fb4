"""How long jobs report their progress."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any


class Reporter:
    """Says nothing. The command's subclass draws progress bars."""

    def note(self, message: str) -> None:
        """Tell the user something while the work goes on."""

    def settings(self, resolved: Mapping[str, Any]) -> None:
        """Show the settings that training is about to use."""

    @contextmanager
    def job(self, name: str) -> Iterator[Callable[[float], None]]:
        """A piece of work. Call the yielded function with the share of it that is done."""
        yield lambda share: None
