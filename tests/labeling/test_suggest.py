"""What to label next, and what spot checks say."""

import csv
from pathlib import Path

import numpy as np
import pytest
from conftest import blobs, read_csv, sentences
from hypothesis import given as for_all
from hypothesis import strategies as st

import fewlabel
from fewlabel.runs.answers import checked_estimate
from fewlabel.runs.picks import SHARPNESS, cover


def fill(path, label_of):
    rows = [row | {"label": label_of(row)} for row in read_csv(path)]
    with path.open("w", newline="", encoding="utf-8") as file:
        (writer := csv.DictWriter(file, rows[0])).writeheader()
        writer.writerows(rows)


def test_from_no_labels_to_a_model(command, text_encoder):
    texts, topics = sentences(60)
    Path("texts.csv").write_text("\n".join(["text", *texts]))
    assert command("suggest", "texts.csv", "-n", 6, "--out", "first.csv", "--encoder", text_encoder)[0] == 0
    assert all(
        not row["label"] and row["reason"] and row["shown"] == texts[int(row["id"])]
        for row in read_csv(Path("first.csv"))
    )
    fill(Path("first.csv"), lambda row: topics[int(row["id"])])
    assert command("fit", "texts.csv", "--labels", "first.csv", "--out", "run", "--encoder", text_encoder)[0] == 0
    assert [row["label"] for row in read_csv(Path("run/predictions.csv"))] == topics

    assert "holds labels" in command("suggest", "run", "--out", "first.csv")[2]
    for _ in range(2):
        assert command("suggest", "run", "-n", 99, "--out", "next.csv")[0] == 0
    ids = [row["id"] for name in ("first.csv", "next.csv") for row in read_csv(Path(name))]
    assert sorted(map(int, ids)) == list(range(60))


def test_the_first_suggestions_find_every_class_even_rare_ones():
    x, _, truth = blobs([600, 200, 60, 30, 20])
    assert set(truth[list(map(int, fewlabel.suggest(x, 8)["id"]))]) == {0, 1, 2, 3, 4}


def test_a_class_not_yet_found_comes_first():
    x, given, truth = blobs([200, 200, 200, 40])
    table = fewlabel.suggest(fewlabel.fit((x, np.where(truth < 3, given, -1)), steps=100), 3)
    assert (truth[int(table["id"][0])], "new class" in table["reason"][0]) == (3, True)


@for_all(st.integers(0, 999))
def test_each_pick_is_the_best_at_its_turn(seed):
    rng = np.random.default_rng(seed)
    vectors, need, labeled = rng.normal(size=(20, 3)), rng.random(20), np.arange(20) < 2
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    likeness, chosen = np.maximum(vectors @ vectors.T, 0) ** SHARPNESS, [0, 1]
    for row, _ in cover(vectors, labeled, need, 5):
        met = [need[2:] @ likeness[[*chosen, other], 2:].max(0) for other in range(20)]
        assert row not in chosen
        assert met[row] == pytest.approx(max(met), abs=1e-5)
        chosen.append(row)


def test_checks_tighten_an_estimate_that_holds_and_overrule_one_that_does_not():
    record = fewlabel.fit(blobs([30, 30])[:2], steps=5).record
    record.metrics["estimate"] = {"accuracy": 0.85, "low": 0.7, "high": 0.95, "basis": "labels"}
    pool = [row for row, label in enumerate(record.table["given_label"]) if label is None][:30]

    def after(right, skipped=0):
        answers = [record.table["label"][row] for row in pool[:right]] + [""] * skipped + ["other"] * 30
        return checked_estimate(record, dict(zip(pool, answers, strict=False)))

    assert 0.7 < after(26)["low"] < 0.85 < after(26)["high"] < 0.95
    assert after(9)["low"] < 0.3 < after(9)["high"] < 0.55
    assert after(20, skipped=10)["low"] == after(20)["low"]
