"""The yardstick's data sets, as items with their true classes."""

import tarfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fewlabel.bench.datasets import locate
from fewlabel.bench.splits import first_of_each_class
from fewlabel.common.errors import InputError
from fewlabel.data.arrays import from_arrays
from fewlabel.data.items import Items, Layout, Source
from fewlabel.data.sources import read


def _images(name: str) -> Callable[[Path], Items]:
    def load(root: Path) -> Items:
        items = locate(name, root, alone=False)()[0]
        return items.take(first_of_each_class(items.class_numbers(items.classes), 5000).tolist())

    return load


def _only(root: Path, pattern: str) -> Path:
    if not (found := sorted(root.glob(pattern))):
        raise InputError(f"Found no {pattern} in {root}.")
    return found[0]


def _table(name: str, without: Sequence[str] = ()) -> Callable[[Path], Items]:
    """From the one table in the folder of this name."""

    def load(root: Path) -> Items:
        path = _only(root, f"{name}/all.*")
        header = path.read_text(encoding="utf-8").partition("\n")[0].split(",") if without else []
        return read(path, Layout(inputs=[column for column in header if column not in ("label", *without)]))

    return load


def _recordings(root: Path) -> Items:
    """The Free Spoken Digit Dataset names its files DIGIT_SPEAKER_NUMBER.wav."""
    path, files = _only(root, "spoken-digits*"), dict[str, Source]()
    if path.is_dir():
        files = {file.name: file for file in path.rglob("*.wav")}
    else:
        with tarfile.open(path) as archive:
            for member in archive:
                if member.isfile() and member.name.endswith(".wav") and (file := archive.extractfile(member)):
                    files[Path(member.name).name] = file.read()
    names = sorted(files)
    return Items(names, [name[0] for name in names], [files[name] for name in names], Layout("audio"))


def _speakers(root: Path) -> Items:
    items = _recordings(root)
    return replace(items, labels=[name.split("_")[1] for name in items.ids])


def _bundled(name: str) -> Callable[[Path], Items]:
    def load(_: Path) -> Items:
        from sklearn import datasets

        return from_arrays(*getattr(datasets, f"load_{name}")(return_X_y=True))

    return load


@dataclass(frozen=True)
class Task:
    load: Callable[[Path], Items]
    conditions: str
    ablated: str = ""
    """The conditions of the ablation."""
    held_out: bool = False
    """Whether it was left out of all tuning of `auto`."""


TASKS = {
    "cifar10": Task(
        _images("cifar10"), "1 4 25 skew20 skew100 foreign sixknown labelskew wrong pool100 grouped", "1 skew100"
    ),
    "cifar100": Task(_images("cifar100"), "1 4 25 skew20"),
    "eurosat": Task(_images("eurosat"), "1 4 25 skew3 skew20 foreign wrong pool100 grouped", "4 wrong grouped"),
    "agnews": Task(
        lambda root: read(_only(root, "ag-news*/*.csv")), "1 4 25 skew100 labelskew wrong pool100", "4 skew100"
    ),
    "digits": Task(_bundled("digits"), "1 4 25 skew100 foreign labelskew", "4 skew100"),
    "cancer": Task(_bundled("breast_cancer"), "1 4 25 skew20", "4"),
    "banking77": Task(lambda root: read(_only(root, "banking77*/train.csv")), "1 4 25 skew20 foreign wrong"),
    "spoken": Task(_recordings, "1 4 25 skew20 skew100 pool100", held_out=True),
    "speakers": Task(_speakers, "4 25", "4", held_out=True),
    "roles": Task(_table("abstract-roles"), "10", "10"),
    "emotions": Task(_table("emotion-stories"), "10"),
    "chinese": Task(_table("chinese-reviews", ["sentiment"]), "10", "10"),
    "reviews": Task(_table("review-sentences"), "10", held_out=True),
    "german": Task(_table("german-news"), "10", held_out=True),
    "solar": Task(_table("solar-cells"), "4", "4"),
    "coffee": Task(_table("coffee-leaves"), "4", held_out=True),
    "grocery": Task(_table("grocery"), "4", held_out=True),
    "bank": Task(_table("bank-marketing", ["duration"]), "random60", "random60"),
    "adult": Task(_table("adult"), "random60", held_out=True),
    "clothing": Task(_table("clothing-reviews"), "random60", "random60"),
    "clothingtext": Task(_table("clothing-reviews", ["title", "age", "rating", "department"]), "random60"),
    "clothingcolumns": Task(_table("clothing-reviews", ["text", "title"]), "random60"),
}
