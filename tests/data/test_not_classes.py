"""What is no class does not become one."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import fruit, write_csv

import fewlabel
from fewlabel import InputError
from fewlabel.data.items import Layout
from fewlabel.data.sources import read


def labels(*cells, **layout):
    write_csv("t.csv", [{"x": f"{row % 5}.5", "label": cell} for row, cell in enumerate(cells)])
    return read("t.csv", Layout(**layout))


def folder(*names):
    for name in names:
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_text(name)
    return "data"


@pytest.mark.parametrize("word", ["TODO", "to do", "?", "???", "tbd", "-", "#N/A", "-100", "-999", "Unlabeled", "nan"])
def test_a_placeholder_is_no_label_unless_it_is_kept(word):
    items = labels("cat", "dog", word)
    assert (items.labels, f"Read {word!r} as no label" in items.notes[-1]) == (["cat", "dog", None], True)
    assert labels("cat", "dog", word, keep_class=[word]).labels[2] == word


@pytest.mark.parametrize("cells", [["+", "-"], ["-200", "-100", "0"], ["none", "mild", "none", "severe"]])
def test_classes_that_only_look_like_placeholders(cells):
    assert labels(*cells).labels == cells


@pytest.mark.parametrize(("word", "count"), [("NA", 1), ("Unknown", 1), ("n/a", 9), ("None", 9)])
def test_an_ambiguous_word_is_refused_until_the_user_says_what_it_is(word, count):
    cells = "cat", "dog", *[word] * count
    with pytest.raises(InputError, match=f'--no-label "{word}" or --keep-class "{word}"'):
        labels(*cells)
    assert labels(*cells, no_label=[word.lower()]).classes == ["cat", "dog"]
    assert word in labels(*cells, keep_class=[word]).classes


def test_the_model_and_its_settings_remember_what_is_no_label(command):
    rows, _ = fruit(labels=9)
    write_csv("t.csv", [row | {"label": row["label"] or "unknown"} for row in rows])
    output = command("fit", "t.csv", "--out", "run", "--no-label", "unknown", "--steps", 5, "-q")[1]
    assert "apple (3), pear (3), plum (3)" in output
    assert fewlabel.load("run").evaluate("t.csv")["scored"] == 9
    assert command("fit", "--config", "run/settings.toml", "--out", "again")[0] == 0


def test_a_folder_of_unsorted_files_does_not_conflict_with_their_labels():
    Path("labels.csv").write_text("id,label\nb.txt,dog\nc.txt,TODO\n")
    items = read(folder("cat/a.txt", "unsorted/b.txt", "unsorted/c.txt"), label_files="labels.csv")
    assert (items.labels, items.label_problems) == (["cat", "dog", None], ())


def test_any_negative_number_beside_the_hubs_names_is_no_label():
    names = json.dumps({"info": {"features": {"label": {"names": ["a", "b"]}}}})
    pq.write_table(
        pa.table({"x": [1, 2, 3, 4], "label": [0, 1, -2, -100]}, metadata={"huggingface": names}), "t.parquet"
    )
    assert read("t.parquet").labels == ["a", "b", None, None]


@pytest.mark.parametrize("names", [("train", "test"), ("Train", "val", "extra")])
def test_folders_of_splits_are_refused(names):
    with pytest.raises(InputError, match="look like splits"):
        read(folder(*(f"{name}/a.txt" for name in names)))


def test_a_train_beside_a_bus_is_a_class():
    assert read(folder("train/a.txt", "bus/b.txt")).classes == ["bus", "train"]


def test_test_labels_never_train():
    data = folder("test/c.txt", "train/a.txt", "train/b.txt")
    Path("data/metadata.csv").write_text("file_name,label\ntrain/a.txt,cat\ntest/c.txt,dog\n")
    Path("t.csv").write_text("x,split,label\n1,test,dog\n2,train,cat\n3,train,\n")
    for items in (read(data), table := read("t.csv")):
        assert (items.labels, [problem.label for problem in items.label_problems]) == ([None, "cat", None], ["dog"])
    assert table.layout.inputs == ["x"]
    assert read("t.csv", table.layout, classes=["cat", "dog"]).labels == ["dog", "cat", None]


@pytest.mark.parametrize("key", ["label", "accept"])
def test_only_accepted_answers_count(key):
    answers = {"one": "accept", "two": "reject", "three": "ignore"}
    label = "cat" if key == "label" else ["cat"]
    lines = [json.dumps({"text": text, key: label, "answer": it, "_task_hash": 1}) for text, it in answers.items()]
    Path("export.jsonl").write_text("\n".join(lines))
    Path("t.csv").write_text("text\none\ntwo\nthree\n")
    for items in (read("export.jsonl"), read("t.csv", label_files="export.jsonl")):
        assert items.labels == ["cat", None, None]
        assert [problem.problem.split()[-1] for problem in items.label_problems] == ["reject", "ignore"]


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["a", "b", "a#b"], ["a", "b"]),
        (["pear;ripe", "plum;soft"], []),
        (["pear|ripe", "plum|ripe"], []),
        (["pear, ripe", "ripe, pear"], []),
        (["C#", "F#", "C"], ["C", "C#", "F#"]),
        (["pet|cat", "pet|dog"], ["pet|cat", "pet|dog"]),
        (["hats, men", "hats, women", "R&amp;D"], ["R&amp;D", "hats, men", "hats, women"]),
    ],
)
def test_joined_tags_are_no_class(cells, classes):
    items = labels(*cells)
    assert (items.classes, len(items.label_problems)) == (classes, len(cells) - len(classes))


@pytest.mark.parametrize("form", ["{:.2f}", "${:,.0f}", "{:.0f}"])
def test_amounts_are_refused(form):
    prices = [form.format(price) for price in np.random.default_rng(0).lognormal(7, 1, 30)]
    with pytest.raises(InputError, match="amounts, not classes"):
        fewlabel.fit((np.eye(30), prices))
    assert len(fewlabel.fit((np.eye(30), prices), keep_class=prices[0], steps=1).classes) > 25


@pytest.mark.parametrize("classes", [np.arange(30), np.arange(30) % 10 / 2, np.arange(30) // 2 * 7 % 31 * 100])
def test_numbers_that_are_classes(classes):
    assert len(fewlabel.fit((np.eye(30), classes), steps=1).classes) == len(set(classes))


def test_a_class_that_is_left_without_a_label_is_named(command, photos, encoder):
    (photos / "teal").mkdir()
    for file in (photos / "green").iterdir():
        file.write_bytes(b"broken")
    Path("labels.csv").write_text("id,label\ngone.png,pink\nblue-0.png,blue\n")
    options = "--labels", "labels.csv", "--encoder", encoder, "--steps", 2, "-q"
    output = command("fit", photos, "--out", "run", *options)[1]
    assert "blue (3), red (2)" in output
    assert "No usable label is left for 'green', 'pink', 'teal'" in output
