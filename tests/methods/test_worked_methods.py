"""The methods without reference vectors, each against its equations, worked item by item.

Inputs are log-probabilities and the network is the identity, unless a test says otherwise.
"""

from math import exp, log, sqrt
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from torch import nn

from fewlabel.methods import METHODS, Batch, CurriculumThreshold, Network, Queue, Task

LABELED = [[0.97, 0.02, 0.01], [0.2, 0.5, 0.3]]
WEAK = [[0.96, 0.03, 0.01], [0.3, 0.6, 0.1]]
STRONG = [[0.5, 0.3, 0.2], [0.5, 0.4, 0.1]]
OTHER = [[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]]
LABELED_LOSS = -(log(0.97) + log(0.5)) / 2


def build(name, steps=100, classes=3, pool=2, images=False, **options):
    task = Task(classes, pool, steps, 2, labels=[0, 1], features=classes, feature_map=classes, images=images)
    return METHODS[name](task, **options)


def batch(progress=0.2, teacher=None, labeled=LABELED, **views):
    views = {"weak": WEAK, "strong": STRONG} | views
    views = {name: torch.tensor(rows).log().requires_grad_() for name, rows in views.items()}
    rows = torch.arange(2)
    return Batch(torch.tensor(labeled).log(), rows, views, rows, torch.tensor(progress), rows, teacher)


def losses(method, net=None, **changes):
    return {name: loss.item() for name, loss in method(net or nn.Identity(), batch(**changes)).losses.items()}


def close(expected):
    return approx(expected, abs=2e-5, rel=1e-4)


def mean(values):
    return sum(values := list(values)) / len(values)


def norm(values):
    return [value / sum(values) for value in values]


def sharp(p, temperature=0.5):
    return norm([value ** (1 / temperature) for value in p])


def entropy(a, b):
    return -sum(x * log(y) for x, y in zip(a, b, strict=True))


def kl(a, b):
    return entropy(a, b) - entropy(a, a)


def mse(a, b):
    return mean((x - y) ** 2 for x, y in zip(a, b, strict=True))


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def unit(v):
    return [value / sqrt(dot(v, v)) for value in v]


def blend(a, b, share):
    return [(1 - share) * x + share * y for x, y in zip(a, b, strict=True)]


def softmax(values):
    return norm([exp(value) for value in values])


def logs(rows):
    return [[log(value) for value in row] for row in rows]


def test_pseudolabel():
    assert losses(build("pseudolabel")) == close({"labeled": LABELED_LOSS, "unlabeled": 0.5 * -log(0.96) / 2})
    assert losses(build("pseudolabel"), progress=0.9)["unlabeled"] == close(-log(0.96) / 2)


def test_pimodel_learns_through_the_second_view_alone():
    data = batch(weak2=OTHER)
    loss = build("pimodel")(nn.Identity(), data).losses["unlabeled"]
    loss.backward()
    assert loss.item() == close(10 * 0.5 * mean(map(mse, OTHER, WEAK, strict=True)))
    assert data.views["weak"].grad is None


def test_meanteacher_compares_the_student_with_the_teacher():
    teacher = nn.Linear(3, 3, bias=False)
    teacher.weight.data = 2 * torch.eye(3)
    expected = 50 * 0.5 * mean(map(mse, OTHER, map(sharp, WEAK), strict=True))
    assert losses(build("meanteacher"), weak2=OTHER, teacher=teacher)["unlabeled"] == close(expected)


def test_vat_moves_along_the_one_direction_that_matters_and_leaves_no_gradient():
    net = nn.Linear(3, 2, bias=False)
    net.weight.data = torch.tensor([[3.0, 4.0, 0.0], [0.0, 0.0, 0.0]])
    # The logit is 0 at this input, and a step of 0.2 along ±(3, 4, 0) / 5 makes it ±1.
    found = losses(build("vat", classes=2, radius=0.2, probe=0.1), net, weak=[[1.0] * 3] * 2)
    assert (found["unlabeled"], found["entropy"]) == close((0.5 * kl([0.5, 0.5], softmax([1, 0])), 0.06 * log(2)))
    assert net.weight.grad is None


def mixed(method, views, target):
    """Gives each row 0.3 of the one before it, and returns the mixed predictions and targets."""
    method.draw = lambda rows, device: (torch.tensor(0.3), torch.arange(rows).roll(1))
    x, y = logs([*LABELED, *(row for view in views for row in view)]), [[1, 0, 0], [0, 1, 0], *target * len(views)]
    return [softmax(blend(x[i], x[i - 1], 0.3)) for i in range(len(x))], [
        blend(y[i], y[i - 1], 0.3) for i in range(len(y))
    ]


