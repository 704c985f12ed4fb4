"""Texts and recordings, and fine-tuning."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import soundfile
import torch
from conftest import COLORS, read_csv, sentences
from safetensors.torch import load_file

import fewlabel
from fewlabel.common import sheets
from fewlabel.data import texts as text_files
from fewlabel.data.audio import read_windows
from fewlabel.methods import METHODS
from fewlabel.models.encoders.audio import audio_network
from fewlabel.models.encoders.folder import Encoder
from fewlabel.models.encoders.texts import Tokens, padded, text_network
from fewlabel.training.views.tokens import TokenViews


def few(topics):
    return [*topics[:4], *[None] * (len(topics) - 4)]


def test_a_table_of_texts(command, text_encoder):
    texts, topics = sentences(40)
    sheets.write_csv(Path("t.csv"), {"stars": range(41), "text": [*texts, " "], "category": [*few(topics), "pets"]})
    status, _, errors = command("fit", "t.csv", "--out", "run", "--encoder", text_encoder, "--steps", 30)
    assert (status, "Reading texts from 'text' and labels from 'category'" in errors) == (0, True)
    assert [row["label"] for row in read_csv(Path("run/predictions.csv"))] == topics
    assert [row["id"] for row in read_csv(Path("run/skipped.csv"))] == ["40"]
    shutil.rmtree("cache")
    assert fewlabel.load("run").predict(["dog cat paw cat.jpg", "soup " * 10_000]) == ["pets", "food"]


def test_a_folder_of_texts_in_any_encoding(text_encoder, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_LENGTH", 1000)
    texts, topics = sentences(12)
    for row, (text, folder) in enumerate(zip(texts, few(topics), strict=True)):
        Path("data", folder or "unlabeled").mkdir(parents=True, exist_ok=True)
        Path("data", folder or "unlabeled", f"{topics[row]}{row}.TXT").write_text(
            text, ["utf-8-sig", "utf-16"][row % 2]
        )
    for name, content in {"empty.txt": b" \n", "long.txt": b"a" * 1001, "scan.pdf": b"%PDF"}.items():
        Path("data", name).write_bytes(content)
    run = fewlabel.fit("data", encoder=text_encoder, steps=30)
    assert all(label in name for name, label in zip(run.table["id"], run.table["label"], strict=True))
    assert sorted(run.skipped) == ["empty.txt", "long.txt", "scan.pdf"]


def test_a_texts_vector_is_the_mean_of_its_tokens_whatever_the_padding(text_encoder):
    encoder = Encoder.find(text_encoder)
    tokens, (words, network) = Tokens(encoder)(["cat dog", "soup bread cheese salad"]), text_network(encoder)
    alone = encoder.transformers_model()[0](torch.tensor(tokens[0])[None]).last_hidden_state.mean(1)
    torch.testing.assert_close(network(words(padded(tokens)))[:1], alone / alone.norm())


def test_a_strong_text_view_drops_tokens_but_keeps_their_order_and_the_ends():
    tokens = padded([np.arange(20), np.arange(9)] * 50)
    views = TokenViews(tokens, torch.nn.Identity(), np.random.default_rng(0), dropout=0.3)
    assert torch.equal(views("weak", torch.arange(100)), tokens)
    strong = views("strong", torch.arange(100))
    assert 0.68 < (strong >= 0).sum() / (tokens >= 0).sum() < 0.8
    for whole, row in zip(tokens.tolist(), strong.tolist(), strict=True):
        kept = sorted(set(row) - {-1})
        assert (row[: len(kept)], kept[0], kept[-1]) == (kept, 0, max(whole))


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    from transformers import WhisperConfig, WhisperModel

    layers = {
        f"{half}_{size}": 2 for half in ("encoder", "decoder") for size in ("layers", "attention_heads", "ffn_dim")
    }
    torch.manual_seed(0)
    WhisperModel(WhisperConfig(d_model=16, init_std=0.2, **layers)).save_pretrained(
        folder := tmp_path_factory.mktemp("w")
    )
    return str(folder)


def tone(pitch, rate, seconds, channels=1):
    wave = 0.5 * np.sin(2 * np.pi * pitch * np.arange(int(rate * seconds)) / rate)
    return np.tile(wave[:, None], channels)


def test_recordings_of_any_format_rate_length_and_channels(whisper):
    forms = [("wav", 8000, 1, 1), ("FLAC", 44100, 0.5, 2), ("mp3", 48000, 1.3, 2), ("wav", 22050, 31, 3)]
    for name, pitch in {"low": 300, "high": 3000}.items():
        for number, (suffix, *form) in enumerate(forms):
            (folder := Path("data", name if number < 2 else "unlabeled")).mkdir(parents=True, exist_ok=True)
            soundfile.write(folder / f"{name}{number}.{suffix}", tone(pitch + number, *form), form[0])
    soundfile.write("data/nothing.wav", np.zeros(0), 8000)
    Path("data/broken.wav").write_bytes(b"RIFF")
    run = fewlabel.fit("data", "run", encoder=whisper, steps=20)
    assert [label in name for name, label in zip(run.table["id"], run.table["label"], strict=True)] == [True] * 8
    assert sorted(run.skipped) == ["broken.wav", "nothing.wav"]
    embedded = pa.table({"audio": [{"bytes": Path("data/low/low0.wav").read_bytes(), "path": None}]})
    shutil.rmtree("cache")
    assert fewlabel.load("run").predict(embedded) == ["low"]


def test_a_long_recording_is_sampled_and_a_click_is_padded():
    soundfile.write("long.flac", np.repeat(np.arange(4) / 8, 150_000), 1000)
    windows = read_windows(Path("long.flac"), 2000)
    assert [(len(window), round(8 * window.mean())) for window in windows] == [(60_000, level) for level in range(4)]
    soundfile.write("click.wav", np.ones(3), 16000)
    assert len(read_windows(Path("click.wav"), 16000)[0]) == 1600


def test_whisper_on_thirty_seconds_equals_the_librarys(whisper):
    from transformers import WhisperFeatureExtractor

    encoder, wave = Encoder.find(whisper), np.random.default_rng(0).uniform(-0.5, 0.5, 480_000).astype(np.float32)
    features = WhisperFeatureExtractor()(wave, sampling_rate=16000, return_tensors="pt").input_features
    expected = encoder.transformers_model()[0].encoder(features).last_hidden_state.mean(1)
    torch.testing.assert_close(audio_network(encoder)(torch.tensor(wave)[None])[:, -16:], expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("module", "name", "extra"), [("soxr", "a.wav", "audio"), ("openpyxl", "a.xlsx", "excel")])
def test_a_missing_extra_names_its_install_command(module, name, extra, whisper, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    for folder in ("data/a", "data/b"):
        Path(folder).mkdir(parents=True)
        Path(folder, name).touch()
    with pytest.raises(fewlabel.InputError, match=rf'pip install "\.\[{extra}\]"'):
        fewlabel.fit("data" if extra == "audio" else f"data/a/{name}", encoder=whisper)


@pytest.mark.parametrize(
    ("settings", "saved"),
    [({}, ".up"), ({"tune": "norms", "image_size": 16}, "norm1.bias"), ({"tune": "all"}, "qkv.weight")],
)
def test_a_tuned_encoder_learns_and_predicts_offline(photos, encoder, settings, saved):
    shutil.copytree(encoder, "encoder")
    options = {"train": "finetune", "encoder": "encoder", **settings}
    run = fewlabel.fit(photos, "run", test="held_out", steps=15, **options)
    assert run.metrics["test"]["accuracy"] == 1
    weights = load_file("run/model/weights.safetensors")
    untuned = fewlabel.fit(photos, steps=1, learning_rate=1e-12, **options).network.state_dict()
    moved = [(weights[f"network.{name}"] - value).abs().max() for name, value in untuned.items() if saved in name]
    assert min(moved) > 1e-6
    assert any("qkv.weight" in name for name in weights) == (settings.get("tune") == "all")
    shutil.rmtree("encoder")
    shutil.rmtree("cache")
    np.testing.assert_allclose(fewlabel.load("run").predict_proba(photos), run.predict_proba(photos), atol=1e-3)


def test_tuning_starts_from_the_head(text_encoder):
    texts, topics = sentences(40)
    same = {"method": "cgmatch", "encoder": text_encoder, "precision": "float32", "encoder_precision": "float32"}
    head = fewlabel.fit((texts, few(topics)), **same)
    fewlabel.fit((texts, few(topics)), "run", train="finetune", steps=1, learning_rate=1e-12, **same)
    mixed = ["cat soup dog bread", "oven paw"]
    np.testing.assert_allclose(fewlabel.load("run").predict_proba(mixed), head.predict_proba(mixed), atol=1e-3)


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("kind", ["images", "texts"])
def test_every_method_tunes(name, kind, photos, encoder, text_encoder, monkeypatch):
    monkeypatch.setattr("fewlabel.training.modes.head.Head.default_steps", 4)
    texts, topics = sentences(20)
    data, chosen = (photos, encoder) if kind == "images" else ((texts, few(topics)), text_encoder)
    run = fewlabel.fit(data, method=name, train="finetune", encoder=chosen, steps=4, unlabeled_batch=4)
    assert any(value.any() for key, value in run.network.state_dict().items() if key.endswith(".up"))
    truth = topics if kind == "texts" else [next(filter(name.__contains__, COLORS)) for name in run.table["id"]]
    assert run.table["label"] == truth
