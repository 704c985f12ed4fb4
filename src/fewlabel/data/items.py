"""A set of items, whatever it was read from."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np

from fewlabel.common.errors import InputError, listing

Kind = Literal["images", "texts", "audio", "features"]
Source = Path | bytes | str | np.ndarray
"""A file, a file's bytes, a text, or uint8 pixels shaped (H, W, C)."""
MARK = "item"
"""The column of our files that finds an item again, wherever it has moved."""
LOOSE_COLUMNS = 4
BESIDE_BITS = 20
"""The last bits of a mark stand for the other columns, so that the rest still finds the text if those change."""


class LabelProblem(NamedTuple):
    """A label that was not used."""

    id: str
    label: str
    problem: str


class Unreadable(Exception):
    """An item cannot be decoded. The message is the reason for skipped.csv."""


@dataclass(frozen=True)
class Layout:
    """What kind of data it is, and where in a table. What is left open is found out while reading.

    A model keeps the layout of its training data, so that all later data is read in the same way.
    """

    kind: Kind | None = None
    id_column: str | None = None
    label_column: str | None = None
    inputs: Sequence[str] = ()
    sheet: str | None = None
    holds_paths: bool = False
    """Whether the input column names files."""
    categories: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each categorical input, the values that have a feature of their own."""
    dates: Mapping[str, str] = field(default_factory=dict)
    """The format of each input that holds dates."""
    gaps: Sequence[str] = ()
    """The numeric inputs that have a second feature to say that the value is missing."""
    sparse: Sequence[str] | None = None
    """The inputs that were often empty, if that is known."""
    beside: Sequence[str] = ()
    """The columns that are features beside a text or file. The four fields above are then about these."""
    captions: Sequence[str] = ()
    """The columns of prose beside a file."""
    no_label: Sequence[str] = ()
    """What the user says stands for no label."""
    keep_class: Sequence[str] = ()
    """What the user says is a class, whatever it looks like."""

    def without_columns(self) -> Self:
        return replace(self, beside=(), categories={}, dates={}, gaps=(), sparse=None) if self.beside else self

    @property
    def beside_width(self) -> int:
        return sum(len(self.categories.get(name, [name])) for name in self.beside) + len(self.gaps)


@dataclass(frozen=True)
class Beside:
    """What a table says of each item beside its text or file."""

    columns: np.ndarray
    captions: np.ndarray
    marks: np.ndarray
    """A hash of both, of `BESIDE_BITS`."""
    lacking: Sequence[str] = ()
    """The layout's columns that the data does not have."""

    @classmethod
    def blank(cls, layout: Layout, count: int) -> Self:
        columns = np.full((count, layout.beside_width), np.nan, np.float32)
        return cls(columns, np.full(count, "", object), np.zeros(count, np.int64), [*layout.beside, *layout.captions])

    def map(self, change: Callable[..., np.ndarray], *others: Self) -> Self:
        names = "columns", "captions", "marks"
        return replace(self, **{name: change(*(getattr(it, name) for it in (self, *others))) for name in names})  # type: ignore[arg-type]


@dataclass(frozen=True)
class Request:
    """What the caller knows and wants before data is read."""

    layout: Layout
    """The training data's if it has a kind. Otherwise it holds the columns that the user named."""
    classes: Sequence[str] | None = None
    labeled: bool = False
    """Whether labels are wanted. If not, faults in them are no reason to refuse."""
    has_label_files: bool = False
    label_headers: Sequence[Sequence[str]] = ()
    """For each file of labels or corrections, the columns that a table may share with it."""


