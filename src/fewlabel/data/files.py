"""What any of a user's files needs: its kind, its text, and a check that it will not swell beyond reason."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from zipfile import ZipFile

import chardet

from fewlabel.common.errors import InputError
from fewlabel.data.items import Kind

SUFFIXES: dict[Kind, str] = {
    "images": "jpg jpeg jpe jfif png webp tif tiff bmp gif avif heic heif hif ppm pgm pbm pnm jp2 j2k",
    "audio": "wav flac mp3 ogg oga opus aif aiff au caf",
    "texts": "txt text md",
}
KIND_OF_SUFFIX = {suffix: kind for kind, suffixes in SUFFIXES.items() for suffix in suffixes.split()}
# One code page for each script. Those of one script cannot be told apart from a few letters.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", "cp1251", "cp932", "gb18030", "cp949")
MAX_EXPANSION, ALWAYS_ALLOWED = 200, 2**28


def kind_of(name: str) -> Kind | None:
    _, dot, suffix = name.rpartition(".")
    return KIND_OF_SUFFIX.get(suffix.lower()) if dot else None


def commonest_kind(names: Iterable[str]) -> Kind | None:
    """Text files often come with each image or recording, so texts win only if they are twice as many."""
    counts = Counter(filter(None, map(kind_of, names)))
    return max(counts, key=lambda kind: counts[kind] / (2.01 if kind == "texts" else 1), default=None)


def to_text(content: bytes) -> str:
    """Raises UnicodeError for what is not text."""
    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=ENCODINGS)
    return content.decode(found["encoding"] or "utf-8")


def refuse_swelling(path: Path, expanded: int) -> None:
    if expanded > max(MAX_EXPANSION * path.stat().st_size, ALWAYS_ALLOWED):
        raise InputError(
            f"{path} would expand to {expanded / 2**30:,.1f} GB, which is over the limit of {MAX_EXPANSION} times "
            "its size. Save it without compression, or in smaller files."
        )


def refuse_zip_bomb(path: Path) -> None:
    with ZipFile(path) as archive:
        refuse_swelling(path, sum(entry.file_size for entry in archive.infolist()))
