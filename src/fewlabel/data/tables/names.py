"""The usual names of columns."""

import re
import unicodedata
from collections.abc import Iterable

ID = ("id",)
LABEL = ("label", "labels")
OTHER_LABEL = ("class", "class_name", "class_label", "category", "target", "intent", "sentiment", "topic", "choice")
TEXT = ("text", "sentence", "review", "content", "body", "message", "comment", "tweet", "query", "document")
FILE = ("image", "img", "audio", "file_name", "filename", "file", "path", "file_path", "filepath", "image_path")
INDEX = "(index)"
"""Our name for a first column that has none, such as the index that pandas writes."""
USUAL = {*ID, *LABEL, *OTHER_LABEL, *TEXT, *FILE, "image_id"}


def plain(name: str) -> str:
    """A column's name without its case and spacing."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).replace("\ufeff", "").strip().casefold())


def among(columns: Iterable[str], wanted: Iterable[str]) -> list[str]:
    """The columns that have one of the `wanted` names, in the order of those."""
    by_name = {plain(column): column for column in columns}
    return [by_name[name] for name in map(plain, wanted) if name in by_name]


def is_key_name(name: str) -> bool:
    return name == INDEX or bool(re.fullmatch(r"(.*_)?(#|row|n[or]\.?|num|number|key|index)|.*id", plain(name)))


def is_nameless(name: str) -> bool:
    """Whether it is a column without a name, or the index that pandas adds."""
    return bool(re.fullmatch(r"|unnamed:_\d+|_*index_level_\d+_*", plain(name)))
