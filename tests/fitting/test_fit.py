"""`fewlabel.fit` and `fewlabel.load`, end to end."""

import json
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import accuracy, blobs
from PIL import Image
from sklearn.datasets import load_digits

import fewlabel
from fewlabel.data import images
from fewlabel.models.encoders.folder import Encoder
from fewlabel.training.learner import Learner
from fewlabel.training.plan import Choices


@pytest.mark.parametrize("method", ["cgmatch", "softmatch"])
def test_the_pool_helps_where_all_confidences_start_low(method):
    x, given, _ = blobs([300] * 4, labels=2, width=128, noise=3)
    test_x, _, test_y = blobs([200] * 4, width=128, noise=3, seed=1)
    metrics = fewlabel.fit((x, given), test=(test_x, test_y), method=method).metrics
    assert metrics["test"]["accuracy"] > metrics["labels_only"]["accuracy"] + 0.1


def test_the_pool_helps_fixmatch_on_digits():
    x, truth = load_digits(return_X_y=True)
    given = np.where(np.arange(1300) < 30, truth[:1300], -1)
    metrics = fewlabel.fit((x[:1300], given), test=(x[1300:], truth[1300:]), method="fixmatch").metrics
    assert metrics["test"]["accuracy"] > metrics["labels_only"]["accuracy"] + 0.03


def test_a_skewed_pool_is_not_forced_into_balance():
    x, given, truth = blobs([1200, 300, 100, 60], width=64, noise=1.8)
    default, uniform = (
        accuracy(fewlabel.fit((x, given), **options).table["label"], truth) for options in ({}, {"align": "uniform"})
    )
    assert default > max(0.95, uniform + 0.05)


def test_few_features_in_any_units_with_classes_in_a_row():
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(4), 100)
    x = np.c_[1e-3 * (truth + rng.normal(0, 0.1, 400)), 1e6 + 1e3 * (truth + rng.normal(0, 0.1, 400)), np.ones(400)]
    x[-1, 0] = 1e9
    run = fewlabel.fit((x, np.where(np.arange(400) % 100 < 4, truth, -1)))
    assert accuracy(run.table["label"], truth) > 0.98


@pytest.mark.parametrize("pool", [0, 1, 2])
def test_a_tiny_pool(pool):
    x = np.array([[0.0, 1], [1, 0], [0, 0.9], [0.9, 0]])[: 2 + pool]
    run = fewlabel.fit((x, [0, 1, -1, -1][: 2 + pool]), steps=30)
    assert run.table["label"] == ["0", "1", "0", "1"][: 2 + pool]


def test_the_seed_decides_the_result_and_the_test_set_does_not():
    x, given, truth = blobs([50] * 3, noise=3)
    state = torch.get_rng_state()
    first, tested, other = (
        fewlabel.fit((x, given), steps=40, **options).predict_proba(x)
        for options in ({}, {"test": (x, truth)}, {"seed": 1})
    )
    assert np.array_equal(first, tested)
    assert not np.array_equal(first, other)
    assert torch.equal(state, torch.get_rng_state())


def test_scores_match_classes_by_name_and_leave_out_training_items():
    x, given, truth = blobs([20] * 3, noise=0.1)
    run = fewlabel.fit((x, given), steps=20)
    truth[-5:] = 7
    score = run.evaluate((x[20:], truth[20:]))
    assert (score["scored"], score["labeled_in_training"], score["unknown_classes"]) == (32, 8, ["7"])
    assert score["per_class"] == {"1": 1, "2": 1, "7": 0}
    assert (score["accuracy"], score["scored_on"]) == (27 / 32, "pool")
    assert run.evaluate((x, given))["scored_on"] == "labeled"
    x[:3] += 0.01
    score = run.evaluate((x, truth))
    assert (score["scored"], score["unlabeled_in_training"], score["scored_on"]) == (3, 48, "held_out")


def test_a_saved_model_predicts_without_its_encoder_or_the_cache(photos, encoder):
    shutil.copytree(encoder, "encoder")
    expected = fewlabel.fit(photos, "run", encoder="encoder", steps=30).predict_proba("held_out")
    shutil.rmtree("encoder")
    shutil.rmtree("cache")
    model = fewlabel.load(shutil.move("run/model", "elsewhere"))
    np.testing.assert_allclose(model.predict_proba("held_out"), expected, atol=1e-3)
    assert model.predict(["held_out/red/0.png", Image.open("held_out/blue/0.png")]) == ["red", "blue"]
    assert {file.suffix for file in Path("elsewhere").rglob("*.*")} == {".json", ".md", ".safetensors"}
    with pytest.raises(fewlabel.InputError, match="absent"):
        model.predict(["held_out/red/0.png", "absent.png"])


def test_the_cache_goes_by_content_and_encoder(photos, encoder, monkeypatch):
    decoded, decode = [], images.decode
    monkeypatch.setattr(images, "decode", lambda *arguments: decoded.append(1) or decode(*arguments))

    def newly_decoded(**settings):
        decoded.clear()
        fewlabel.fit(photos, **{"encoder": encoder, "steps": 2, **settings})
        return len(decoded)

    assert newly_decoded() == 30
    (photos / "unlabeled/red-0.png").rename(photos / "red/moved.png")
    assert newly_decoded() == 0
    shutil.copy("held_out/red/0.png", photos / "red/moved.png")
    assert newly_decoded() == 1
    assert newly_decoded(image_size=16) == 30
    assert [newly_decoded(train="scratch", encoder=None, unlabeled_batch=4) for _ in range(2)] == [30, 0]
    with Path(shutil.copytree(encoder, "changed"), "model.safetensors").open("r+b") as weights:
        weights.seek(-4, 2)
        weights.write(b"\0\0\0?")
    assert newly_decoded(encoder="changed") == 30


