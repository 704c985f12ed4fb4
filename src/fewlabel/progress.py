"""How long jobs report their progress."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Reporter:
    """Says nothing. The command's subclass draws progress bars."""

    def note(self, message: str) -> None:
        """Tell the user something while the work goes on."""

    @contextmanager
    def job(self, name: str) -> Iterator[Callable[[float], None]]:
        """A piece of work. Call the yielded function with the share of it that is done."""
        yield lambda share: None
