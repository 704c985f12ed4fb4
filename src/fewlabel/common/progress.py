"""How long jobs report their progress."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

Point = dict[str, float]
"""The figures of one training step: its number, its losses, and what it made of the pool."""


class Reporter:
    """Says nothing. The command's subclass draws progress bars."""

    def note(self, message: str) -> None:
        """Tell the user something while the work goes on."""

    def settings(self, resolved: Mapping[str, Any]) -> None:
        """Show the settings that training is about to use."""

    def point(self, figures: Point) -> None:
        """Take the figures of one of about a hundred steps."""

    def job(self, name: str) -> AbstractContextManager[Callable[[float], None]]:
        """A piece of work. Call the yielded function with the share of it that is done."""
        return _silence()

    def untracked(self) -> Reporter:
        """For a side run, whose figures are not the run's."""
        return Tracking(self, ())


@contextmanager
def _silence() -> Iterator[Callable[[float], None]]:
    yield lambda share: None


class Tracking(Reporter):
    """Gives the figures to `callbacks`, and all else to another reporter."""

    def __init__(self, reporter: Reporter, callbacks: Sequence[Callable[[Point], None]]) -> None:
        self._reporter, self._callbacks = reporter, callbacks

    def note(self, message: str) -> None:
        self._reporter.note(message)

    def settings(self, resolved: Mapping[str, Any]) -> None:
        self._reporter.settings(resolved)

    def point(self, figures: Point) -> None:
        for callback in self._callbacks:
            callback(dict(figures))

    def job(self, name: str) -> AbstractContextManager[Callable[[float], None]]:
        return self._reporter.job(name)
