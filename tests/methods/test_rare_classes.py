"""Pools in which a class is far rarer than its share of the labels."""

import numpy as np
import pytest
import torch
from conftest import blobs
from test_auto import surveyed

import fewlabel
from fewlabel.methods.auto import findings, rare


def overlapping(common, scarce, seed, labels=4):
    """Two Gaussian classes among ten features, whose centers are 3.2 deviations apart."""
    truth = np.repeat([0, 1, 0, 1], [labels, labels, common, scarce])
    x = np.random.default_rng(seed).normal(size=(len(truth), 10)) + truth[:, None]
    return x, np.where(np.arange(len(truth)) < 2 * labels, truth, -1), truth


def scarce_class(guesses, confidence, truth):
    """Its precision, mean confidence and recall."""
    called = np.array(guesses, dtype=int) == 1
    return truth[called].mean(), np.array(confidence)[called].mean(), called[truth == 1].mean()


def over_draws(draws=8):
    scores = []
    for seed in range(draws):
        x, given, truth = overlapping(600, 15, seed)
        confidence, guesses = surveyed(x, given).pool_probs.max(1)
        scores.append(scarce_class(guesses.numpy(), confidence.numpy(), truth[8:]))
    return np.mean(scores, 0)


def test_the_review_makes_a_rare_class_more_precise_and_less_sure(monkeypatch):
    precision, confidence, recall = over_draws()
    monkeypatch.setattr(rare, "SMALL", (-1, -2))
    before, sure_before, _ = over_draws()
    assert precision > before + 0.15
    assert abs(confidence - precision) < (sure_before - before) / 2
    assert recall > 0.5


@pytest.mark.parametrize("sample", [8000, 400])
def test_a_model_learns_that_a_class_is_rare_and_the_run_says_so(sample, monkeypatch):
    monkeypatch.setattr(findings, "MAX_POOL", sample)
    run = fewlabel.fit(overlapping(600, 15, seed=0)[:2], "run")
    assert any(warning.startswith("Probably rare") for warning in run.metrics["warnings"])
    x, _, truth = overlapping(4000, 100, seed=100, labels=0)
    probs = fewlabel.load("run").predict_proba(x)
    precision, confidence, recall = scarce_class(probs.argmax(1), probs.max(1), truth)
    assert precision > 0.45
    assert abs(confidence - precision) < 0.2
    assert recall > 0.3


def test_a_given_share_is_kept_and_needs_no_warning():
    x, given, _ = overlapping(600, 15, seed=0)
    run = fewlabel.fit((x, given), class_mix="0=40,1=1")
    assert 3 <= run.table["label"][8:].count("1") <= 20
    assert not any("rare" in warning or "collapsed" in warning for warning in run.metrics["warnings"])


@pytest.mark.parametrize(
    "data",
    [overlapping(300, 300, 0), overlapping(600, 15, 0, labels=1), blobs([500, 500, 20])],
    ids=["even", "one label", "rare and distinct"],
)
def test_other_guesses_stand(data):
    assert not surveyed(*data[:2]).review.strength.any()


@pytest.mark.parametrize("sizes", [(5, 4), (60, 4, 4), (400, 12, 12, 12)])
def test_reviewed_probabilities_add_up(sizes):
    probs = surveyed(*blobs(sizes, noise=3)[:2]).probs
    assert probs.min() >= 0
    torch.testing.assert_close(probs.sum(1), torch.ones(len(probs)))
