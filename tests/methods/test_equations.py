"""Cases that no reference implementation covers, worked from the equations."""

from collections import Counter
from math import exp, log

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from torch import nn

from fewlabel.methods import Batch, CGMatch, FixMatch, SoftMatch, Task
from fewlabel.methods.alignment import Alignment, AlignOptions
from fewlabel.methods.losses import generalized_cross_entropy
from fewlabel.methods.state import CountGap
from fewlabel.methods.thresholds import AdaptiveThreshold
from fewlabel.methods.weighting import SoftWeights


def losses(method, weak, strong, progress=0.5):
    views = {"weak": torch.tensor(weak).log(), "strong": torch.tensor(strong).log()}
    batch = Batch(views["weak"][:1], torch.tensor([0]), views, torch.arange(len(weak)), torch.tensor(progress))
    return {name: loss.item() for name, loss in method(nn.Identity(), batch).losses.items()}


def cgmatch(**options):
    return CGMatch(Task(2, 4, steps=10), **{"warmup_steps": 0, "align": "none", "momentum": 0, **options})


def gce(p):
    return (1 - p**0.7) / 0.7


@given(
    st.lists(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 2)), min_size=1, max_size=8), max_size=15),
    st.none() | st.integers(1, 5),
)
def test_count_gap_equals_counting_by_hand_with_repeated_items(batches, window):
    tracker, votes = CountGap(5, 3, window), [[] for _ in range(5)]

    def gap(item):
        first, second, *_ = [*sorted(Counter(votes[item][-(window or 99) :]).values(), reverse=True), 0, 0]
        return first - second

    for batch in batches:
        for item, label in dict(batch).items():  # The last copy of an item casts its one vote.
            votes[item].append(label)
        ids, labels = torch.tensor(batch).T
        assert tracker(ids, F.one_hot(labels, 3).float()).tolist() == [gap(item) for item, _ in batch]
        assert tracker.pool_mean() == approx(sum(map(gap, range(5))) / 5)


@pytest.mark.parametrize("classes", [255, 256, 300])
def test_empty_slots_vote_for_no_class(classes):
    probs = F.one_hot(torch.tensor([0, classes - 1]), classes).float()
    assert CountGap(2, classes, window=9)(torch.arange(2), probs).tolist() == [1, 1]


@pytest.mark.parametrize(("counts", "gap"), [("window", 2), ("cumulative", 1)])
def test_cumulative_counts_never_forget(counts, gap):
    method = cgmatch(counts=counts, window=2)
    for label in (0, 0, 0, 1, 1):
        method.count_gap(torch.tensor([0]), torch.eye(2)[[label]])
    assert method.count_gap.gaps[0] == gap


@pytest.mark.parametrize(("normalize", "easy_divisor", "ambiguous_divisor"), [("batch", 4, 4), ("subset", 2, 1)])
def test_three_sets_and_both_normalizations(normalize, easy_divisor, ambiguous_divisor):
    method = cgmatch(normalize=normalize)
    method.count_gap(torch.arange(4), torch.eye(2)[[0, 1, 0, 1]])
    # The mean confidence is 0.75, and the gaps are 2, 2, 2 and 0, with mean 1.5.
    weak = [[0.9, 0.1], [0.1, 0.9], [0.6, 0.4], [0.6, 0.4]]
    result = losses(method, weak, [[0.5, 0.5], [0.2, 0.8], [0.3, 0.7], [0.1, 0.9]])
    assert result["easy"] == approx(-(log(0.5) + log(0.8)) / easy_divisor)
    assert result["ambiguous"] == approx(0.5**2 * (gce(0.6) + gce(0.3)) / ambiguous_divisor)


@pytest.mark.parametrize("normalize", ["batch", "subset"])
@pytest.mark.parametrize(("clamp", "empty", "full"), [((1, 1), "easy", "ambiguous"), ((0, 0), "ambiguous", "easy")])
def test_an_empty_set_adds_nothing(normalize, clamp, empty, full):
    probs = [[0.7, 0.3]] * 4
    result = losses(cgmatch(normalize=normalize, threshold_clamp=clamp), probs, probs)
    assert result[empty] == 0
    assert result[full] == approx({"easy": -log(0.7), "ambiguous": 0.25 * 2 * gce(0.7)}[full])


def test_fixmatch_accepts_the_threshold_itself_and_may_accept_nothing():
    assert losses(FixMatch(Task(2, 1, 10)), [[0.5, 0.5]], [[0.25, 0.75]])["unlabeled"] == 0
    assert losses(FixMatch(Task(2, 1, 10), threshold=0.5), [[0.5, 0.5]], [[0.25, 0.75]])["unlabeled"] == approx(log(4))


def test_self_adaptive_thresholds_favor_the_rarer_class():
    # The global threshold is 0.75. The class means are 0.7 and 0.3, so class 1 needs 0.75 * 3 / 7.
    probs = torch.tensor([[0.9, 0.1], [0.8, 0.2], [0.7, 0.3], [0.4, 0.6]])
    assert AdaptiveThreshold(2, 0)(probs, None).tolist() == [True, True, False, False]
    assert cgmatch(thresholds="self-adaptive").trust(probs, None).tolist() == [True, True, False, True]


