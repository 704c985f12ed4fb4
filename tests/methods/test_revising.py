"""Trees on a table's columns, and the labels' own class mix."""

import numpy as np
import pytest
import torch
from conftest import accuracy, blobs
from sklearn.ensemble import RandomForestClassifier
from test_auto import surveyed

import fewlabel
from fewlabel.methods.auto.revising import randomness
from fewlabel.models.forest import Forest


def test_our_forest_votes_as_scikit_learns_does():
    x, _, truth = blobs([40] * 3, width=5, noise=2)
    theirs = RandomForestClassifier(9, random_state=0).fit(x[::2], truth[::2])
    ours = Forest().take([tree.tree_ for tree in theirs.estimators_], torch.zeros(5))
    x[1::2, 2] = 0
    gaps = torch.tensor(np.where(x == 0, np.nan, x)).float()
    np.testing.assert_allclose(ours(gaps[1::2]), theirs.predict_proba(x[1::2]), atol=1e-6)


def test_a_rule_on_two_of_many_columns_is_found():
    x = np.random.default_rng(0).lognormal(0, 2, (900, 12))
    truth = ((x[:, 0] > 0.3) & (x[:, 1] < 4)).astype(int)
    data = x, np.where(np.arange(900) < 100, truth, -1)
    run, plain = fewlabel.fit(data, "run"), fewlabel.fit(data, without="trees")
    assert accuracy(run.table["label"], truth) > max(0.95, accuracy(plain.table["label"], truth) + 0.1)
    assert fewlabel.load("run").predict(x) == run.table["label"]


def test_a_fully_labeled_table_gets_trees_too():
    x = np.random.default_rng(0).lognormal(0, 2, (600, 12))
    truth = (x[:, 0] > 0.3).astype(int)
    assert accuracy(fewlabel.fit((x[:200], truth[:200])).predict(x[200:]), truth[200:]) > 0.97


def test_random_labels_on_a_weak_signal_do_as_well_as_the_commonest_class():
    rng = np.random.default_rng(0)
    truth = (rng.random(1500) < 0.15).astype(int)
    x = rng.normal(size=(1500, 200)) + 0.05 * truth[:, None]
    run = fewlabel.fit((x, np.where(np.arange(1500) < 80, truth, -1)))
    assert accuracy(run.table["label"], truth) > 0.82
    assert run.metrics["estimate"]["low"] < 0.85 < run.metrics["estimate"]["high"]


@pytest.mark.parametrize(
    ("sizes", "counts", "is_random"),
    [([400, 100, 25], [5, 5, 5], False), ([400, 100, 25], [31, 8, 3], True), ([175] * 3, [31, 8, 3], False)],
)
def test_labels_count_as_a_sample_only_if_they_look_like_one(sizes, counts, is_random):
    x, _, truth = blobs(sizes)
    given = np.where(np.concatenate([np.arange(size) < it for size, it in zip(sizes, counts, strict=True)]), truth, -1)
    assert randomness(surveyed(x, given), torch.tensor(counts)) == pytest.approx(float(is_random), abs=0.15)
