"""Reading one text."""

import unicodedata
from pathlib import Path

from fewlabel.data.files import kind_of, to_text
from fewlabel.data.items import Source, Unreadable

MAX_LENGTH = 10_000_000
"""In bytes for a file, and in characters for a cell."""


def tidy(text: str) -> str:
    """The same words give the same text, whatever the line ends, spacing and accents' form."""
    return " ".join(unicodedata.normalize("NFC", text.encode(errors="replace").decode()).split())


def read_text(source: Source) -> str:
    if isinstance(source, Path) and source.suffix[1:].isalpha() and kind_of(source.name) != "texts":
        raise Unreadable("not a .txt or .md file")
    try:
        if (source.stat().st_size if isinstance(source, Path) else len(source)) > MAX_LENGTH:
            raise Unreadable(f"longer than the limit of {MAX_LENGTH:,} characters")
        text = to_text(source.read_bytes()) if isinstance(source, Path) else str(source)
    except OSError, UnicodeError:
        raise Unreadable("not text in an encoding that we read") from None
    if not (text := tidy(text)):
        raise Unreadable("the text is empty")
    return text
