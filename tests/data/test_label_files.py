"""Labels in a file of their own."""

import json
from pathlib import Path

import pytest
from conftest import read_csv
from hypothesis import given
from hypothesis import strategies as st

from fewlabel import InputError
from fewlabel.common import sheets
from fewlabel.data.classes import class_key
from fewlabel.data.sources import read

FILES = ["1.png", "batch/b c.JPG", "batch/x.png", "other/x.png"]


def labeled(content, name="labels.csv", files=FILES, **options):
    for file in files:
        Path("data", file).parent.mkdir(parents=True, exist_ok=True)
        Path("data", file).touch()
    Path(name).write_text(content, encoding="utf-8")
    items = read("data", **{"label_files": name} | options)
    return {name: label for name, label in zip(items.ids, items.labels, strict=True) if label}, items.label_problems


def task(data, *choices, **more):
    annotations = [{"result": [{"value": {"choices": list(chosen)}}]} for chosen in choices]
    return {"id": 1, "data": data, "annotations": annotations, **more}


CANCELLED = {"annotations": [{"was_cancelled": True, "result": [{"value": {"choices": ["cow"]}}]}]}
PREDICTED = {"predictions": [{"result": [{"value": {"choices": ["cow"]}}]}]}
STUDIO = [
    task({"image": "/data/upload/3/0a1b2c3d-1.png"}, ["cat"], ["cat"]),
    task({"image": "/data/local-files/?d=photos/batch/b%20c.JPG"}, ["dog"]),
    task({"image": "batch/x.png"}, **CANCELLED),
    task({"image": "other/x.png"}, **PREDICTED),
]
STUDIO_CSV = """annotation_id,annotator,choice,id,image,lead_time
1,1,cat,2,/data/upload/3/0a1b2c3d-1.png,1.5
2,2,cat,2,/data/upload/3/0a1b2c3d-1.png,1.5
3,1,dog,1,/data/upload/3/ffffffff-b_c.JPG,2.5
"""
CVAT = """<?xml version="1.0"?><annotations><image name="1.png"><tag label="cat"/></image>
<image name="batch/b c.JPG"><tag label="dog"/></image><image name="batch/x.png"/></annotations>"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("labels.csv", "id,label\n1.png,cat\nbatch/b c.JPG,dog\nother/x.png,\n"),
        ("labels.csv", "Id;Breed\n1;cat\nb c;dog\n"),
        ("labels.csv", "1.png,cat\nC:\\Users\\me\\batch\\b c.jpg,dog\n"),
        ("data/labels.csv", "id,filename,class\n7,./1.png,cat\n1,b c.JPG,dog\n"),
        ("export.json", json.dumps(STUDIO)),
        ("export.csv", STUDIO_CSV),
        ("annotations.xml", CVAT),
    ],
)
def test_each_shape(name, content):
    assert labeled(content, name) == ({"1.png": "cat", "batch/b c.JPG": "dog"}, ())


def test_hub_metadata_is_found_by_itself():
    content = '{"file_name": "images/a.png", "kind": "cat"}\n{"file_name": "images/b.png", "kind": "dog"}\n'
    found, _ = labeled(content, "data/metadata.jsonl", ["images/a.png", "images/b.png", "images/c.png"], label_files=())
    assert found == {"images/a.png": "cat", "images/b.png": "dog"}


def test_captions_are_not_classes():
    content, files = "file_name,text\ncat/a.png,a cat asleep\ndog/b.png,a wet dog\n", ["cat/a.png", "dog/b.png"]
    assert labeled(content, "data/metadata.csv", files, label_files=()) == (
        {"cat/a.png": "cat", "dog/b.png": "dog"},
        (),
    )
    with pytest.raises(InputError, match="--label-column"):
        labeled(content, files=files)


def test_rows_that_cannot_be_used_are_listed_and_never_guessed():
    files = [*(f"unlabeled/{name}" for name in FILES), "cat/a.png", "cat/b.png", "dog/c.png"]
    rows = "x.png,cat\nelsewhere/a.png,cat\n1,cat\n1.png,dog\na.png,dog\nb.png,CAT\nb c.jpg,cat;dog\nother/x,bird\n"
    found, problems = labeled("id,label\n" + rows, files=files)
    assert found == {"cat/b.png": "cat", "dog/c.png": "dog", "unlabeled/other/x.png": "bird"}
    assert {name: problem.split()[0] for name, _, problem in problems} == {
        "x.png": "fits",
        "elsewhere/a.png": "no",
        "b c.jpg": "several",
        "unlabeled/1.png": "conflicting",
        "cat/a.png": "conflicting",
    }


def test_a_file_that_names_no_item_is_refused():
    with pytest.raises(InputError, match=r"No row of labels\.csv names an item"):
        labeled("id,label\nq.png,cat\n")


def test_label_studio_texts_go_by_their_words_and_not_by_the_tasks_number():
    Path("texts.csv").write_text("text\nhello there\ngood bye\nhello there\nmaybe so\n")
    tasks = [task({"text": "hello  there"}, ["hi"]), task({"text": "maybe so"}, ["hi", "bye"])]
    Path("export.json").write_text(json.dumps(tasks))
    items = read("texts.csv", label_files="export.json")
    assert (items.labels, [problem.id for problem in items.label_problems]) == (["hi", None, "hi", None], ["maybe so"])
    assert read("export.json").labels == ["hi", None]


@given(
    st.dictionaries(*[st.text("=+-@'\",; a1é", min_size=1).filter(lambda text: text == text.strip())] * 2, min_size=1)
)
def test_our_tables_read_back_as_label_files(given):
    labels = [
        f"={number}{label}".translate(str.maketrans("", "", ",;+ ")) for number, label in enumerate(given.values())
    ]
    sheets.write_csv(Path("data.csv"), {"id": given, "x": [0.5] * len(given)})
    sheets.write_csv(Path("labels.csv"), {"id": given, "label": labels, "confidence": [0.5] * len(given)})
    items = read("data.csv", label_files="labels.csv")
    assert (items.ids, list(map(class_key, items.labels))) == (list(given), labels)


def test_the_command_lists_the_problems_and_labels_an_added_pool(command):
    Path("data.csv").write_text("id,x\na,0\nb,10\n")
    Path("pool.csv").write_text("id,x,label\nc,1,wrong\nd,9,wrong\n")
    Path("labels.csv").write_text("id,label\na,=low\nd,high\nz,high\n")
    status, output, _ = command("fit", "data.csv", "--unlabeled", "pool.csv", "--labels", "labels.csv", "--out", "run")
    assert (status, "Could not use 1 of the labels" in output) == (0, True)
    assert [row["id"] for row in read_csv(Path("run/label_problems.csv"))] == ["z"]
    assert [row["label"] for row in read_csv(Path("run/predictions.csv"))] == ["'=low", "high", "'=low", "high"]
    assert "100.00% on 1 items" in command("evaluate", "run", "data.csv", "--labels", "run/predictions.csv")[1]