def test_gce_is_floored():
    logits = torch.tensor([[-200.0, 0.0]], requires_grad=True)
    loss = generalized_cross_entropy(logits, torch.tensor([0]), 0.7)
    assert loss.item() == approx(gce(1e-7))
    assert torch.autograd.grad(loss, logits)[0].isfinite().all()


def test_the_published_warm_up_surveys_after_each_of_its_last_steps():
    method = CGMatch(Task(10, 100, 2**20), warmup_passes=1000)
    assert sorted(method.milestones) == list(range(1049, 2049))
    assert (method.warmup_steps, method.options.window, method.momentum) == (2048, 1000, 0.999)


@given(st.integers(1, 20_000), st.integers(1, 200_000))
def test_the_default_warm_up_has_a_bounded_cost(steps, pool_size):
    method = CGMatch(Task(2, pool_size, steps, unlabeled_batch=64))
    assert len(method.milestones) * pool_size <= steps * 64 / 10
    assert all(0 < step <= method.warmup_steps < steps for step in method.milestones)


def test_softmatch_keeps_its_variance_on_a_batch_of_one():
    method = SoftMatch(Task(2, 1, 10), momentum=0.5, align="none")
    assert losses(method, [[0.9, 0.1]], [[0.5, 0.5]])["unlabeled"] == approx(log(2))
    assert (method.trust.mean.value.item(), method.trust.variance.value.item()) == approx((0.7, 1))


def test_per_class_gaussians():
    weigh = SoftWeights(3, momentum=0, n_sigma=2, per_class=True)
    probs = torch.tensor([[0.9, 0.1, 0], [0.7, 0.3, 0], [0.4, 0.6, 0]])
    # Class 0 has mean 0.8 and variance 0.02. Class 1 has one item, and class 2 keeps its start.
    assert weigh(probs, None).tolist() == approx([1, exp(-4 * 0.1**2 / (2 * 0.02)), 1], abs=1e-5)
    assert weigh.mean.value.tolist() == approx([0.8, 0.6, 1 / 3])
    assert weigh.variance.value.tolist() == approx([0.02, 1, 1], abs=1e-6)


@pytest.mark.parametrize(
    ("target", "mix", "expected"),
    [("uniform", None, 0.5), ("prior", None, 0.25), ("none", None, 0.8), ("pool", None, 2 / 3), ("pool", [9, 1], 0.9)],
)
def test_an_average_item_is_aligned_to_the_target(target, mix, expected):
    align = Alignment(Task(2, 1, 10, labels=[0, 1, 1, 1]), AlignOptions(align=target, momentum=0.9))
    if mix:
        align.set_class_mix(torch.tensor(mix))
    assert align(torch.tensor([[0.8, 0.2]]))[0, 0].item() == approx(expected, abs=1e-5)


@pytest.mark.parametrize(("target", "share"), [("pool", 0.7), ("uniform", 0.7), ("none", 0.9)])
def test_steering_brings_confident_labels_to_the_target_mix(target, share):
    align = Alignment(Task(2, 100, 10), AlignOptions(align=target, momentum=0.9, steering=0.05))
    align.set_class_mix(torch.tensor([7, 3]))
    probs = torch.stack([torch.linspace(-2, 18, 100), torch.zeros(100)], dim=1).softmax(-1)
    for _ in range(500):
        steered = align.steer(probs)
    assert (steered.argmax(-1) == 0).float().mean() == approx(share, abs=0.015)


@pytest.mark.parametrize(
    ("shape", "weights"),
    [
        ("linear", [0.9, 0.6]),
        ("quadratic", [0.81, 0.36]),
        ("laplacian", [exp(-1), exp(-2)]),
        ("gaussian", [exp(-1 / 2), exp(-4 / 2)]),
        ("truncated-gaussian", [1, exp(-4 / 2)]),
    ],
)
def test_weighting_functions_with_fixed_parameters(shape, weights):
    method = SoftMatch(Task(2, 2, 10), weighting=shape, fixed_mean=0.8, fixed_std=0.2, momentum=0)
    for _ in range(2):
        assert method.trust(torch.tensor([[0.9, 0.1], [0.4, 0.6]]), None).tolist() == approx(weights, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "easy", "ambiguous"),
    [
        ({"thresholds": "fixmatch"}, [1, 0, 0], [0, 1, 0]),
        ({"thresholds": "fixmatch", "gap_filter": False}, [1, 0, 0], [0, 1, 1]),
        ({"thresholds": "flexmatch"}, [1, 1, 1], [0, 0, 0]),
        # The mean confidence is 0.8 and its variance 0.0292.
        ({"thresholds": "softmatch"}, [1, exp(-2 * 0.02**2 / 0.0292), exp(-2 * 0.16**2 / 0.0292)], [0, 0.02703, 0]),
    ],
)
def test_count_gap_selects_over_any_rule(options, easy, ambiguous):
    method = cgmatch(**options)
    method.count_gap(torch.arange(3), torch.eye(2)[[0, 0, 1]])
    probs = torch.tensor([[0.98, 0.02], [0.78, 0.22], [0.64, 0.36]])
    terms = method.select(probs, Batch(probs, None, ids=torch.arange(3)), None)
    assert [term.weight.tolist() for term in terms] == [approx(easy, abs=1e-4), approx(ambiguous, abs=1e-4)]
