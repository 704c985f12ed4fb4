"""Choosing what to look at."""

import numpy as np
import pytest
import torch
from conftest import accuracy, blobs
from sklearn.metrics import roc_auc_score

import fewlabel
from fewlabel.methods.auto.weighing import choose_mixer
from fewlabel.models.readers import Rarity, Topics


def weights(labels, **aspects):
    numbers = torch.tensor(np.concatenate(list(aspects.values()), axis=1)).float()
    widths = {name: values.shape[1] for name, values in aspects.items()}
    return choose_mixer({"main": numbers}, {"main": widths}, torch.tensor(labels)).weights()


def two_groupings(seed):
    """Items that fall into three groups in one aspect, and into three others in a second."""
    first, second = np.arange(450) % 3, np.arange(450) // 3 % 3
    rng = np.random.default_rng(seed)
    return [(3 * np.eye(24)[groups] + rng.normal(size=(450, 24)) / 2, groups) for groups in (first, second)]


@pytest.mark.parametrize("seed", range(3))
def test_the_labels_choose_their_aspect(seed):
    (topic, topics), (form, forms) = two_groupings(seed)
    assert weights(topics[:27], meaning=topic, late_mean=form)["meaning"] > 0.9
    assert weights(forms[:27], meaning=topic, late_mean=form)["late_mean"] > 0.8


def test_labels_that_fit_both_leave_both_in():
    (topic, _), (form, _) = two_groupings(0)
    rows = np.flatnonzero(np.arange(450) % 3 == np.arange(450) // 3 % 3)
    found = weights(np.arange(6) % 3, meaning=topic[rows], words_=form[rows])
    assert min(found.values()) > 0.1 and len(found) == 2


def test_the_pool_votes_against_noise_where_single_labels_cannot():
    (topic, topics), noise = two_groupings(0)[0], np.random.default_rng(1).normal(size=(450, 24))
    alone, with_pool = (weights(topics[:3], meaning=topic[:count], words_=noise[:count]) for count in (3, 450))
    assert alone["words_"] > 0.1 > with_pool.get("words_", 0)


def test_one_odd_region_stands_out_in_old_and_new_images():
    rng = np.random.default_rng(0)
    cells, is_odd = rng.normal(size=(16, 24)) + rng.normal(size=(200, 16, 24)) / 4, np.arange(200) % 5 == 0
    cells[is_odd, rng.integers(16, size=40)] = rng.normal(size=(40, 24))
    cells = torch.tensor(cells).float().flatten(1)
    scores = Rarity().fit(cells[:100])(cells)[:, 0]
    assert roc_auc_score(is_odd, scores.numpy()) > 0.99
    assert float(scores[:100].median()) == pytest.approx(float(scores[100:].median()), rel=0.15)


def test_words_count_once_and_unknown_ones_not_at_all():
    rng = np.random.default_rng(0)
    topics = Topics().fit(torch.tensor(rng.integers(10, size=(80, 5)) + 10 * (np.arange(80) % 2)[:, None]).float())
    same, again, other, unknown = topics(
        torch.tensor([[1, 2, -1, -1], [2, 99, 1, 1], [11, 12, -1, -1], [99, -1, -1, -1.0]])
    )
    torch.testing.assert_close(same, again)
    assert abs(same @ other) < 0.2 and unknown.isnan().all()


def test_classes_that_only_the_words_show(text_encoder):
    """The encoder puts all words of a topic together, and the class is which of two rare ones a text has."""
    rng, truth = np.random.default_rng(0), np.arange(160) % 2
    others = [["cat", "dog", "puppy", "kitten"], ["soup", "bread", "cheese", "salad"]]
    texts = [" ".join([*rng.choice(others[rng.integers(2)], rng.integers(4, 9)), ("leash", "paw")[it]]) for it in truth]
    data = texts, np.where(np.arange(160) < 24, truth, -1)
    run, plain = (fewlabel.fit(data, f"run{it}", encoder=text_encoder, without=it) for it in (None, "aspects"))
    assert accuracy(run.table["label"], truth) > max(0.97, accuracy(plain.table["label"], truth) + 0.05)
    np.testing.assert_allclose(fewlabel.load("runNone").predict_proba(texts), run.predict_proba(texts), atol=1e-5)
    assert "aspects" not in plain.metrics


def test_with_many_classes_new_items_get_the_confidence_of_seen_ones():
    x, given, truth = blobs([14] * 40, width=128, noise=2.6)
    run = fewlabel.fit((x[seen := np.arange(560) % 14 < 8], given[seen]))
    new = run.predict_proba(x[~seen])
    assert new.max(1).mean() == pytest.approx(accuracy(new.argmax(1), truth[~seen]), abs=0.12)
