"""What holds for every method."""

import copy

import numpy as np
import pytest
import torch
from conftest import accuracy, blobs
from torch import nn

import fewlabel
from fewlabel.methods import METHODS, UDA, Batch, CGMatch, FixMatch, FreeMatch, Network, SoftMatch, Supervised, Task
from fewlabel.methods.passes import quiet

every_method = pytest.mark.parametrize("kind", METHODS.values(), ids=METHODS)
POOL, LABELED = 200, 8


def task(classes=3):
    labels = [row % classes for row in range(LABELED)]
    return Task(classes, POOL, 100, labels=labels, features=4, feature_map=4, images=True)


def network(classes=3):
    return Network(nn.Sequential(nn.Flatten(), nn.Linear(4, 4)), nn.Linear(4, classes))


def batch(seed, classes=3, size=16, device="cpu"):
    generator = torch.Generator().manual_seed(seed)
    names = ("weak", "weak2", "medium", "strong", "strong2", "labeled_strong", "further")
    x, *views = 30 * torch.randn(1 + len(names), size, 1, 2, 2, generator=generator).to(device)
    ids, rows = (torch.randint(top, (size,), generator=generator).to(device) for top in (20, LABELED))
    progress, teacher = torch.tensor(0.5, device=device), network(classes).to(device).eval()
    return Batch(x, rows % classes, dict(zip(names, views, strict=True)), ids, progress, rows, teacher)


class Session:
    """The least that a loop of one's own must offer at a milestone."""

    def __init__(self, net, classes):
        self.network = self.average = net
        self.data = batch(99, classes, POOL)

    def over_pool(self, layers, view):
        yield torch.arange(POOL), layers(self.data.x).detach()

    def over_labeled(self, layers):
        return layers(self.data.x).detach(), self.data.y

    def restart(self):
        pass


def started(kind, net, classes=3):
    method = kind(task(classes))
    for step in sorted(method.milestones)[:1]:
        method.pause(step, Session(net, classes))
    return method


def gradient(method, net, data):
    return torch.autograd.grad(method(net, data).loss, next(net.parameters()))[0]


@every_method
def test_the_pool_changes_the_gradient(kind):
    net = network()
    method, first = started(kind, net), batch(0)
    other_pool = Batch(
        **vars(first) | {"views": first.views | {k: v for k, v in batch(1).views.items() if k[0] != "l"}}
    )
    gradients = []
    for data in (first, first, other_pool):
        torch.manual_seed(0)
        gradients.append(gradient(copy.deepcopy(method), net, data))
    assert torch.equal(gradients[0], gradients[1])
    assert torch.allclose(gradients[0], gradients[2]) == (kind is Supervised)


@every_method
@pytest.mark.parametrize("classes", [2, 3, 100])
@pytest.mark.parametrize("size", [1, 16])
def test_any_number_of_classes_and_a_tiny_batch_stay_finite(kind, classes, size):
    net = network(classes)
    method = started(kind, net, classes)
    assert all(gradient(method, net, batch(seed, classes, size)).isfinite().all() for seed in range(10))


@every_method
def test_saved_state_restores_exactly_and_buffers_stay_in_place(kind):
    net = network()
    first, second = started(kind, net), kind(task())
    addresses = [buffer.data_ptr() for buffer in first.buffers()]
    for seed in range(5):
        first(net, batch(seed))
    second.load_state_dict(first.state_dict())
    losses = []
    for method in (first, second):
        torch.manual_seed(0)
        losses.append([method(net, batch(seed)).loss.item() for seed in range(5, 8)])
    assert losses[0] == losses[1]
    assert addresses == [buffer.data_ptr() for buffer in first.buffers()]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in METHODS.values()),
        (CGMatch, {"steering": 0.1, "counts": "cumulative", "normalize": "subset", "thresholds": "self-adaptive"}),
        (SoftMatch, {"per_class": True, "align": "labeled"}),
        (FreeMatch, {"quantile": 0.8, "clip": 0.95}),
        (UDA, {"annealing": "exp"}),
    ],
)
def test_a_step_reads_nothing_back_from_the_device(kind, options):
    """The meta device holds no values, so any read or value-dependent shape raises."""
    method, net = kind(task(), **options).to("meta"), network().to("meta")
    assert gradient(method, net, batch(0, device="meta")).shape == (4, 4)


