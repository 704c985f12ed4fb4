"""Texts, photos and columns in one table."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from conftest import COLORS, Notes, read_csv, save_photo, sentences, write_csv
from tokenizers import Tokenizer

import fewlabel
from fewlabel.data.items import Layout
from fewlabel.data.sources import read
from fewlabel.models.kinds.texts import Texts


def tickets(count=160, labels=32, seed=0):
    """The class needs both the text's topic and the price."""
    texts, topics = sentences(count, seed)
    rng, is_dear = np.random.default_rng(seed), np.arange(count) // 2 % 2
    prices = (10 + 40 * is_dear + 10 * rng.random(count)).round(2)
    truth = [f"{('cheap', 'dear')[dear]} {topic}" for dear, topic in zip(is_dear, topics, strict=True)]
    columns = zip(texts, prices, rng.choice(["north", "south"], count), truth[:labels] + [""] * count, strict=False)
    return [dict(zip(("text", "price", "shop", "label"), row, strict=True)) for row in columns], truth


@pytest.fixture
def run(text_encoder):
    write_csv("data.csv", tickets()[0])
    return fewlabel.fit("data.csv", "run", encoder=text_encoder)


def test_a_text_and_its_columns_are_used_together(run):
    rows, truth = tickets(40, 0, seed=1)
    write_csv("new.csv", rows)
    assert run.table["label"] == tickets()[1]
    assert fewlabel.load("run").predict("new.csv") == truth

    texts = [row["text"] for row in rows]
    alone = fewlabel.load("run").classify(texts, told := Notes())
    assert [label.split()[1] for label in alone.labels] == [label.split()[1] for label in truth]
    assert "'price'" in told.notes[0] and alone.probabilities.max(1).mean() < 0.8


def test_its_export_takes_the_columns_or_does_without(run):
    fewlabel.export("run", "model.onnx")
    rows, session = tickets()[0], onnxruntime.InferenceSession("model.onnx")
    encoded = Tokenizer.from_file("model.tokenizer.json").encode_batch(texts := [row["text"] for row in rows])
    inputs = {"input_ids": [it.ids for it in encoded], "attention_mask": [it.attention_mask for it in encoded]}
    features = np.float32([[row["price"], row["shop"] == "north", row["shop"] == "south"] for row in rows])
    for given, ours in ((inputs | {"features": features}, "data.csv"), (inputs, texts)):
        np.testing.assert_allclose(session.run(None, given)[0], run.predict_proba(ours), atol=1e-3)


def test_columns_that_say_nothing_are_not_kept(text_encoder):
    rows = [row | {"label": row["label"].rpartition(" ")[2]} for row in tickets()[0]]
    write_csv("data.csv", rows)
    assert fewlabel.fit("data.csv", "run", encoder=text_encoder).table["label"] == sentences(160)[1]
    assert "north" not in Path("run/model/model.json").read_text()


def test_what_is_no_evidence_stays_out_unless_it_is_named():
    rows = tickets()[0]
    for place, row in enumerate(rows):
        row |= {"row": place, "note": "sure" * bool(row["label"]), "true_label": place % 4, "same": 1}
        row |= {"author": f"writer{place % 50}", "size": "big" if place == 7 else place % 67 * 1.37}
    write_csv("data.csv", rows)
    assert read("data.csv").layout.beside == ["price", "shop"]
    assert read("data.csv", Layout(inputs=["text", "author"])).layout.beside == ["author"]
    assert not read("data.csv", Layout(inputs=["text"])).beside
    with pytest.raises(fewlabel.InputError, match="'size' holds numbers"):
        read("data.csv", Layout(inputs=["text", "size"]))


def test_columns_that_later_data_may_lack_are_not_relied_on(run):
    rows, truth = tickets(40, 40)
    write_csv("full.csv", [row | {"code": sorted({*truth}).index(row["label"])} for row in rows])
    assert read("full.csv").layout.beside == ["price", "shop"]
    with_texts = read("full.csv", pool=["cat dog"])
    assert (with_texts.beside, with_texts.layout.beside, "lack 'price'" in with_texts.notes[-1]) == (None, (), True)

    write_csv("emptied.csv", [row | {"price": ""} for row in rows])
    emptied = run.classify("emptied.csv", told := Notes()).probabilities
    np.testing.assert_allclose(emptied, run.predict_proba([row["text"] for row in rows]), atol=1e-6)
    assert "'price'" in told.notes[0]


def test_a_label_finds_its_row_among_equal_texts_and_after_a_column_is_added(command, text_encoder):
    rows = [row | {"text": "cat dog leash"} if place < 20 else row for place, row in enumerate(tickets(40, 0)[0])]
    write_csv("data.csv", rows)
    command("suggest", "data.csv", "-n", 40, "--out", "next.csv", "--encoder", text_encoder)
    picks = {row["id"]: row for row in read_csv(Path("next.csv"))}
    write_csv("next.csv", [picks["3"] | {"label": "a"}, picks["30"] | {"label": "b"}])
    write_csv("data.csv", rows[::-1])
    assert read("data.csv", label_files="next.csv").labeled_rows() == [9, 36]
    write_csv("data.csv", [row | {"stars": place % 5} for place, row in enumerate(rows)])
    assert read("data.csv", label_files="next.csv").labels[30] == "b"


def test_a_photo_and_the_text_beside_it(encoder, text_encoder, monkeypatch):
    monkeypatch.setattr(Texts, "default_encoder", text_encoder)
    rng, (texts, topics), rows = np.random.default_rng(0), sentences(72), []
    truth = [f"{[*COLORS][row % 3]} {topic}" for row, topic in enumerate(topics)]
    for row, name in enumerate(truth):
        save_photo(Path(f"{row}.png"), name.split()[0], rng)
        rows.append({"file": f"{row}.png", "description": texts[row], "label": name if row < 24 else ""})
    write_csv("data.csv", rows)
    assert fewlabel.fit("data.csv", "run", encoder=encoder).table["label"] == truth
    assert fewlabel.load("run").predict("data.csv") == truth
    assert fewlabel.load("run").predict(["0.png"])[0].startswith("blue")
    with pytest.raises(fewlabel.InputError, match="cannot be exported"):
        fewlabel.export("run", "model.onnx")
