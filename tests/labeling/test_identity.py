"""A label belongs to an item, wherever its row moves."""

import shutil
from pathlib import Path

import numpy as np
import pandas
import pytest
from conftest import blobs, fruit, read_csv, sentences, write_csv
from hypothesis import given
from hypothesis import strategies as st

import fewlabel
from fewlabel import InputError
from fewlabel.common.progress import Reporter
from fewlabel.data.items import write_mark
from fewlabel.data.sources import read
from fewlabel.labeling.review.session import Session

SAVED = Path(__file__).parents[1] / "runs/saved"


def ask(data, labels, name="ask.csv"):
    """What `suggest` would write for these rows, filled in."""
    items = read(data)
    marks = items.marks()
    write_csv(name, [{"id": items.ids[row], "label": it, "item": write_mark(marks[row])} for row, it in labels.items()])


def varied(count):
    """With a row number, a date and a whole number that the table is sorted by, which other orders make features."""
    rows, truth = fruit(count)
    more = (
        {"row": n + 1, "day": f"2024-01-{n + 1:02}", "cents": 90 * n + n**2 % 7, "farm": f"0{n % 4}", "rate": n % 5 / 7}
        for n in range(count)
    )
    return [row | extra for row, extra in zip(rows, more, strict=True)], truth


def resaved(row):
    """As a spreadsheet saves it."""
    day = f"1/{int(row['day'][-2:])}/2024"
    return row | {"day": day, "farm": int(row["farm"]), "rate": f"{row['rate']:.9g}", "width": float(row["width"])}


@given(
    st.permutations(range(30)),
    st.sets(st.integers(0, 29), max_size=5),
    st.sampled_from(["features", "texts"]),
    st.booleans(),
)
def test_any_reordering_leaves_each_items_label_unchanged(order, deleted, kind, saved_again):
    rows, truth = varied(30)
    rows = rows if kind == "features" else [row | {"text": f"item number {row['row']}"} for row in rows]
    write_csv("t.csv", rows)
    ask("t.csv", labels := {row: truth[row] for row in range(0, 30, 4)})
    kept = [row for row in order if row not in deleted]
    inserted = (
        rows[0]
        | {"day": "2024-01-31", "weight": "", "farm": "09", "cents": 5}
        | ({"text": "new"} if kind == "texts" else {})
    )
    moved = [row | {"row": place} for place, row in enumerate([inserted, *(rows[row] for row in kept)])]
    write_csv("t.csv", [resaved(row) if saved_again else row for row in moved])
    items = read("t.csv", label_files="ask.csv")
    assert items.labels == [None, *map(labels.get, kept)]
    assert {problem.id for problem in items.label_problems} == {str(row) for row in labels.keys() & deleted}


@pytest.mark.parametrize("writer", ["suggest t.csv -n 9", "suggest run -n 9", "predict run t.csv", "predictions"])
def test_every_file_of_ours_finds_its_rows_after_sorting(command, writer):
    rows, truth = fruit(labels=6)
    write_csv("t.csv", rows)
    fewlabel.fit("t.csv", "run", steps=5)
    write_csv("t.csv", rows := fruit()[0])
    if writer == "predictions":
        shutil.copy("run/predictions.csv", "ask.csv")
    else:
        assert command(*writer.split(), "--out", "ask.csv")[0] == 0
    asked = [row | {"label": truth[int(row["id"])]} for row in read_csv(Path("ask.csv"))]
    write_csv("ask.csv", asked[::-1], delimiter=";")
    order = sorted(range(60), key=lambda row: float(rows[row]["weight"]))
    write_csv("t.csv", [rows[row] for row in order])
    expected = {int(row["id"]): row["label"] for row in asked}
    assert read("t.csv", label_files="ask.csv").labels == list(map(expected.get, order))


