"""Other tools' exports are read, or refused with what they are."""

import json
from pathlib import Path

import pytest

from fewlabel import InputError
from fewlabel.data.items import Layout
from fewlabel.data.sources import read

COCO = {
    "images": [{"id": number, "file_name": f"{name}.png"} for number, name in enumerate("abc")],
    "annotations": [{"image_id": image, "category_id": kind} for image, kind in [(0, 7), (0, 7), (1, 9)]],
    "categories": [{"id": 7, "name": "cat"}, {"id": 9, "name": "dog"}],
}


def tasks(*results):
    return [
        {"data": {"image": f"{name}.png"}, "annotations": [{"result": result}]}
        for name, result in zip("ab", results, strict=False)
    ]


def choice(question, answer):
    return {"from_name": question, "value": {"choices": [answer]}}


QUESTIONS = tasks(*([choice("pet", pet), choice("cute", "yes")] for pet in ("cat", "dog")))


def labels(export, name="export.json", **layout):
    Path("data").mkdir(exist_ok=True)
    for file in "abc":
        Path(f"data/{file}.png").touch()
    Path(name).write_text(export if isinstance(export, str) else json.dumps(export))
    return read("data", Layout(**layout), label_files=name).labels


@pytest.mark.parametrize(
    "export",
    [
        COCO,
        {"classes": ["cat", "dog"], "labels": {"a": 0, "b": 1, "c": None}},
        {"classes": None, "labels": {"a": {"label": "cat"}, "b": [{"label": "dog"}]}},
        {"a.png": "cat", "b.png": "dog"},
        tasks(*([{"value": {"taxonomy": [[pet]]}}] for pet in ("cat", "dog"))),
        [{"id": "a", "cat": 1, "dog": 0}, {"id": "b", "cat": 0, "dog": 1}, {"id": "c", "cat": 0, "dog": 0}],
    ],
)
def test_what_is_read(export):
    assert labels(export) == ["cat", "dog", None]


def test_the_user_chooses_among_questions():
    with pytest.raises(InputError, match=r"questions 'pet', 'cute'.*--label-column"):
        labels(QUESTIONS)
    assert labels(QUESTIONS, label_column="pet") == ["cat", "dog", None]


@pytest.mark.parametrize(
    ("export", "name", "cause"),
    [
        (tasks([{"type": "rectanglelabels", "value": {}}]), "x.json", "Label Studio export of 'rectanglelabels'"),
        ({"data_row": {}, "projects": {}}, "x.ndjson", "Labelbox"),
        ("<annotation><filename>a.png</filename></annotation>", "x.xml", "Pascal VOC"),
        ({"version": 3, "things": [], "more": {}}, "x.json", "another tool's export"),
    ],
)
def test_what_is_refused(export, name, cause):
    with pytest.raises(InputError, match=cause):
        labels(export, name)


def test_one_column_for_each_class_among_the_features():
    Path("t.csv").write_text("x,sweet,cat,dog\n1,0,1,0\n2,1,0,1\n3,1,1,1\n" + "4,0,,\n" * 4)
    items = read("t.csv")
    assert (items.labels[:4], items.layout.inputs) == (["cat", "dog", None, None], ["sweet", "x"])
    assert [problem.id for problem in items.label_problems] == ["2"]
