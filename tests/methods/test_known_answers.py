"""Each method against what its reference implementation computed from the same logits."""

import json
from pathlib import Path

import pytest
import torch
from torch import nn

from fewlabel.methods import UDA, AdaMatch, Batch, CGMatch, FixMatch, FlexMatch, FreeMatch, SoftMatch, Task


def load(name, case):
    vectors = json.loads((Path(__file__).parent / "vectors" / f"{name}.json").read_text())
    return vectors, next(entry for entry in vectors["cases"] if entry["name"] == case)


def close(actual, expected):
    actual = torch.as_tensor(actual).detach().float().squeeze()
    torch.testing.assert_close(actual, torch.tensor(expected, dtype=torch.float32), atol=1e-5, rtol=0)


def replay(method, vectors, case):
    """Feeds the logits through an identity network, checks the loss and yields each step's terms."""
    selected, select = [], method.select
    method.select = lambda *arguments: selected.append(select(*arguments)) or selected[-1]
    for number, (step, expected) in enumerate(zip(vectors["steps"], case["expected"], strict=True)):
        views = {name: torch.tensor(step[f"logits_{name}"], requires_grad=True) for name in ("weak", "strong")}
        x = torch.tensor(step.get("logits_labelled", step["logits_weak"]))
        progress = torch.tensor((method.warmup_steps + number) / method.task.steps)
        batch = Batch(x, torch.zeros(len(x), dtype=torch.long), views, torch.tensor(step["indices"]), progress)
        result = method(nn.Identity(), batch)
        unlabeled = result.loss - result.losses["labeled"]
        close(unlabeled, expected["unlabelled_loss"])
        gradients = torch.autograd.grad(unlabeled, list(views.values()), materialize_grads=True)
        for name, gradient in zip(views, gradients, strict=True):
            close(gradient.norm(), expected[f"grad_norm_{name}"])
        close(selected[-1][0].target, expected.get("pseudo_labels") or expected["soft_targets"])
        yield selected[-1], result.losses, batch, expected


both_passes = pytest.mark.parametrize("joint_pass", [True, False])


def replay_masks(kind, name, **options):
    """For the methods with one 0/1 mask."""
    vectors, case = load(kind.__name__.lower(), name)
    method = kind(Task(vectors["num_classes"], vectors["pool_size"], steps=100), **options, **case["hyperparameters"])
    for (term,), losses, _, expected in replay(method, vectors, case):
        assert term.weight.tolist() == expected["weights"]
        yield method, losses, expected


@both_passes
@pytest.mark.parametrize(("kind", "name"), [(FixMatch, "default"), (UDA, "sharpened"), (UDA, "unsharpened")])
def test_fixmatch_and_uda(kind, name, joint_pass):
    assert len(list(replay_masks(kind, name, joint_pass=joint_pass))) > 1


def test_adamatch():
    for method, _, expected in replay_masks(AdaMatch, "default", align="labeled"):
        close(method.align.marginal.value, expected["state"]["align_marginal"])
        close(method.align.target.value, expected["state"]["align_target"])


@both_passes
@pytest.mark.parametrize("name", ["default", "no_warmup"])
def test_flexmatch(name, joint_pass):
    for method, _, expected in replay_masks(FlexMatch, name, joint_pass=joint_pass):
        close(method.trust.learning_effect(), expected["state"]["learning_effect"])
        if name == "default":
            records = method.trust.records
            assert records.where(records < method.task.num_classes, -1).tolist() == expected["state"]["recorded_labels"]


@both_passes
@pytest.mark.parametrize("name", ["default", "quantile_clipped"])
def test_freematch(name, joint_pass):
    for method, losses, expected in replay_masks(FreeMatch, name, joint_pass=joint_pass):
        close(losses["unlabeled"], expected["consistency_loss"])
        close(losses["fairness"] / method.options.fairness_weight, expected["fairness_loss"])
        close(method.trust.mean.value, expected["state"]["tau"])
        close(method.trust.class_mean.value, expected["state"]["class_mean"])
        close(method.histogram.value, expected["state"]["label_histogram"])


@both_passes
@pytest.mark.parametrize("name", ["default", "n_sigma_1", "paper", "torchssl"])
def test_softmatch(name, joint_pass):
    vectors, case = load("softmatch", name)
    options = dict(case["hyperparameters"])
    options["align"] = options.pop("align_target").replace("labelled", "labeled")
    options["align_start"] = options.pop("align_init")
    method = SoftMatch(Task(vectors["num_classes"], vectors["pool_size"], 100), joint_pass=joint_pass, **options)
    for (term,), _, _, expected in replay(method, vectors, case):
        close(term.weight, expected["weights"])
        close(method.trust.mean.value, expected["state"]["mean"])
        close(method.trust.variance.value, expected["state"]["variance"])
        close(method.align.marginal.value, expected["state"]["align_marginal"])
        close(method.align.target.value, expected["state"]["align_target"])


@both_passes
@pytest.mark.parametrize("name", ["default", "clamped", "no_alignment"])
def test_cgmatch(name, joint_pass):
    vectors, case = load("cgmatch", name)
    options = dict(case["hyperparameters"])
    task = Task(vectors["num_classes"], vectors["pool_size"], options.pop("total_steps"))
    options["ambiguous_weight"] = options.pop("ambiguous_weight_max")
    options["align"] = "uniform" if options["align"] else "none"
    method = CGMatch(task, warmup_passes=options["warmup_steps"], data_map=True, joint_pass=joint_pass, **options)

    for step in sorted(method.milestones):
        method.count_gap(torch.arange(task.pool_size), torch.tensor(vectors["warmup_logits"][step - 1]).softmax(-1))
    assert method.count_gap.gaps.tolist() == case["count_gaps_after_warmup"]

    for (easy, ambiguous), losses, batch, expected in replay(method, vectors, case):
        assert method.count_gap.gaps[batch.ids].tolist() == expected["count_gaps"]
        assert easy.weight.tolist() == expected["easy"]
        assert ambiguous.weight.tolist() == expected["ambiguous"]
        close(ambiguous.scale, expected["ambiguous_weight"])
        close(losses["easy"], expected["easy_loss"])
        if ambiguous.scale > 0:
            close(losses["ambiguous"] / ambiguous.scale, expected["ambiguous_loss"])
        close(method.trust.mean.value, expected["state"]["tau_e"])
        close(method.gap_threshold.value, expected["state"]["tau_a"])
        if options["align"] != "none":
            close(method.align.marginal.value, expected["state"]["align_marginal"])

    assert method.count_gap.gaps.tolist() == case["final"]["count_gaps"]
    confidence, variability = method.count_gap.data_map()
    close(confidence, case["final"]["confidence"])
    close(variability, case["final"]["variability"])