def test_mixmatch():
    method = build("mixmatch")
    assert all(0 <= method.draw(4, "cpu")[0] <= 0.5 for _ in range(20))
    p, y = mixed(method, [WEAK, OTHER], [sharp(blend(a, b, 0.5)) for a, b in zip(WEAK, OTHER, strict=True)])
    expected = {
        "labeled": mean(map(entropy, y[:2], p[:2], strict=True)),
        "unlabeled": 100 * 0.5 * mean(map(mse, p[2:], y[2:], strict=True)),
    }
    assert losses(method, weak2=OTHER) == close(expected)


def test_remixmatch():
    method, marginal = build("remixmatch", align="prior", align_eps=0), blend(*WEAK, 0.5)
    q = [sharp([p * prior / m for p, prior, m in zip(row, (0.5, 0.5, 0), marginal, strict=True)]) for row in WEAK]
    p, y = mixed(method, [WEAK, STRONG, OTHER], q)
    assert losses(method, strong2=OTHER, progress=1 / 128) == close(
        {
            "labeled": mean(map(entropy, y[:2], p[:2], strict=True)),
            "mixed": 0.5 * 1.5 * mean(map(entropy, y[2:], p[2:], strict=True)),
            "unmixed": 0.5 * 0.5 * mean(map(entropy, q, STRONG, strict=True)),
        }
    )


@pytest.mark.parametrize(("name", "weight"), [("remixmatch", 0.5), ("crmatch", 1)])
def test_the_rotation_task_asks_for_the_turn_that_was_made(name, weight):
    method = build(name, classes=4, pool=8, images=True)
    # A bright top left corner visits the pixels 0, 2, 3 and 1 as it turns, so this head reads off the turn.
    method.rotation = nn.Linear(4, 4, bias=False)
    method.rotation.weight.data = torch.eye(4)[[0, 2, 3, 1]]
    x = torch.tensor([[[[1.0, 0], [0, 0]]]] * 8)
    data = Batch(x, torch.zeros(8, dtype=torch.long), dict.fromkeys(method.views, x), torch.arange(8))
    assert method(nn.Flatten(), data).losses["rotation"].item() == close(weight * -log(softmax([1, 0, 0, 0])[0]))


@pytest.mark.parametrize(("annealing", "kept"), [("linear", [0.5]), ("exp", []), ("log", [0.97, 0.5])])
def test_uda_annealing(annealing, kept):
    """At 70% of the run the ceilings are 0.8, 0.48 and 0.98."""
    found = losses(build("uda", annealing=annealing), progress=0.7)
    assert found["labeled"] == close(-sum(map(log, kept)) / 2)


def test_dash_lowers_its_limit_from_the_labeled_loss_and_then_hardens_its_targets():
    method = build("dash", warmup_steps=10, decay_every=5)
    method.pause(
        10, SimpleNamespace(network=None, over_labeled=lambda _: (torch.tensor([[0.0] * 3]), torch.tensor([0])))
    )
    soft = list(map(entropy, map(sharp, WEAK), STRONG, strict=True))
    # The limit starts at ln 3, and the weak views' losses are 0.045 and 0.69. Two decays make it 0.68.
    assert losses(method, progress=0.19)["unlabeled"] == close(mean(soft))
    assert losses(method, progress=0.20)["unlabeled"] == close(soft[0] / 2)
    assert losses(method, progress=0.90)["unlabeled"] == close(-log(0.5) / 2)
    assert [method.schedule_progress(share) for share in (0.05, 0.1, 0.55)] == approx([0.05, 0, 0.5])


@pytest.mark.parametrize(("name", "accepted"), [("fullmatch", 1), ("fullflex", 2)])
def test_fullmatch(name, accepted):
    # The second item's label is its strong view's runner-up, so k is 2: one rival and one negative each.
    rivals = [-(r * log(r) + (1 - r) * log(1 - r)) for r in (0.3, 0.5)]
    assert losses(build(name)) == close(
        {
            "labeled": LABELED_LOSS,
            "unlabeled": -sum(map(log, [0.5, 0.4][:accepted])) / 2,
            "negatives": -(log(0.8) + log(0.9)) / 2,
            "rivals": mean(rivals[:accepted]),
        }
    )


def test_fullmatch_shares_among_rivals_and_drops_terms_above_its_ceiling():
    found = losses(build("fullmatch"), strong=[[0.5, 0.3, 0.2], [0.5, 0.1, 0.4]])
    assert found["negatives"] == 0
    assert found["rivals"] == close(mean(-0.25 * log(r) - 0.75 * log(1 - r) for r in (0.3, 0.2)))
    found = losses(build("fullmatch"), strong=[[0.04, 0.95, 0.01], [0.03, 0.04, 0.93]])
    assert (found["negatives"], found["rivals"]) == close((-log(0.99) / 2, 0))


