import csv
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings
from PIL import Image

from fewlabel import cli
from fewlabel.common.progress import Reporter

# The tests run in two processes, which would get in each other's way with more threads.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

COLORS = {"blue": (30, 40, 220), "green": (40, 200, 50), "red": (220, 30, 30)}


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs the command in this process, and returns its exit status, output and errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fewlabel", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """A tiny untrained timm transformer, which is enough to tell colors apart."""
    import timm

    folder = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    sizes = {"img_size": 32, "patch_size": 8, "depth": 1}
    model = timm.create_model("test_vit", pretrained_cfg_overlay={"input_size": (3, 32, 32)}, **sizes)
    timm.models._hub.save_for_hf(model, folder, model_args=sizes, safe_serialization=True)
    return str(folder)


WORDS = {"pets": "cat dog puppy kitten leash paw", "food": "soup bread cheese salad oven fork"}


@pytest.fixture(scope="session")
def text_encoder(tmp_path_factory):
    """A tiny BERT in which the words of a topic have like vectors."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import BertConfig, BertModel

    folder, words = tmp_path_factory.mktemp("text_encoder"), ["<", ">", "?", *" ".join(WORDS.values()).split()]
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("< $A >", special_tokens=[("<", 0), (">", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    model = BertModel(BertConfig(vocab_size=len(words), max_position_embeddings=34, **sizes))
    model.embeddings.word_embeddings.weight.data[3:] += 0.1 * torch.randn(2, 32).repeat_interleave(6, 0)
    model.save_pretrained(folder)
    return str(folder)


def sentences(count, seed=0):
    """Texts and their topics, in turn."""
    rng, topics = np.random.default_rng(seed), [list(WORDS)[row % 2] for row in range(count)]
    return [" ".join(rng.choice(WORDS[topic].split(), rng.integers(5, 12))) for topic in topics], topics


def save_photo(path, color, rng):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = rng.normal(0, 25, (*rng.integers(20, 40, 2), 3))
    Image.fromarray((COLORS[color] + noise).clip(0, 255).astype(np.uint8)).save(path)


@pytest.fixture
def photos(tmp_path):
    """`photos/` has 2 labeled and 8 unlabeled images of each color, and `held_out/` has 3."""
    rng = np.random.default_rng(0)
    for color in COLORS:
        for number in range(2):
            save_photo(tmp_path / "photos" / color / f"{number}.jpg", color, rng)
        for number in range(8):
            save_photo(tmp_path / "photos" / "unlabeled" / f"{color}-{number}.png", color, rng)
        for number in range(3):
            save_photo(tmp_path / "held_out" / color / f"{number}.png", color, rng)
    return tmp_path / "photos"


def blobs(sizes, *, labels=4, width=32, noise=1.0, seed=0):
    """Gaussian classes: the features, the given labels (-1 for most) and the true ones."""
    truth = np.repeat(np.arange(len(sizes)), sizes)
    centers = np.random.default_rng(99).normal(size=(len(sizes), width))
    x = centers[truth] + np.random.default_rng(seed).normal(0, noise, (len(truth), width))
    rank = np.concatenate([np.arange(size) for size in sizes])
    return x, np.where(rank < labels, truth, -1), truth


def save_benchmark(folder, seed=0):
    """Training and test features of three classes, in the form that `bench --data` reads."""
    Path(folder).mkdir(exist_ok=True)
    for number, name in enumerate(("train", "test")):
        x, _, truth = blobs((60, 60, 60), noise=2, seed=seed + number)
        np.savez(Path(folder, f"{name}.npz"), x=x, y=truth)


class Notes(Reporter):
    def __init__(self):
        self.notes = []

    def note(self, message):
        self.notes.append(message)


def accuracy(labels, truth):
    return np.mean(np.array(labels, dtype=int) == truth)


@pytest.fixture
def features():
    """Two classes, with 4 labels each."""
    x, given, _ = blobs([20, 20])
    np.savez("features.npz", x=x, y=given)
    return "features.npz"


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_csv(path, rows, **dialect):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        (writer := csv.DictWriter(file, rows[0], **dialect)).writeheader()
        writer.writerows(rows)


FRUIT = "apple", "pear", "plum"


def fruit(count=60, labels=0, seed=0):
    """A table's rows, of which the first have a label, and the class of each."""
    classes = np.arange(count) % 3
    x = (10 + 6 * np.eye(3)[classes] + np.random.default_rng(seed).normal(size=(count, 3))).round(3)
    rows = [dict(zip(("weight", "width", "sugar"), map(str, row), strict=True)) for row in x]
    truth = [FRUIT[number] for number in classes]
    given = [{"label": name if place < labels else ""} if labels else {} for place, name in enumerate(truth)]
    return [row | label for row, label in zip(rows, given, strict=True)], truth