# VAT takes a gradient in the middle of its step, and MarginMatch builds a module there.
@pytest.mark.parametrize("kind", [kind for name, kind in METHODS.items() if name not in ("vat", "marginmatch")])
def test_a_step_compiles_as_one_graph(kind):
    net, data = network(), batch(0)
    method = started(kind, net)
    torch.compiler.reset()
    whole = torch.compile(copy.deepcopy(method), fullgraph=True, backend="eager")
    torch.manual_seed(0)
    compiled = whole(net, data).loss
    torch.manual_seed(0)
    torch.testing.assert_close(compiled, method(net, data).loss)


@pytest.mark.parametrize("name", METHODS)
def test_it_learns_on_features_and_repeats_itself_without_touching_the_global_seed(name):
    x, given, truth = blobs((80, 80, 80))
    before = torch.get_rng_state()
    runs = [fewlabel.fit((x, given), method=name, steps=30, unlabeled_batch=32) for _ in range(2)]
    assert torch.equal(torch.get_rng_state(), before)
    assert runs[0].table == runs[1].table
    assert (np.array(runs[0].table["label"], dtype=int) == truth).mean() > 0.95


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_it_trains_from_scratch(name, precision):
    truth = np.arange(120) % 3
    x = 0.8 * np.eye(3)[truth][:, None, None] + 0.2 * np.random.default_rng(0).random((120, 8, 8, 3))
    steps = 100 if name == "ups" else 12  # It starts again several times.
    sizes = {"steps": steps if precision == "float32" else 2, "labeled_batch": 6, "unlabeled_batch": 5}
    sizes |= {"precision": precision, "batchnorm_momentum": 0.5}
    run = fewlabel.fit((x, np.where(np.arange(120) < 6, truth, -1)), "run", method=name, train="scratch", **sizes)
    np.testing.assert_allclose(fewlabel.load("run").predict_proba(x), run.predict_proba(x), atol=0.05)
    losses = [point["loss/labeled"] for point in run.history]
    assert all(loss > 0 for loss in losses)
    assert precision == "bfloat16" or accuracy(run.table["label"], truth) > 0.9


@pytest.mark.parametrize("kind", [FixMatch, CGMatch, FreeMatch, METHODS["sequencematch"]])
def test_leaving_out_rows_saves_work_and_keeps_the_gradient(kind):
    net, trained_rows = network(), []
    joint, split = (kind(task(), joint_pass=flag) for flag in (True, False))
    watched = copy.deepcopy(net)
    watched.register_forward_hook(lambda _, __, out: trained_rows.append(len(out) * out.requires_grad))
    for seed in range(10):
        torch.testing.assert_close(gradient(split, watched, batch(seed)), gradient(joint, net, batch(seed)))
    assert 10 * 16 < sum(trained_rows) <= 10 * 16 * (len(split.views) + 0.4 * split.trains_weak_view)


def test_the_pass_without_gradient_leaves_autocast_and_frozen_layers_alone():
    net = nn.Sequential(nn.Flatten(), nn.Linear(4, 3), nn.BatchNorm1d(3).eval(), nn.BatchNorm1d(3))
    with torch.autocast("cpu"):
        loss = FixMatch(task())(net, batch(0)).loss
    loss.backward()
    assert net[1].weight.grad.abs().sum() > 0
    assert [layer.num_batches_tracked.item() for layer in net[2:]] == [0, 1]


@pytest.mark.parametrize("name", ["pseudolabel", "pimodel", "meanteacher", "vat", "mixmatch", "remixmatch"])
def test_only_the_labeled_pass_updates_batchnorm(name):
    net = Network(nn.Sequential(nn.Flatten(), nn.BatchNorm1d(4)), nn.Linear(4, 3))
    METHODS[name](task())(net, batch(0))
    assert net.body[1].num_batches_tracked == 1


def test_a_quiet_teacher_uses_the_batchs_statistics():
    teacher, x = nn.BatchNorm1d(1).eval(), torch.tensor([[9.0], [11.0]])
    with quiet(teacher, teacher=True):
        assert teacher(x).flatten().tolist() == pytest.approx([-1, 1], abs=1e-4)
    assert teacher(x).flatten().tolist() == pytest.approx([9, 11], abs=1e-3)
