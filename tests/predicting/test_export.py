"""Exported models in ONNX Runtime, against our own probabilities."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from conftest import blobs, sentences
from tokenizers import Tokenizer

import fewlabel
from fewlabel.data.images import decode


def exported(command):
    status, _, errors = command("export", "run", "--out", "model.onnx")
    assert (status, errors) == (0, "")
    session = onnxruntime.InferenceSession(Path("model.onnx").read_bytes())
    return session, session.get_modelmeta().custom_metadata_map


def assert_agrees(outputs, data):
    ours = fewlabel.load("run", precision="float32").classify(data)
    np.testing.assert_allclose(outputs[0], ours.probabilities, atol=1e-4)
    np.testing.assert_allclose(outputs[1], ours.none_of_these, atol=1e-3)


def test_features_with_gaps(command):
    x, given, _ = blobs([30] * 3, noise=3)
    x[::7, 2], x[:, 3] = np.nan, 1
    fewlabel.fit((x, given), "run", steps=20)
    session, metadata = exported(command)
    assert json.loads(metadata["classes"]) == ["0", "1", "2"]
    for rows in (x, x[:1]):
        assert_agrees(session.run(None, {"features": rows.astype(np.float32)}), rows)
    assert b"fewlabel/" not in Path("model.onnx").read_bytes()
    assert "--overwrite" in command("export", "run", "--out", "model.onnx")[2]


@pytest.mark.parametrize("train", ["head", "finetune", "scratch"])
def test_images(command, photos, encoder, train):
    options = {"unlabeled_batch": 8} if train == "scratch" else {"encoder": encoder}
    fewlabel.fit(photos, "run", train=train, steps=5, **options)
    (session, metadata), paths = exported(command), sorted(Path("held_out").rglob("*.png"))
    pixels = np.stack([decode(path, int(metadata["image_size"])) for path in paths])
    assert_agrees(session.run(None, {"images": pixels}), paths)


def test_texts(command, text_encoder):
    texts, topics = sentences(30)
    fewlabel.fit((texts, topics[:4] + [None] * 26), "run", encoder=text_encoder, steps=10)
    session, metadata = exported(command)
    assert Path("model.tokenizer.json").read_text() == metadata["tokenizer"]
    encoded = Tokenizer.from_str(metadata["tokenizer"]).encode_batch(texts := [*texts, "cat " * 99])
    inputs = {"input_ids": [text.ids for text in encoded], "attention_mask": [text.attention_mask for text in encoded]}
    assert_agrees(session.run(None, inputs), texts)