def test_freematch_with_nothing_accepted():
    method, data = build("freematch", threshold_clamp=(1, 1)), batch()
    result = method(nn.Identity(), data)
    result.loss.backward()
    assert result.losses["fairness"] == 0
    assert not data.views["strong"].grad.any()


@given(st.lists(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 2), st.booleans()), min_size=1), max_size=8))
def test_flexmatch_counts_its_records_with_repeated_items(batches):
    rule, records = CurriculumThreshold(Task(3, 5, 10)), [3] * 5
    for rows in batches:
        for item, (label, sure) in {item: rest for item, *rest in rows}.items():
            records[item] = label if sure else records[item]
        ids, labels, sure = torch.tensor(rows, dtype=torch.long).T
        rule((torch.eye(3)[labels] * (1 + 9 * sure[:, None])).softmax(-1), ids)
        assert rule.counts.tolist() == [records.count(label) for label in range(4)]


def test_marginmatch():
    method = build("marginmatch", pool=200, gate_start=10, settle_steps=1, redraw_every=50)
    nn.init.zeros_(method.virtual_class.weight)
    nn.init.constant_(method.virtual_class.bias, log(0.25))  # The virtual class then takes a fifth of each row.
    assert losses(method) == close({"labeled": LABELED_LOSS - log(0.8), "unlabeled": -(log(0.4) + log(0.32)) / 2})
    first = [0.997 * log(ratio) for ratio in (0.96 / 0.25, 0.03 / 0.96, 0.01 / 0.96, 0.25 / 0.96)]
    assert method.margins[0].tolist() == close(first)

    method.gate.fill_(1.0)  # The first item's margin stays near ln 3.84, and the second's near ln 2.
    assert losses(method)["unlabeled"] == close(-log(0.4) / 2)
    assert method.margins[0, 0].item() == close(first[0] + (log(3.84) - first[0]) * 0.997 / 2)

    method.is_decoy[1] = True
    assert losses(method, weak=[WEAK[0], [0.45, 0.54, 0.01]])["unlabeled"] == close(-(log(0.4) + 0.5 * log(0.2)) / 2)
    losses(method, weak=[WEAK[0], WEAK[0]])
    assert method.trust.records[:2].tolist() == [0, 3]

    method.margins.fill_(7)
    method.pause(10, None)
    assert (method.is_decoy.sum(), method.gate, method.margins[method.is_decoy].sum()) == (2, 0, 0)
    method.margins[method.is_decoy, -1] = torch.tensor([1.0, 3.0])
    method.pause(11, None)
    assert method.gate.item() == close(2.9)


def test_marginmatchs_published_schedule():
    method = METHODS["marginmatch"](Task(10, 50_000, 2**20, features=8))
    steps = sorted(method.milestones)
    assert steps[:3] == [80_000, 81_000, 81_200]
    assert (list(method.redraws)[:2], steps[-1]) == ([80_000, 130_000], 943_600)


def test_ups():
    method = build("ups", pool=3, dropout=0)
    sure, shaky, torn = [[0.8, 0.1, 0.1]] * 2, [[0.7, 0.2, 0.1], [0.9, 0.05, 0.05]], [[0.5, 0.4999, 0.0001]] * 2
    method.settle(method.relabel(torch.arange(3), torch.tensor([sure, torn, shaky]).log()), balance=True)
    assert method.positive.tolist() == [0, -1, -1]
    assert method.negative.tolist() == [[False] * 3, [False, False, True], [False] * 3]
    assert losses(method) == close(
        {"labeled": LABELED_LOSS * 2 / 3, "positives": -log(0.5) / 3, "negatives": -log(0.9)}
    )


def test_ups_balances_its_early_rounds_and_starts_each_afresh():
    method = build("ups", steps=2**20, classes=2, pool=100)
    assert (len(method.milestones), method.balanced_until) == (19, method.milestones[8])
    assert method.schedule_progress(method.milestones[3] / 2**20) == 0
    method.positive.copy_(torch.arange(100) >= 70)
    method.settle(-torch.arange(100.0), balance=True)
    assert method.positive.tolist() == [-1] * 40 + [0] * 30 + [1] * 30


def projecting(name, **options):
    method = build(name, align="uniform", align_eps=0, threshold=0.6, **options)
    method.project.layers = nn.ConstantPad1d((0, method.WIDTH - 3), 0)
    return method


def aligned(rows, marginal):
    return [norm([p / m for p, m in zip(row, marginal, strict=True)]) for row in rows]


def masked_entropy(targets):
    assert sorted(max(q) >= 0.6 for q in targets) == [False, True]
    return mean((max(q) >= 0.6) * entropy(q, r) for q, r in zip(targets, STRONG, strict=True))