@dataclass(frozen=True)
class Items:
    ids: list[str]
    labels: list[str | None]
    content: list[Source] | np.ndarray
    """Items not yet decoded, or a matrix with one row of features per item and NaN for a missing value."""
    layout: Layout
    skipped: dict[str, str] = field(default_factory=dict)
    """The reason for each id that was found and could not be read."""
    notes: tuple[str, ...] = ()
    """What the user should know about how the data was read."""
    label_problems: tuple[LabelProblem, ...] = ()
    digests: list[bytes] = field(default_factory=list)
    """Each item's `digest`, once `hashed` has run."""
    by_position: bool = False
    """Whether the ids only count the rows, and so change when those are sorted."""
    row_marks: np.ndarray | None = None
    """For a table of features: each row's mark, then the parts in it of a few columns that may come and go."""
    keys: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """For columns that a label file may share, the value of each id."""
    named: frozenset[str] = frozenset()
    """Classes that the data names, of which no item may be left."""
    beside: Beside | None = None

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def kind(self) -> Kind:
        assert self.layout.kind
        return self.layout.kind

    @property
    def classes(self) -> list[str]:
        """The distinct labels, with numbers in numeric order."""
        names = {label for label in self.labels if label is not None}
        return sorted(names, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name))

    @property
    def columns(self) -> np.ndarray | None:
        """Numbers that each have a meaning of their own, which those of a long vector have not."""
        if isinstance(self.content, np.ndarray):
            return self.content if self.content.shape[1] <= max(128, 101 * (len(self.layout.inputs) - 1)) else None
        return self.beside.columns if self.beside and self.layout.beside else None

    def captions(self) -> Items:
        """The texts beside the files, with the files' rows as ids."""
        texts = {str(row): text for row, text in enumerate(self.beside.captions if self.beside else ()) if text}
        return Items(list(texts), [None] * len(texts), list(texts.values()), Layout("texts"))

    def fingerprints(self) -> np.ndarray:
        """One number for each item, from what the model sees of it."""
        return np.fromiter(map(fingerprint_of, self.hashed().digests), np.int64)

    def marks(self) -> np.ndarray:
        """Like `fingerprints`, but the same whatever the other items are."""
        return self.identities() if self.row_marks is None else self.row_marks[:, 0]

    def identities(self) -> np.ndarray:
        """Like `fingerprints`, with what stands beside each item. They must be `hashed`."""
        return self.fingerprints() ^ self.beside.marks if self.beside else self.fingerprints()

    def class_numbers(self, classes: Sequence[str]) -> np.ndarray:
        """Each label's position in `classes`, or -1."""
        number: dict[str | None, int] = {name: index for index, name in enumerate(classes)}
        return np.array([number.get(label, -1) for label in self.labels], dtype=np.int64)

    def labeled_rows(self) -> list[int]:
        return [row for row, label in enumerate(self.labels) if label is not None]

    def take(self, rows: Sequence[int]) -> Self:
        content = self.content
        return replace(
            self,
            ids=[self.ids[row] for row in rows],
            labels=[self.labels[row] for row in rows],
            content=content[list(rows)] if isinstance(content, np.ndarray) else [content[row] for row in rows],
            digests=self.digests and [self.digests[row] for row in rows],
            row_marks=None if self.row_marks is None else self.row_marks[list(rows)],
            beside=self.beside and self.beside.map(lambda values: values[list(rows)]),
        )

    def skip(self, reasons: Mapping[int, str]) -> Self:
        """Move these rows to `skipped`."""
        if not reasons:
            return self
        kept = self.take([row for row in range(len(self)) if row not in reasons])
        skipped = self.skipped | {self.ids[row]: reasons[row] for row in sorted(reasons)}
        return replace(kept, skipped=skipped, named=self.named.union(filter(None, (self.labels[it] for it in reasons))))

    def refusing(self, reasons: Mapping[int, str]) -> Self:
        """Move these rows' labels to `label_problems`."""
        found = [LabelProblem(self.ids[row], label, reasons[row]) for row in reasons if (label := self.labels[row])]
        if not found:
            return self
        labels = [None if row in reasons else label for row, label in enumerate(self.labels)]
        named = self.named | {problem.label for problem in found}
        return replace(self, labels=labels, label_problems=(*self.label_problems, *found), named=named)

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))

    def hashed(self) -> Self:
        """With `digests`, and without the files that cannot be opened."""
        if self.digests:
            return self
        digests, failures = [b""] * len(self), {}
        for row, source in enumerate(self.content):
            try:
                digests[row] = digest(source)
            except (OSError, ValueError) as error:
                failures[row] = getattr(error, "strerror", None) or str(error)
        return replace(self, digests=digests).skip(failures)

    def with_pool(self, pool: Items) -> Self:
        """Add items without their labels. If any id is taken, all of theirs get `unlabeled/` in front."""
        if self.beside and pool.beside and pool.beside.lacking:
            note = f"The unlabeled items lack {listing(pool.beside.lacking)}, so no other column is used."
            layout = replace(self.layout.without_columns(), captions=())
            return replace(self.noting(note), layout=layout, beside=None).with_pool(pool)
        prefix, taken = "", {*self.ids, *self.skipped}
        while any(prefix + name in taken for name in (*pool.ids, *pool.skipped)):
            prefix += "unlabeled/"
        if isinstance(self.content, np.ndarray):
            content: list[Source] | np.ndarray = np.concatenate([self.content, pool.features(self.content.shape[1])])
        else:
            content = [*self.content, *pool.require(self.kind).content]
        marks, keys = (self.row_marks, pool.row_marks), dict(self.keys)
        for column, theirs in pool.keys.items():
            keys[column] = {**keys.get(column, {}), **{prefix + name: key for name, key in theirs.items()}}
        return replace(
            self,
            ids=self.ids + [prefix + name for name in pool.ids],
            labels=self.labels + [None] * len(pool),
            content=content,
            skipped=self.skipped | {prefix + name: reason for name, reason in pool.skipped.items()},
            digests=[],
            by_position=self.by_position or pool.by_position,
            row_marks=None if any(part is None for part in marks) else np.concatenate(marks),  # type: ignore[arg-type]
            keys=keys,
            beside=self.beside and pool.beside and self.beside.map(lambda *both: np.concatenate(both), pool.beside),
        )

    def readable(self) -> Self:
        """Refuses a set of which nothing is left."""
        if not self:
            name, reason = next(iter(self.skipped.items()))
            raise InputError(
                f"None of the {len(self.skipped):,} items could be read ({name!r}: {reason}). Check the data."
            )
        return self

    def require(self, kind: Kind) -> Self:
        if self.kind != kind:
            raise InputError(f"Found {self.kind} where {kind} are needed. Give the same kind of data throughout.")
        return self

    def features(self, width: int) -> np.ndarray:
        """The features, which must be as many as those of the training data."""
        matrix = np.asarray(self.require("features").content)
        if matrix.shape[1] != width:
            raise InputError(
                f"Found {matrix.shape[1]} features per item, but the training data has {width}. Give the same features."
            )
        return matrix


def fingerprint_of(digest: bytes) -> int:
    return int.from_bytes(digest[:8], "little", signed=True)


def write_mark(number: int) -> str:
    """The letter keeps a spreadsheet from reading it as a number."""
    return f"x{int(number) % 2**64:016x}"


def read_mark(cell: str) -> int | None:
    found = re.fullmatch("x([0-9a-f]{16})", cell.strip().lower())
    return int.from_bytes(bytes.fromhex(found[1]), signed=True) if found else None


def digest(source: Source) -> bytes:
    """A hash of an item's content, whatever its name."""
    if isinstance(source, Path):
        if source.exists() and not source.is_file():  # A table may name a device, which has no end.
            raise ValueError("not a regular file")
        with source.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    if isinstance(source, np.ndarray):
        source = repr(source.shape).encode() + source.tobytes()
    return hashlib.sha256(source.encode(errors="replace") if isinstance(source, str) else source).digest()
