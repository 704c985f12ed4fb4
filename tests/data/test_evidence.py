"""What is no evidence is no feature, and no user's text is stored."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas
import pytest
from conftest import fruit, sentences, write_csv

import fewlabel
from fewlabel import InputError
from fewlabel.data.items import Layout
from fewlabel.data.sources import read

MEASURED = ["sugar", "weight", "width"]
STEPS = np.random.default_rng(0).integers(1, 60, 90).cumsum().tolist()
TIMES = [str(datetime(2025, 1, 1) + timedelta(hours=step)) for step in STEPS]


def inputs(order=range(90), layout=None, **columns):
    rows = fruit(90)[0]
    write_csv("t.csv", [{name: values[row] for name, values in columns.items()} | rows[row] for row in order])
    return read("t.csv", layout or Layout()).layout.inputs


@pytest.mark.parametrize(
    "columns",
    [
        {"n": range(90)},
        {"lfd": range(900, 0, -10)},
        {"voucher": STEPS},
        {"t": [step / 4 for step in range(90)]},
        {"entered": TIMES},
        {"exported": TIMES[:1] * 90},
        {"created_at": [1.7e9 + step / 3 for step in STEPS]},
        {"page": [row // 20 for row in range(90)]},
    ],
)
def test_a_column_that_only_follows_the_rows_is_left_out_unless_it_is_named(columns):
    assert inputs(**columns) == MEASURED
    assert inputs(layout=Layout(inputs=[*columns]), **columns) == [*columns]


def test_a_row_number_and_its_time_are_left_out_after_sorting_too():
    assert inputs(np.random.default_rng(0).permutation(90), row=range(90), day=TIMES) == MEASURED


@pytest.mark.parametrize(
    "values",
    [
        np.sort(np.random.default_rng(0).random(90)),
        np.sort(np.random.default_rng(0).integers(18, 70, 90)),
        np.sort(np.random.default_rng(0).lognormal(10, 1, 90).astype(int)),
        np.random.default_rng(0).permutation(TIMES),
    ],
)
def test_a_measurement_stays_though_the_table_is_sorted_by_it(values):
    assert inputs(a=values) == ["a", *MEASURED]


def test_a_model_of_a_table_sorted_by_class_holds_on_new_rows():
    (rows, truth), (new, new_truth) = fruit(90, labels=12), fruit(60, seed=1)
    rows = [rows[row] for row in np.argsort(truth, kind="stable")]
    write_csv("t.csv", [{"row": place, "entered": TIMES[place]} | row for place, row in enumerate(rows)])
    assert fewlabel.fit("t.csv", steps=50).predict(pandas.DataFrame(new)) == new_truth


@pytest.mark.parametrize("name", ["text", "complaint"])
def test_prose_beside_other_columns_is_read_as_text_and_is_not_stored(text_encoder, name):
    texts, topics = sentences(30)
    frame = pandas.DataFrame({name: texts, "via": ["chat", "mail", "post"] * 10, "label": topics[:4] + [None] * 26})
    run = fewlabel.fit(frame, "run", input_columns=[name, "via"], encoder=text_encoder, steps=20)
    stored = b"".join(file.read_bytes() for file in Path("run/model").rglob("*.*"))
    assert (run.table["label"], [text for text in texts if text.encode() in stored]) == (topics, [])


def test_what_was_written_about_one_row_is_no_category():
    remarks = ["", "ok"] * 35 + [f"ann.{number}@example.org" for number in range(20)]
    inputs(remark=remarks)
    assert read("t.csv").layout.categories == {"remark": ["", "ok"]}


def test_empty_columns_are_refused_and_an_empty_row_is_skipped():
    rows = [row | {"farm": "ab"[place % 2], "bruise": "" if place % 9 else "2"} for place, row in enumerate(fruit()[0])]
    rows[7]["sugar"] = ""
    write_csv("t.csv", rows)
    layout = read("t.csv").layout
    for empty in (["sugar"], ["farm", "width"], [*rows[0]]):
        write_csv("new.csv", [{"id": it} | row | dict.fromkeys(empty, "") for it, row in enumerate(rows[:10])])
        with pytest.raises(InputError, match=f"No row of new.csv has a value for .*'{empty[0]}'"):
            read("new.csv", layout)
    new = [*(row | {"bruise": ""} for row in rows[:10]), dict.fromkeys(rows[0], "")]
    write_csv("new.csv", [{"id": it} | row for it, row in enumerate(new)])
    assert read("new.csv", layout).skipped == {"10": "no feature is given"}


def test_a_frame_with_mixed_types_reads_like_its_csv():
    frame = pandas.DataFrame(fruit(12)[0]).assign(crate=["A", 1, 2.5, None] * 3, label=["a", 1, None] * 4)
    frame.to_csv("t.csv", index=False)
    mixed, saved = read(frame), read("t.csv")
    assert (mixed.labels, mixed.content.tolist()) == (saved.labels, saved.content.tolist())
    assert frame["crate"][1] == 1


@pytest.mark.parametrize(("entry", "cause"), [(None, "row 1 has no input"), (np.nan, "row 1"), (7, "position 1")])
def test_a_gap_in_a_list_of_texts_is_named(entry, cause):
    with pytest.raises(InputError, match=cause):
        read((["a cat", entry, "a dog"], ["cat", None, "dog"]))


@pytest.mark.parametrize("text", ["Where is my card?", "~ no idea", "", "long " * 999])
def test_one_text_is_not_taken_for_a_path(text):
    with pytest.raises(InputError, match="put texts in a list"):
        read(text, Layout("texts"))