def test_comatch():
    method = projecting("comatch", edge_threshold=0.2)
    assert losses(method, weak=OTHER, strong2=OTHER, progress=0.0)["labeled"] == close(LABELED_LOSS)
    past_z, past = map(unit, logs(OTHER + LABELED)), [*aligned(OTHER, blend(*OTHER, 0.5)), [1, 0, 0], [0, 1, 0]]
    past_z, q = list(past_z), []
    for z, a in zip(
        map(unit, logs(WEAK)), aligned(WEAK, list(map(mean, zip(*WEAK, *OTHER, strict=True)))), strict=True
    ):
        attention = softmax([dot(z, other) / 0.2 for other in past_z])
        q.append(blend(a, [dot(attention, column) for column in zip(*past, strict=True)], 0.1))
    edge = dot(*q)
    assert 0.2 < edge < 0.8
    near = [softmax([dot(unit(a), unit(b)) / 0.2 for b in logs(OTHER)]) for a in logs(STRONG)]
    method.options.threshold = mean(map(max, q))
    found = losses(method, strong2=OTHER)
    sure = max(range(2), key=lambda row: max(q[row]))
    assert found["unlabeled"] == close(entropy(q[sure], STRONG[sure]) / 2)
    assert found["similarity"] == close(mean(map(entropy, [norm([1, edge]), norm([edge, 1])], near, strict=True)))


def test_simmatch():
    method = projecting("simmatch")
    method.bank.copy_(-torch.eye(2, method.WIDTH))
    u, u_strong = ([softmax([-z / 0.1 for z in unit(row)[:2]]) for row in logs(view)] for view in (WEAK, STRONG))
    a = aligned(WEAK, blend(*WEAK, 0.5))
    q = [blend(row, [*near, 0], 0.1) for row, near in zip(a, u, strict=True)]
    instances = [norm([near[0] * row[0], near[1] * row[1]]) for row, near in zip(a, u, strict=True)]
    expected = {"unlabeled": masked_entropy(q), "similarity": mean(map(entropy, instances, u_strong, strict=True))}
    assert losses(method) == close({"labeled": LABELED_LOSS} | expected)
    assert method.bank[1, :3].tolist() == close(unit(blend([0, -1, 0], unit(logs(LABELED)[1]), 0.3)))
    first_epoch = losses(projecting("simmatch"), progress=0.0)
    assert (first_epoch["unlabeled"], first_epoch["similarity"]) == close((masked_entropy(a), 0))


def test_crmatch_pushes_apart_the_feature_maps_of_accepted_items():
    method = build("crmatch")
    method.describe = nn.Identity()
    # The map stands before the softmax here, and the features after it.
    net = Network(nn.Sequential(nn.Identity(), nn.LogSoftmax(-1)), nn.Identity(), map_layers=1)
    strong = [[2 * p for p in row] for row in STRONG]
    cosine = dot(unit(logs(WEAK)[0]), unit(logs(strong)[0]))
    expected = {"labeled": LABELED_LOSS, "unlabeled": -log(0.5) / 2, "distance": cosine / 2}
    assert losses(method, net, strong=strong) == close(expected)


def test_defixmatch():
    assert losses(build("defixmatch"), labeled_strong=OTHER) == close(
        {
            "labeled": (LABELED_LOSS - (log(0.7) + log(0.3)) / 2) / 2,
            "unlabeled": 0.5 * -log(0.5) / 2,
            "bias": 0.5 * log(0.7) / 2,
        }
    )


def test_refixmatch():
    expected = {"unlabeled": -log(0.5) / 2, "rejected": kl(sharp(WEAK[1]), sharp(STRONG[1])) / 2}
    assert losses(build("refixmatch")) == close({"labeled": LABELED_LOSS} | expected)


def test_sequencematch():
    found = losses(build("sequencematch"), medium=OTHER)
    assert found["unlabeled"] == close(-(log(0.5) + log(0.4)) / 2)
    assert found["from_weak"] == close(
        sum(mean(map(kl, map(sharp, WEAK), view, strict=True)) for view in (OTHER, STRONG))
    )
    assert found["from_medium"] == close(mean(map(kl, map(sharp, OTHER), STRONG, strict=True)))


@given(st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=7), min_size=1, max_size=6))
def test_a_queue_holds_its_last_rows(batches):
    queue = Queue(4, 1)
    for rows in batches:
        queue(torch.tensor(rows, dtype=torch.float32)[:, None])
    last = [value for rows in batches for value in rows][-4:]
    assert sorted(filter(None, queue.rows.flatten().tolist())) == sorted(last)
    assert queue.mean().item() == approx(mean(last))
