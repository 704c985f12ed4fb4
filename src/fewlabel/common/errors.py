"""The error for mistakes that a user can fix."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad data or settings. The message is one line that names the cause and the fix."""


class Diverged(InputError):
    """The loss stopped being finite."""


def unknown(what: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`."""
    names = sorted(choices)
    close = get_close_matches(name.lower(), names, n=1)
    guess = f" Did you mean {close[0]}?" if close else ""
    return InputError(f"Unknown {what} {name!r}.{guess} Choose from: {', '.join(names)}.")


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import into the command that installs what is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f'{purpose} needs the package {error.name}. In fewlabel\'s folder, run: pip install ".[{extra}]"'
        ) from None


def listing(names: Iterable[str]) -> str:
    """A few of the user's names, to quote in a message."""
    names = list(names)
    return ", ".join(repr(name[:30]) for name in names[:12]) + (", ..." if len(names) > 12 else "")


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote in one of ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
