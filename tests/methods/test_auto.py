"""The survey, and what the default method makes of it."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from conftest import accuracy, blobs
from hypothesis import given as for_all
from hypothesis import strategies as st
from pytest import approx
from sklearn.datasets import load_digits, make_circles
from sklearn.metrics import roc_auc_score

import fewlabel
from fewlabel.common.config import Training
from fewlabel.common.scores import calibration_error
from fewlabel.methods import Auto, Term
from fewlabel.methods.auto import findings
from fewlabel.methods.auto.class_mix import balanced
from fewlabel.methods.auto.ridge import PoolFit
from fewlabel.methods.auto.survey import survey


def surveyed(x, given, **options):
    order = np.argsort(given < 0, kind="stable")
    points = F.normalize(torch.tensor(x[order] - x[given >= 0].mean(0)).float(), dim=1)
    return survey(points, torch.tensor(given[given >= 0]), **options)


def few(truth, count):
    return np.where(np.eye(truth.max() + 1)[truth].cumsum(0)[np.arange(len(truth)), truth] <= count, truth, -1)


@pytest.mark.parametrize("sizes", [(300, 300, 300, 300), (1000, 300, 100, 50)])
def test_the_class_mix_comes_from_the_pool_and_not_from_the_labels(sizes):
    x, given, truth = blobs(sizes, noise=1.5)
    assert surveyed(x, given).mix.numpy() == approx(np.bincount(truth[given < 0]) / (given < 0).sum(), abs=0.08)


@for_all(st.integers(0, 1000), st.integers(2, 6))
def test_balancing_reaches_any_mix(seed, classes):
    generator = torch.Generator().manual_seed(seed)
    logits, mix = torch.randn(50, classes, generator=generator), torch.randn(classes, generator=generator).softmax(0)
    torch.testing.assert_close(balanced(logits, mix, 30).softmax(1).mean(0), mix, atol=1e-3, rtol=0)


def test_no_guess_confirms_itself():
    points, probs = F.normalize(torch.randn(30, 20), dim=1), torch.eye(2)[torch.arange(30) % 2]
    others, penalty = points[1:], PoolFit.PENALTY * 30 * torch.eye(20)
    without_first = points[0] @ torch.linalg.solve(others.T @ others + penalty, others.T @ (probs[1:] - 0.5) / 0.5**0.5)
    torch.testing.assert_close(PoolFit(points)(probs)[0], without_first, atol=1e-3, rtol=1e-3)


@for_all(st.dictionaries(st.text("abc ,é", min_size=1).map(str.strip).filter(bool), st.integers(1, 999), min_size=1))
def test_a_typed_class_mix_is_read_back(mix):
    assert Training.pick({"class_mix": ",".join(f"{name}={share}" for name, share in mix.items())}).class_mix == mix


def test_a_given_class_mix_is_followed_and_checked():
    x, given, _ = blobs([200, 200], noise=6)
    labels = fewlabel.fit((x, given), class_mix="0=4,1=1", without="fallback", steps=200).table["label"]
    assert labels.count("0") / 400 == approx(0.8, abs=0.07)
    for mix, cause in (("0=1", "no share for '1'"), ("0=1,1=1,7=1", "Unknown class")):
        with pytest.raises(fewlabel.InputError, match=cause):
            fewlabel.fit((x, given), class_mix=mix)


def test_on_digits_it_gains_and_knows_how_well_it_did():
    x, truth = load_digits(return_X_y=True)
    run = fewlabel.fit((x, given := few(truth, 4)), test=(x, truth))
    scores, estimate = run.metrics, run.metrics["estimate"]
    assert scores["test"]["accuracy"] > scores["labels_only"]["accuracy"] + 0.08
    assert estimate["low"] < scores["test"]["accuracy"] < estimate["high"] < estimate["low"] + 0.25
    right = (np.array(run.table["label"], dtype=int) == truth)[given < 0]
    assert calibration_error(np.array(run.table["confidence"])[given < 0], right) < 0.07


def test_the_baseline_is_the_supervised_method_at_its_own_defaults():
    x, given, truth = blobs([60] * 3, noise=4)
    beside = fewlabel.fit((x, given), test=(x, truth), steps=100).metrics["labels_only"]
    assert beside == fewlabel.fit((x, given), test=(x, truth), steps=100, method="supervised").metrics["test"]


def test_curved_borders_among_few_features():
    x, truth = make_circles(400, noise=0.06, factor=0.4, random_state=0)
    assert accuracy(fewlabel.fit((x, few(truth, 8))).table["label"], truth) > 0.97


def test_labels_that_cut_across_the_clusters_are_followed():
    x, _, _ = blobs([100] * 10, width=16, noise=0.5)
    truth = ((across := np.random.default_rng(1).normal(size=1000)) > 0).astype(int)
    order = np.random.default_rng(0).permutation(1000)
    x, truth = np.c_[x, across][order], truth[order]
    auto, alone = (fewlabel.fit((x, few(truth, 80)), method=method) for method in ("auto", "supervised"))
    assert accuracy(auto.table["label"], truth) > max(accuracy(alone.table["label"], truth) - 0.02, 0.85)


def test_labels_that_the_pool_cannot_explain_are_named_in_the_summary():
    x, _, _ = blobs([100] * 4)
    assert "hardly used" in fewlabel.fit((x, few(np.arange(400) % 2, 100)), steps=20).metrics["warnings"][0]


def test_a_wrong_label_is_flagged_and_outvoted():
    x, given, truth = blobs([80] * 4, labels=5)
    given[0] = 2
    run = fewlabel.fit((x, given), steps=200)
    assert [row for row, doubt in enumerate(run.table["label_doubt"]) if (doubt or 0) > 0.5] == [0]
    assert accuracy(run.table["label"], truth) > 0.99
    assert run.metrics["warnings"] == ["1 of your labels may be wrong: see the column label_doubt."]


def test_foreign_items_are_marked_in_the_pool_and_later():
    x, given, truth = blobs([150] * 6, width=64)
    run = fewlabel.fit((x[:750], np.where(truth < 3, given, -1)[:750]), "run", steps=200)
    assert accuracy(run.table["label"][:450], truth[:450]) > 0.99
    assert np.mean((np.array(run.table["none_of_these"]) > 0.5) == (truth[:750] >= 3)) > 0.98
    assert "unlabeled items look like none" in run.metrics["warnings"][0]
    assert roc_auc_score(truth >= 3, fewlabel.load("run").classify(x).none_of_these) > 0.98


class Collapsing(Auto):
    def select(self, probs, batch, labeled_probs):
        return [Term("unlabeled", torch.zeros_like(batch.ids), torch.full((len(probs),), 1000.0))]


def test_a_collapsed_model_gives_way_to_the_labels_alone():
    x, given, truth = blobs([60] * 3)
    run = fewlabel.fit((x, given), "run", method=Collapsing, steps=200, learning_rate=0.1, model=linear)
    assert "Training collapsed" in run.metrics["warnings"][0]
    assert accuracy(fewlabel.load("run", model=linear).predict(x), truth) > 0.9


def linear(width, classes):
    return torch.nn.Linear(width, classes)


def test_a_class_that_the_pool_lacks_is_named_and_is_no_collapse():
    x, given, truth = blobs([100, 100, 4], noise=0.5)
    run = fewlabel.fit((x, given), steps=200)
    assert run.metrics["warnings"] == ["Never or almost never predicted: '2'. Label more, unless there are no others."]
    assert accuracy(run.table["label"], truth) == 1


def test_a_pool_beyond_the_survey_and_beyond_training_is_labeled_and_sorted(monkeypatch):
    monkeypatch.setattr(findings, "MAX_POOL", 200)
    x, given, truth = blobs([400] * 3, noise=1.2)
    run = fewlabel.fit((x, given), max_pool=600, steps=200)
    assert len(run.arrays["sample"]) == 212
    assert accuracy(run.table["label"], truth) > 0.97
    assert run.table["count_gap"].count(1) >= 588


@pytest.mark.parametrize("train", ["scratch", "finetune"])
def test_a_trained_network_gets_a_rough_estimate(photos, encoder, train):
    options = {"encoder": encoder} if train == "finetune" else {"image_size": 16, "unlabeled_batch": 8}
    run = fewlabel.fit(photos, train=train, steps=40, **options)
    rows = zip(run.table["id"], run.table["label"], run.table["given_label"], strict=True)
    right, estimate = np.mean([label in name for name, label, given in rows if not given]), run.metrics["estimate"]
    assert (estimate["basis"], right) == ("rough", 1)
    assert 1 / 3 < estimate["low"] < estimate["accuracy"] and estimate["high"] > 0.85


def test_identical_items_are_no_obstacle():
    run = fewlabel.fit((np.ones((30, 3)), [0, 1] + [-1] * 28), "run", steps=5)
    assert run.table["confidence"] == approx([0.5] * 30, abs=0.02)