def test_a_transformers_encoder_without_a_trained_pooler_is_repeatable(photos):
    from transformers import ViTConfig, ViTForImageClassification

    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    ViTForImageClassification(ViTConfig(image_size=32, patch_size=8, **sizes)).save_pretrained("vit")
    Path("vit/preprocessor_config.json").write_text(json.dumps({"size": {"height": 32, "width": 32}}))
    run = fewlabel.fit(photos, "run", encoder="vit", steps=30, test="held_out")
    shutil.rmtree("cache")
    np.testing.assert_allclose(fewlabel.load("run").predict_proba(photos), run.predict_proba(photos), atol=1e-3)
    shutil.rmtree("cache")
    assert fewlabel.load("run").evaluate("held_out")["accuracy"] == run.metrics["test"]["accuracy"] == 1


def test_without_bfloat16_the_default_image_encoder_runs_in_8_bits(photos, encoder, monkeypatch):
    monkeypatch.setattr("fewlabel.device.hardware._has_bfloat16", lambda _: False)
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    settings = {"steps": 20, "device": "cpu"}
    exact = fewlabel.fit(photos, encoder=encoder, **settings)
    monkeypatch.setattr("fewlabel.models.kinds.images.Images.default_encoder", encoder)
    run = fewlabel.fit(photos, "run", **settings)
    assert (exact.settings["encoder_precision"], run.settings["encoder_precision"]) == ("float32", "int8")
    assert run.table["label"] == exact.table["label"]
    together = run.predict_proba("held_out")
    shutil.rmtree("cache")
    alone = fewlabel.load("run", device="cpu").predict_proba(["held_out/blue/0.png"])
    np.testing.assert_allclose(alone, together[:1], atol=1e-5)


def test_timm_names_resolve_to_their_repository(monkeypatch, encoder):
    asked = []
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda name, **_: asked.append(name) or encoder)
    for name in ("resnet18", "resnet18.tv_in1k", "hf-hub:someone/model"):
        Encoder.find(name)
    assert asked == ["timm/resnet18.a1_in1k", "timm/resnet18.tv_in1k", "someone/model"]


@pytest.mark.parametrize("method", ["supervised", "fixmatch", "softmatch", "cgmatch"])
def test_scratch_learns_and_reloads(photos, method):
    settings = {"steps": 60, "unlabeled_batch": 16, "image_size": 16}
    run = fewlabel.fit(photos, "run", train="scratch", method=method, test="held_out", **settings)
    assert run.metrics["test"]["accuracy"] == 1
    np.testing.assert_allclose(fewlabel.load("run").predict_proba(photos), run.predict_proba(photos), atol=1e-5)


def test_a_grey_wide_resnet_reloads_and_takes_color_images():
    x = np.random.default_rng(0).integers(0, 256, (12, 8, 8), dtype=np.uint8)
    settings = {"model": "wrn-28-2", "steps": 2, "labeled_batch": 2, "unlabeled_batch": 4}
    run = fewlabel.fit((x, [0, 1] + [-1] * 10), "run", train="scratch", **settings)
    assert json.loads(Path("run/model/model.json").read_text())["input"]["channels"] == 1
    loaded = fewlabel.load("run").predict_proba(x[..., None].repeat(3, axis=-1))
    np.testing.assert_allclose(loaded, run.predict_proba(x), atol=1e-5)
    np.testing.assert_allclose(loaded.max(1), run.table["confidence"], atol=1e-3)


def test_time_sets_the_steps_and_scales_the_warm_up():
    run = fewlabel.fit(blobs([50] * 3)[:2], time="3s", method="cgmatch")
    assert run.settings["time"] == 3
    assert run.settings["warmup_steps"] == run.settings["steps"] // 20
    assert run.metrics["steps"] > run.settings["warmup_steps"]


@pytest.mark.parametrize("slowdown", [1, 3])
def test_a_time_budget_is_used_and_kept_on_a_machine_that_slows_down(slowdown, monkeypatch):
    """Only steps move this clock."""
    clock, step = SimpleNamespace(now=0.0), Learner.step

    def timed(learner, batch, progress):
        clock.now += 0.25 * (slowdown if clock.now > 20 else 1)
        return step(learner, batch, progress)

    monkeypatch.setattr(Learner, "step", timed)
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    run = fewlabel.fit(blobs([50] * 3)[:2], time="1m")
    assert 57 < clock.now <= 60
    assert run.metrics["steps"] == pytest.approx(75 + 155 / slowdown, abs=4)


def test_resolved_settings_cannot_be_changed():
    with pytest.raises(ValueError, match="frozen"):
        Choices.check("auto", "head", {}).settings.steps = 5


def test_a_newer_or_damaged_model_is_refused():
    fewlabel.fit(blobs([9, 9])[:2], "run", steps=2)
    Path("run/model/weights.safetensors").write_bytes(b"cut short")
    with pytest.raises(fewlabel.InputError, match="damaged"):
        fewlabel.load("run")
    Path("run/model/model.json").write_text('{"format_version": 99}')
    with pytest.raises(fewlabel.InputError, match="newer"):
        fewlabel.load("run")
