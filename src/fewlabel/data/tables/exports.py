"""The exports of labeling tools, as records with a name or content and a `label`."""

from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import parse

from fewlabel.common.errors import InputError, listing
from fewlabel.data.files import kind_of
from fewlabel.data.tables.names import among, plain

Record = dict[str, Any]
FIX = "Save the labels as a table with the columns id and label."
UNREAD = {
    "a Labelbox export": {"data_row", "projects"},
    "a LabelMe file of shapes": {"shapes", "imagePath"},
    "a VGG Image Annotator project": {"_via_img_metadata"},
    "a Datumaro export": {"categories", "items"},
    "a SageMaker Ground Truth manifest": {"source-ref"},
    "a FiftyOne data set": {"samples"},
}
"""Each is known by these keys."""


def flattened(records: list[Record], path: Path, question: str | None) -> list[Record]:
    """`question` chooses among several that were asked about each item."""
    first = records[0] if records else {}
    if tools := [tool for tool, keys in UNREAD.items() if keys <= first.keys()]:
        raise InputError(f"{path} is {tools[0]}, which we do not read. {FIX}")
    if isinstance(first.get("data"), dict):
        return _from_label_studio(records, path, question)
    if len(records) != 1:
        return records
    if {"images", "annotations", "categories"} <= first.keys():
        return _from_coco(first)
    if isinstance(first.get("labels"), dict):
        return _from_fiftyone(first)
    if first and all(map(kind_of, first)):
        return [{"file_name": name, "label": label} for name, label in first.items()]
    return records


def _from_label_studio(tasks: list[Record], path: Path, question: str | None) -> list[Record]:
    """Each task's data, with every class that its annotations choose. Predictions are not labels."""
    answers: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
    others = set()
    for row, task in enumerate(tasks):
        finished = (entry for entry in task.get("annotations") or [] if not entry.get("was_cancelled"))
        for result in (result for entry in finished for result in entry.get("result") or []):
            value = result.get("value", {})
            if chosen := [*value.get("choices", []), *map("/".join, value.get("taxonomy", []))]:
                answers[result.get("from_name", "label")][row] += chosen
            else:
                others.add(str(result.get("type")))
    if others and not answers:
        raise InputError(
            f"{path} is a Label Studio export of {listing(sorted(others))}, which give no class to a whole item. "
            "Export a project that has Choices or a Taxonomy."
        )
    asked = among(answers, [question] if question else [])
    if len(answers) > 1 and not asked:
        raise InputError(f"{path} answers the questions {listing(answers)}. Name one with --label-column.")
    name, labels = (asked[0], answers[asked[0]]) if asked else ("label", next(iter(answers.values()), {}))
    return [
        {key: value for key, value in task["data"].items() if plain(key) != plain(name)} | {name: labels.get(row, [])}
        for row, task in enumerate(tasks)
    ]


def _from_coco(export: Record) -> list[Record]:
    """An image's classes are those of its objects."""
    classes, found = {entry["id"]: entry["name"] for entry in export["categories"]}, defaultdict(list)
    for annotation in export["annotations"]:
        found[annotation["image_id"]].append(classes[annotation["category_id"]])
    return [{"file_name": image["file_name"], "label": found[image["id"]]} for image in export["images"]]


def _from_fiftyone(export: Record) -> list[Record]:
    classes = dict(enumerate(export.get("classes") or []))

    def names(target: Any) -> list[Any]:
        if isinstance(target, list):
            return [name for entry in target for name in names(entry)]
        return (
            names(target["label"]) if isinstance(target, dict) else [classes.get(target, target)] * (target is not None)
        )

    return [{"file_name": name, "label": list(map(str, names(target)))} for name, target in export["labels"].items()]


def from_cvat(path: Path) -> list[Record]:
    root = parse(path).getroot()
    images = list(root.iter("image"))
    if root.tag == "annotation" or (any(map(len, images)) and root.find(".//image/tag") is None):
        raise InputError(f"{path} is Pascal VOC or CVAT with shapes, which give no class to a whole image. {FIX}")
    return [{"file_name": it.get("name"), "label": [tag.get("label") for tag in it.iter("tag")]} for it in images]
