"""What holds for every method."""

import copy

import pytest
import torch
from torch import nn

from fewlabel.methods import METHODS, Batch, CGMatch, FixMatch, SoftMatch, Supervised, Task

every_method = pytest.mark.parametrize("kind", METHODS.values(), ids=METHODS)


def batch(seed, classes=3, size=16, device="cpu"):
    generator = torch.Generator().manual_seed(seed)
    x, weak, strong = 10 * torch.randn(3, size, 5, generator=generator).to(device)
    y, ids = (torch.randint(top, (size,), generator=generator).to(device) for top in (classes, 20))
    return Batch(x, y, {"weak": weak, "strong": strong}, ids, torch.tensor(0.5, device=device))


def gradient(method, net, data):
    return torch.autograd.grad(method(net, data).loss, next(net.parameters()))[0]


@every_method
def test_the_pool_changes_the_gradient(kind):
    net, task = nn.Linear(5, 3), Task(3, 20, 100)
    same = torch.allclose(gradient(kind(task), net, batch(0)), gradient(Supervised(task), net, batch(0)))
    assert same == (kind is Supervised)


@every_method
@pytest.mark.parametrize("classes", [2, 3, 100])
@pytest.mark.parametrize("size", [1, 16])
def test_any_number_of_classes_and_a_tiny_batch_stay_finite(kind, classes, size):
    method, net = kind(Task(classes, 20, 10)), nn.Linear(5, classes)
    assert all(gradient(method, net, batch(seed, classes, size)).isfinite().all() for seed in range(10))


@every_method
def test_saved_state_restores_exactly_and_buffers_stay_in_place(kind):
    first, second, net = kind(Task(3, 20, 100)), kind(Task(3, 20, 100)), nn.Linear(5, 3)
    addresses = [buffer.data_ptr() for buffer in first.buffers()]
    for seed in range(5):
        first(net, batch(seed))
    second.load_state_dict(first.state_dict())
    for seed in range(5, 8):
        assert first(net, batch(seed)).loss == second(net, batch(seed)).loss
    assert addresses == [buffer.data_ptr() for buffer in first.buffers()]


@every_method
def test_a_step_reads_nothing_back_from_the_device(kind):
    """The meta device holds no values, so any read or value-dependent shape raises."""
    method, net = kind(Task(3, 20, 100)).to("meta"), nn.Linear(5, 3, device="meta")
    assert gradient(method, net, batch(0, device="meta")).shape == (3, 5)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (CGMatch, {"steering": 0.1, "counts": "cumulative", "normalize": "subset", "thresholds": "self-adaptive"}),
        (SoftMatch, {"per_class": True, "align": "labeled"}),
    ],
)
def test_the_variants_read_nothing_back_either(kind, options):
    method, net = kind(Task(3, 20, 100), **options).to("meta"), nn.Linear(5, 3, device="meta")
    assert gradient(method, net, batch(0, device="meta")).shape == (3, 5)


@pytest.mark.parametrize("kind", [FixMatch, CGMatch])
def test_leaving_out_rows_saves_work_and_keeps_the_gradient(kind):
    net, trained_rows = nn.Linear(5, 3), []
    joint, split = (kind(Task(3, 20, 100), joint_pass=flag) for flag in (True, False))
    watched = copy.deepcopy(net)
    watched.register_forward_hook(lambda _, __, out: trained_rows.append(len(out) * out.requires_grad))
    for seed in range(10):
        torch.testing.assert_close(gradient(split, watched, batch(seed)), gradient(joint, net, batch(seed)))
    assert 10 * 16 < sum(trained_rows) < 10 * 16 * 2.4


def test_the_pass_without_gradient_leaves_autocast_and_frozen_layers_alone():
    net = nn.Sequential(nn.Linear(5, 3), nn.BatchNorm1d(3).eval(), nn.BatchNorm1d(3))
    with torch.autocast("cpu"):
        loss = FixMatch(Task(3, 20, 100))(net, batch(0)).loss
    loss.backward()
    assert net[0].weight.grad.abs().sum() > 0
    assert [layer.num_batches_tracked.item() for layer in net[1:]] == [0, 1]
