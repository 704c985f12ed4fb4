"""From labels as people write them to class names."""

import ast
import html
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Sized
from dataclasses import replace

from fewlabel.data.items import Items, LabelProblem

NO_LABEL = "-1"
INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff]")
SEVERAL = "several labels on one item"


def is_blank(value: object) -> bool:
    """None, NaN, or pandas' NA."""
    return value is None or type(value).__name__ == "NAType" or (not isinstance(value, Sized) and value != value)


def class_names(values: Iterable[object]) -> list[str | None]:
    """Labels as text, so that 3, 3.0 and "3" are one class. Blanks and NaN are no label."""
    names: dict[str, str | None] = {}

    def name(text: str) -> str | None:
        return names[text] if text in names else names.setdefault(text, _class_name(text))

    return [
        None
        if is_blank(value)
        else name(value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value))
        for value in values
    ]


def _class_name(text: str) -> str | None:
    if (listed := _listed(text)) is not None and len(listed) < 2:
        text = "".join(listed)
    # macOS stores accents apart from their letters; the class is the same on every system.
    text = " ".join(INVISIBLE.sub("", unicodedata.normalize("NFC", text)).split())
    return re.sub(r"^([+-]?\d+)[.,]0$", r"\1", text.replace("\u2212", "-")) or None


def _listed(text: str) -> list[str] | None:
    """The entries of a label such as `["cat", "dog"]`, `['cat' 'dog']` or Label Studio's `{"choices": [...]}`."""
    if not (found := re.fullmatch(r'(?:\{\s*"choices"\s*:\s*)?(\[.{0,9999}\])\}?', text.strip(), re.DOTALL)):
        return None
    try:
        return list(dict.fromkeys(map(str, ast.literal_eval(re.sub(r"'\s+'", "', '", found[1])))))
    except ValueError, SyntaxError, TypeError, MemoryError, RecursionError:
        return None


def class_key(name: str) -> str:
    """The same for all spellings of a class. A lone letter keeps its case, as `a` and `A` may both be classes."""
    name = re.sub(r"^\+(?=\d+$)|(?<=[^\W\d]{2})\.$", "", unicodedata.normalize("NFKC", name))
    return name if len(name) == 1 else name.casefold()


def several_labels(labels: Iterable[str | None], known: Iterable[str]) -> set[str]:
    """Those of `labels` that are a list, or that join tags, as `cat;dog` does. A `known` class is one class."""
    names, classes = set(filter(None, labels)), set(map(class_key, known))
    keys = classes | set(map(class_key, names))

    def parts(name: str, signs: str) -> list[str]:
        return [class_key(part.strip()) for part in re.split(f"[{signs}]", html.unescape(name)) if part.strip()]

    # Each step of a path such as animal|cat always has the same steps before it. Tags do not.
    before, places = defaultdict(set), defaultdict(set)
    for name in names:
        for place, part in enumerate(steps := parts(name, "|#")):
            before[part].add(tuple(steps[:place]))
        for place, part in enumerate(parts(name, ",")):
            places[part].add(place)

    def is_several(name: str) -> bool:
        tags, paths, listed = parts(name, "|#"), parts(name, "/+&"), parts(name, ",")
        return (
            len(parts(name, ";")) > 1
            or (len(tags) > 1 and any(tag in keys or (len(before[tag]) > 1 and not tag.isdecimal()) for tag in tags))
            or (len(listed) > 1 and (not keys.isdisjoint(listed) or all(len(places[it]) > 1 for it in listed)))
            or (len(paths) > 1 and keys.issuperset(paths))
        )

    return {name for name in names if _listed(name) or (class_key(name) not in classes and is_several(name))}


def classes_without_label(items: Items) -> list[str]:
    """Those that the data names, and of which no usable item has a label."""
    present = set(map(class_key, items.classes))
    return sorted({class_key(name): name for name in sorted(items.named) if class_key(name) not in present}.values())


def settle(items: Items, known: Sequence[str] = ()) -> Items:
    """Give each class one spelling, the `known` one if there is one, and refuse rows with several labels."""
    counts = Counter(filter(None, items.labels))
    refused = several_labels(counts, [*known, *items.layout.keep_class])
    by_use = sorted(counts.keys() - refused, key=lambda name: (counts[name], name))
    spelling = {class_key(name): name for name in (*by_use, *known)}
    renamed: dict[str | None, str] = {name: spelling[class_key(name)] for name in by_use}
    problems = [
        LabelProblem(name, label, SEVERAL)
        for name, label in (zip(items.ids, items.labels, strict=True) if refused else ())
        if label in refused
    ]
    merged = [f"{name!r} as {new!r}" for name, new in renamed.items() if name != new]
    return replace(
        items.noting(f"Read the class {', '.join(merged[:5])}{', ...' if merged[5:] else ''}.") if merged else items,
        labels=list(map(renamed.get, items.labels)),
        label_problems=(*items.label_problems, *problems),
        named=items.named - several_labels([*items.named, *counts], spelling.values()),
    )
