"""Finding the items, and refusing labels that nothing can be learned from."""

from fewlabel.common.errors import InputError, listing
from fewlabel.common.progress import Reporter
from fewlabel.data.classes import classes_without_label
from fewlabel.data.items import Items
from fewlabel.data.placeholders import refuse_amounts
from fewlabel.data.sources import Sources, read
from fewlabel.predicting.predictions import scorable

MAX_CLASSES = 10_000


def read_items(sources: Sources, reporter: Reporter) -> tuple[Items, Items | None]:
    """The data's items, and the test set's."""
    items = sources.read()
    for note in items.notes:
        reporter.note(note)
    require_classes(items)
    if sources.test is None:
        return items, None
    return items, scorable(read(sources.test, items.layout, classes=items.classes), items.classes)


def require_classes(items: Items) -> None:
    refuse_amounts(items.readable().labels, items.layout)
    classes, asides = items.classes, [f"{len(items.skipped):,} items could not be read"] if items.skipped else []
    if items.label_problems:
        name, label, problem = items.label_problems[0]
        asides.append(
            f"{len(items.label_problems):,} labels could not be used, such as {label!r} of {name!r}: {problem}"
        )
    if classes and (lost := classes_without_label(items)):
        asides.append(f"no usable label is left for {listing(lost)}")
    aside = f" ({'; '.join(asides)})" if asides else ""
    how = "with a folder for each class, a 'label' column (or --label-column), --labels, or the array y"
    if not classes:
        raise InputError(
            f"Found no labels{aside}. Label a few items of each class, {how}. fewlabel suggest picks some."
        )
    if len(classes) == 1:
        sign = " In an array, -1 means no label, so give such a class another name." if classes == ["1"] else ""
        raise InputError(f"Found only one class, {classes[0]!r}{aside}. Label at least two, {how}.{sign}")
    if len(classes) > MAX_CLASSES:
        raise InputError(f"Found {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Check the labels.")