def test_a_row_with_its_own_id_may_be_edited_but_other_data_gets_no_labels():
    rows = [{"id": f"f{place}"} | row for place, row in enumerate(fruit(20)[0])]
    write_csv("t.csv", rows)
    ask("t.csv", {0: "a", 1: "b", 2: "a"})
    write_csv("t.csv", [rows[0] | {"weight": "1"}, *rows[1:]])
    assert read("t.csv", label_files="ask.csv").labels[:4] == ["a", "b", "a", None]
    write_csv("t.csv", [row | {"weight": "1"} for row in rows])
    with pytest.raises(InputError, match="their content has changed"):
        read("t.csv", label_files="ask.csv")


def test_a_photo_keeps_its_label_when_it_is_renamed_and_loses_it_when_replaced(photos):
    ask(photos / "unlabeled", {0: "blue", 8: "green"})
    (photos / "unlabeled/blue-0.png").rename(photos / "unlabeled/z.png")
    shutil.copy("held_out/red/0.png", photos / "unlabeled/green-0.png")
    items = read(photos / "unlabeled", label_files="ask.csv")
    assert [items.ids[row] for row in items.labeled_rows()] == ["z.png"]
    assert items.label_problems == (("green-0.png", "green", "its item has changed or is gone"),)


@pytest.mark.parametrize("name", ["ticket_id", "index", "Vorgang", ""])
@pytest.mark.parametrize("own_ids", [False, True])
def test_a_shared_column_joins_the_tables_whatever_its_name(name, own_ids):
    (rows, truth), keys = fruit(30), np.random.default_rng(0).permutation(30) + 1
    ids = [{"id": f"f{row}"} if own_ids else {} for row in range(30)]
    write_csv("t.csv", [{name: f"{key:03}"} | own | row for key, own, row in zip(keys, ids, rows, strict=True)])
    write_csv("labels.csv", [{name: keys[row], "label": truth[row]} for row in range(6)])
    items = read("t.csv", label_files="labels.csv")
    assert (items.labels, items.layout.inputs) == ([*truth[:6], *[None] * 24], ["sugar", "weight", "width"])


def test_labeled_copies_of_whole_rows_are_joined_on_all_of_their_cells():
    rows, truth = fruit(30)
    write_csv("t.csv", rows)
    write_csv("labels.csv", [rows[row] | {"label": truth[row]} for row in (7, 3)])
    items = read("t.csv", label_files="labels.csv")
    assert (items.labeled_rows(), items.labels[7], len(items.layout.inputs)) == ([3, 7], truth[7], 3)


@pytest.mark.parametrize(("own", "theirs", "cause"), [("ticket_id", "id", "--id-column"), ("", "ticket", "data lacks")])
def test_numbers_that_may_be_keys_or_positions_are_refused(own, theirs, cause):
    write_csv("t.csv", [({own: place + 1} if own else {}) | row for place, row in enumerate(fruit(30)[0])])
    write_csv("labels.csv", [{theirs: 1, "label": "a"}, {theirs: 2, "label": "b"}])
    with pytest.raises(InputError, match=cause):
        read("t.csv", label_files="labels.csv")
    write_csv("labels.csv", [{"position": 1, "label": "a"}, {"position": 2, "label": "b"}])
    assert read("t.csv", label_files="labels.csv").labeled_rows() == [1, 2]


@pytest.mark.parametrize("content", ["text,label\na b,x\n,\nc d,y\n,\n", "text\na b\n\nc d\n\n", "x,y\n1,2\n,\n3,4\n"])
def test_an_empty_row_is_listed_and_shifts_nothing(content):
    Path("t.csv").write_text(content)
    items = read("t.csv")
    assert (items.ids, list(items.skipped)) == (["0", "2"], ["1"])


