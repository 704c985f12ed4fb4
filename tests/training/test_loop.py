from math import cos, pi

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from fewlabel.common.config import Training
from fewlabel.device import Hardware
from fewlabel.methods import Batch, Supervised, Task
from fewlabel.predicting.pipelines import NETWORKS
from fewlabel.runs.record import STATUSES
from fewlabel.training import loop
from fewlabel.training.batches import Shuffled
from fewlabel.training.learner import Learner
from fewlabel.training.monitor import PoolMonitor


@pytest.mark.parametrize(
    ("name", "classes", "published", "unused"),
    [("wrn-28-2", 10, 1_467_626, 192), ("wrn-28-8", 100, 23_401_028, 768), ("wrn-var-37-2", 10, 5_929_450, 448)],
)
def test_wide_resnets_have_the_published_parameters_less_those_never_used(name, classes, published, unused):
    network = NETWORKS[name](3, classes)
    assert sum(parameter.numel() for parameter in network.parameters()) == published - unused
    network(torch.randn(2, 3, 16, 16)).sum().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


@pytest.mark.parametrize("side", [8, 28, 33, 96])
def test_the_small_network_takes_any_size(side):
    assert NETWORKS["small-cnn"](1, 7)(torch.randn(2, 1, side, side)).shape == (2, 7)


@given(st.integers(1, 30), st.integers(1, 70))
def test_sampling_is_a_chain_of_permutations(size, count):
    blocks = Shuffled(size, count, np.random.default_rng(0), torch.device("cpu"))
    chain = torch.cat([next(blocks) for _ in range(size)]).view(count, size)
    assert (chain.sort(1).values == torch.arange(size)).all()


def test_the_published_optimizer_and_weight_average():
    settings = Training(schedule="cosine", weight_decay=5e-4, weight_momentum=0.999, average_batchnorm=False)
    method, hardware = Supervised(Task(2, 0, 100)), Hardware.choose("cpu", "float32")
    learner = Learner(NETWORKS["wrn-28-2"](3, 2), method, settings, hardware)
    live, average = learner.network, learner.average
    before = {name: value.detach().clone() for name, value in live.named_parameters()}
    learner.step(Batch(torch.randn(4, 3, 8, 8), torch.tensor([0, 1, 0, 1])), progress=0.5)

    for name, value in live.named_parameters():
        decay = 5e-4 * before[name] if value.ndim > 1 else 0
        # Nesterov's first step is 1.9 times the gradient.
        expected = before[name] - 0.03 * cos(7 * pi / 32) * 1.9 * (value.grad + decay)
        torch.testing.assert_close(value, expected, atol=1e-6, rtol=1e-6)
        torch.testing.assert_close(average.get_parameter(name), 0.999 * before[name] + 0.001 * value)
    assert torch.equal(average.body[1][0].running_var, live.body[1][0].running_var)


def test_with_a_deadline_the_clock_paces_all_but_the_warm_up(monkeypatch):
    ticks = iter(range(100))
    monkeypatch.setattr(loop.time, "monotonic", lambda: next(ticks))
    assert list(loop._pace(10, warmup_steps=1, deadline=4)) == approx([0, 0.1, 0.4, 0.6, 0.8])
    assert list(loop._pace(4, warmup_steps=1, deadline=None)) == [0, 0.25, 0.5, 0.75]


def test_unsure_items_are_ambiguous_if_steady_and_hard_if_not():
    monitor = PoolMonitor(Task(2, 3, 10))
    for votes in ([0, 0, 1], [0, 0, 0], [0, 0, 1]):
        monitor(torch.arange(3), torch.eye(2)[votes])
    statuses, gaps, mean, variability = monitor.finish(torch.tensor([0.99, 0.6, 0.6]), torch.tensor([0, 0, 0]))
    assert (mean[1], variability[1]) == approx((0.9, 0.2), abs=1e-4)
    assert ([STATUSES[index] for index in statuses], gaps.tolist()) == (["easy", "ambiguous", "hard"], [4, 4, 0])
