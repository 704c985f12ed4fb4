"""What stands where a label would, and is no class: a placeholder, a split or an amount."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from fewlabel.common.errors import InputError, listing
from fewlabel.data.classes import NO_LABEL, class_key, class_names
from fewlabel.data.items import Layout

Labels = list[str | None]
CERTAIN = re.compile(
    r"\?+|-+|\.+|[\u2013\u2014]|nan|<na>|#(n/a|ref!|value!|name\?)|tb[ad]|to ?(do|sort|label|be (sorted|labell?ed))"
    r"|un(sorted|labell?ed)|no label|not labell?ed"
)
SENTINEL = re.compile(r"-(99+|100)")
AMBIGUOUS = re.compile(r"n[/.]?a\.?|null|skip|not sure|un(k|known|sure|assigned|classified|categori[sz]ed)")
AMBIGUOUS_IF_MOST = re.compile(r"none|pending|missing|inbox|new|misc|rest|pool")
"""These are usual classes, unless they fill the place of the unlabeled items."""
TRAINING, HELD_OUT = {"train", "training"}, {"test", "testing", "val", "valid", "validation", "dev", "eval"}


def keys_of(names: Iterable[str]) -> set[str]:
    return {class_key(name) for name in class_names(names) if name}


def _spaced(name: str) -> str:
    return class_key(name).replace("_", " ").strip()


def is_ambiguous(name: str) -> bool:
    return bool(AMBIGUOUS.fullmatch(_spaced(name)) or AMBIGUOUS_IF_MOST.fullmatch(_spaced(name)))


def could_be_class(name: str) -> bool:
    return not any(pattern.fullmatch(_spaced(name)) for pattern in (CERTAIN, SENTINEL, AMBIGUOUS))


def without_placeholders(labels: Labels, layout: Layout, known: Sequence[str] | None) -> tuple[Labels, list[str]]:
    """The labels, and a note on any that became None. `known` are a model's classes, which settle all doubt."""
    counts = Counter(labels)
    blanks, dropped = counts.pop(None, 0), keys_of(layout.no_label)
    kept = keys_of([*layout.keep_class, *(known or ()), *("-" if "+" in counts else ())])
    undecided = [name for name in counts if name and class_key(name) not in kept | dropped]
    negatives = [name for name in undecided if re.fullmatch(r"-\d+", name) and name != NO_LABEL]
    dropped |= keys_of(name for name in undecided if CERTAIN.fullmatch(_spaced(name)))
    if all(map(SENTINEL.fullmatch, negatives)):
        dropped |= keys_of(negatives)

    def is_unclear(name: str) -> bool:
        is_most = not blanks and counts[name] > 0.75 * len(labels)
        return bool(AMBIGUOUS.fullmatch(_spaced(name)) or (is_most and AMBIGUOUS_IF_MOST.fullmatch(_spaced(name))))

    if known is None and (unclear := list(filter(is_unclear, undecided))):
        raise InputError(
            f"{listing(unclear)} ({sum(counts[name] for name in unclear):,} of {len(labels):,} items) may be a class "
            f'or mean no label. Say which{" for each" * (len(unclear) > 1)}: --no-label "{unclear[0]}" '
            f'or --keep-class "{unclear[0]}".'
        )
    if not (found := [name for name in counts if name and class_key(name) in dropped]):
        return labels, []
    note = f"Read {listing(found)} as no label ({sum(counts[name] for name in found):,} items)."
    way_back = "" if keys_of(found) <= keys_of(layout.no_label) else " --keep-class makes one a class."
    return [None if label in found else label for label in labels], [note + way_back]


def resolve_minus_one(labels: Labels, layout: Layout, known: Sequence[str] | None, *, partial: bool) -> Labels:
    """Decide whether a table's -1 is a class or no label. A `partial` table need not list every item."""
    counts = Counter(labels)
    blanks, marks = counts.pop(None, 0), counts.pop(NO_LABEL, 0)
    if not marks or NO_LABEL in (*layout.keep_class, *layout.no_label):
        return labels
    if known is not None:
        is_class = NO_LABEL in known
    elif {class_key(name) for name in counts if name} == {"1"}:
        is_class = True
    elif marks >= counts.total() + blanks:
        is_class = False
    elif not (is_class := bool(blanks) or partial):
        raise InputError(
            f"-1 is the label of {marks:,} of {len(labels):,} rows, and may be a class or mean no label. "
            "Say which: --no-label=-1 or --keep-class=-1."
        )
    return labels if is_class else [None if label == NO_LABEL else label for label in labels]


def are_splits(names: Collection[str]) -> bool:
    """Whether these folders or values are parts of a data set. `train` beside `bus` is a class."""
    lower = {name.lower() for name in names}
    return bool(lower) and (lower <= TRAINING | HELD_OUT or bool(lower & TRAINING and lower & HELD_OUT))


def refuse_amounts(labels: Labels, layout: Layout) -> None:
    """Classes that are numbers repeat, or run in even steps. Prices and measurements do neither."""
    counts = Counter(filter(None, labels))
    figures = [re.sub(r"[\s$€£¥%]|[,.](?=\d{3}[,.])", "", name).replace(",", ".") for name in counts]
    if keys_of(counts) & keys_of(layout.keep_class) or not all(re.fullmatch(r"[+-]?\d*\.?\d+", it) for it in figures):
        return
    values = np.unique(np.array(figures, dtype=float))
    if len(values) <= (4 if (values % 1).any() else 10):
        return
    in_steps = np.ptp(values) / np.diff(values).min() < 1.5 * len(values)
    if not in_steps and 3 * [*counts.values()].count(1) >= len(counts):
        raise InputError(
            f"The labels are amounts, not classes: {counts.total():,} labels have {len(counts):,} values, such as "
            f"{listing([*counts][:3])}. Group them into ranges such as low and high. If they are classes, "
            "name any one with --keep-class."
        )