def test_copies_count_once_and_each_gets_its_row():
    x, given, _ = blobs([40] * 3, noise=2)
    flood = np.r_[x, x[[10] * 1000], x[[0] * 50]], np.r_[given, [-1] * 1050]
    once, often = fewlabel.fit((x, given), steps=50), fewlabel.fit(flood, steps=50)
    labels = once.table["label"]
    assert often.table["label"] == [*labels, *[labels[10]] * 1000, *[labels[0]] * 50]
    assert often.metrics["estimate"] == once.metrics["estimate"]
    for source in (often, flood[0]):
        assert len({flood[0][int(row)].tobytes() for row in fewlabel.suggest(source, 20)["id"]}) == 20


def test_copies_are_embedded_once(text_encoder, monkeypatch):
    from fewlabel.models.kinds.texts import Texts

    (texts, topics), embedded, embed = sentences(10), [], Texts.embed
    monkeypatch.setattr(Texts, "embed", lambda *given: embedded.extend(given[2]) or embed(*given))
    run = fewlabel.fit((texts * 5, topics[:4] + [None] * 46), encoder=text_encoder, steps=20)
    assert (len(embedded), run.table["label"]) == (10, topics * 5)


def answered(truth, count):
    session = Session(Path("run"), Reporter())
    for _ in range(count):
        item = session.view("label")["item"]
        session.answer("label", item["id"], truth[item["row"]])
    return session


def test_answers_follow_their_rows_through_an_insertion_and_a_refit():
    rows, truth = fruit(labels=6)
    write_csv("t.csv", rows)
    fewlabel.fit("t.csv", "run", steps=5)
    answered(truth, 9)
    gone = int(read_csv(Path("run/answers.csv"))[0]["id"])
    write_csv("t.csv", [rows[-1] | {"sugar": ""}, *rows[:gone], *rows[gone + 1 :]])
    truth = [None, *truth[:gone], *truth[gone + 1 :]]

    session = Session(Path("run"), Reporter())
    session.refit()
    given = [row["given_label"] for row in read_csv(Path("run/predictions.csv"))]
    assert [label == true for label, true in zip(given, truth, strict=True) if label] == [True] * 14
    assert [row["id"] for row in read_csv(Path("run/label_problems.csv"))] == [str(gone)]
    assert (session.view("label")["answered"], len(read_csv(Path("run/answers.csv")))) == (8, 9)


def test_edits_to_the_answers_survive_the_page():
    rows, truth = fruit(labels=6)
    write_csv("t.csv", rows)
    fewlabel.fit("t.csv", "run", steps=5)
    session = answered(truth, 1)
    (first,) = read_csv(Path("run/answers.csv"))
    edited = [first | {"label": "quince", "note": "sure"}, {"id": "0", "label": "pear", "item": "", "note": ""}]
    write_csv("run/answers.csv", edited, delimiter=";")
    session.answer("label", "1", "unknown")
    assert read_csv(Path("run/answers.csv"))[:2] == edited
    session.refit()
    given = [row["given_label"] for row in read_csv(Path("run/predictions.csv"))]
    assert [given[int(first["id"])], *given[:2]] == ["quince", "pear", "unknown"]


def test_the_answers_of_a_released_run_survive_a_refit_that_drops_its_row_numbers():
    shutil.copytree(SAVED / "reviewed-1", "run")
    Path("run/settings.toml").write_text('data = "items.csv"\nsteps = 5\n')
    answers = {row["id"]: row["label"] for row in read_csv(Path("run/answers.csv"))}
    session = Session(Path("run"), Reporter())
    session.refit()
    assert "row" not in fewlabel.load("run").layout.inputs
    given = {row["id"]: row["given_label"] for row in read_csv(Path("run/predictions.csv"))}
    assert {name: given[name] for name in answers} == answers
    assert session.view("check")["answered"] == len(answers) == 3


def test_a_shuffled_frames_index_joins_its_labels():
    rows, truth = fruit(30)
    frame = pandas.DataFrame(rows).assign(label=truth).sample(frac=1, random_state=0)
    frame["label"][:5].to_csv("labels.csv")
    assert read(frame.drop(columns="label"), label_files="labels.csv").labels[:6] == [*frame["label"][:5], None]
