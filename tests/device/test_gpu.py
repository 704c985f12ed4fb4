"""What only a CUDA device can show. Without one, these are skipped."""

import numpy as np
import pytest
import torch
from conftest import Notes, accuracy, blobs, sentences

import fewlabel
from fewlabel.methods import METHODS
from fewlabel.models.scaling import PixelScale
from fewlabel.training.views.images import ImageViews

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("name", METHODS)
def test_a_captured_step_trains_as_an_eager_one_does(name):
    x, given, truth = blobs((80, 80, 80), noise=2)
    settings = {"method": name, "steps": 40, "unlabeled_batch": 32, "learning_rate": 0.003, "device": "cuda"}
    captured, eager = (fewlabel.fit((x, given), cuda_graph=flag, **settings) for flag in (None, False))
    assert captured.settings["cuda_graph"]
    np.testing.assert_allclose(captured.predict_proba(x), eager.predict_proba(x), atol=0.01)
    assert (np.array(captured.table["label"], dtype=int) == truth).mean() > 0.8


@pytest.mark.parametrize("name", METHODS)
def test_a_network_from_a_gpu_predicts_alike_on_a_cpu(name):
    x, y = np.random.default_rng(0).random((120, 8, 8, 3)), np.array([0, 1, 2] * 2 + [-1] * 114)
    sizes = {"steps": 12, "labeled_batch": 4, "unlabeled_batch": 8, "model": "small-cnn"}
    run = fewlabel.fit((x, y), "run", method=name, train="scratch", device="cuda", **sizes)
    np.testing.assert_allclose(fewlabel.load("run", device="cpu").predict_proba(x), run.predict_proba(x), atol=0.05)


def test_augmentation_on_the_device_equals_that_on_the_host():
    images = torch.randint(256, (512, 32, 32, 3), dtype=torch.uint8)
    on_host, on_device = (
        ImageViews(images.to(device), PixelScale(3).to(device), np.random.default_rng(0))(
            "strong", torch.arange(512, device=device)
        ).cpu()
        for device in ("cpu", "cuda")
    )
    assert (on_host != on_device).float().mean() < 0.01


@pytest.mark.parametrize("train", ["head", "finetune"])
def test_photos_and_texts(photos, encoder, text_encoder, train):
    run = fewlabel.fit(photos, encoder=encoder, train=train, steps=20, test="held_out", device="cuda")
    assert run.metrics["test"]["accuracy"] == 1
    texts, topics = sentences(60)
    run = fewlabel.fit((texts, topics[:6] + [None] * 54), encoder=text_encoder, train=train, steps=20, device="cuda")
    assert run.table["label"] == topics


def test_a_step_that_cannot_be_recorded_still_trains():
    class Peeking(METHODS["fixmatch"]):
        def forward(self, network, batch):
            step = super().forward(network, batch)
            step.loss.item()
            return step

    x, given, truth = blobs((80, 80, 80), noise=2)
    settings = {"method": Peeking, "steps": 40, "device": "cuda"}
    fallen = fewlabel.fit((x, given), cuda_graph=True, reporter=(told := Notes()), **settings)
    assert any("could not be recorded" in note for note in told.notes)
    np.testing.assert_allclose(
        fallen.predict_proba(x), fewlabel.fit((x, given), **settings).predict_proba(x), atol=0.01
    )
    assert accuracy(fewlabel.fit((x, given), steps=40, device="cuda").table["label"], truth) > 0.8


def test_a_full_gpu_gets_smaller_batches():
    x, y = np.random.default_rng(0).random((600, 64, 64, 3)), np.array([0, 1, 2] * 2 + [-1] * 594)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**30 / torch.cuda.mem_get_info()[1])
    try:
        run = fewlabel.fit((x, y), method="fixmatch", train="scratch", steps=12, reporter=(told := Notes()))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert run.settings["unlabeled_batch"] < 448 and run.metrics["steps"] == 12
    assert any("ran out of memory" in note for note in told.notes)
