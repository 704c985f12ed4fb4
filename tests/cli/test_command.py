import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import blobs, read_csv

import fewlabel


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_fit_predict_and_evaluate_on_photos(command, photos, encoder):
    (photos / "red/broken.jpg").write_bytes(b"not a photo")
    (photos / "unlabeled/red-0.png").rename(photos / "=red[b]-0.png")
    status, output, errors = command(
        "fit",
        photos,
        "--out",
        "run",
        "--encoder",
        encoder,
        "--test",
        "held_out",
        "--set",
        "unlabeled_batch=32",
        "--verbose",
    )
    assert status == 0
    assert "Test accuracy: 100.00% on 9 items (labels alone: " in output
    assert "unlabeled_batch=32" in errors

    metrics = json.loads(Path("run/metrics.json").read_text())
    assert metrics["counts"] == {"labeled": 6, "unlabeled": 24, "skipped": 1}
    assert metrics["classes"] == ["blue", "green", "red"]
    assert [row["id"] for row in read_csv(Path("run/skipped.csv"))] == ["red/broken.jpg"]
    rows = read_csv(Path("run/predictions.csv"))
    assert list(rows[0]) == [
        "id",
        "label",
        "confidence",
        "given_label",
        "status",
        "count_gap",
        "none_of_these",
        "label_doubt",
    ]
    assert (len(rows), rows[0]["id"]) == (30, "'=red[b]-0.png")
    for row in rows:
        assert row["label"] in row["id"]
        assert (row["status"] == "labeled") == (row["given_label"] == row["label"]) == (row["count_gap"] == "")

    assert command("predict", "run", photos, "--out", "new/labels.csv")[0] == 0
    assert read_csv(Path("new/labels.csv")) == [
        {key: row[key] for key in ("id", "label", "confidence", "none_of_these")} for row in rows
    ]
    assert len(read_csv(Path("new/labels.skipped.csv"))) == 1
    assert json.loads(command("evaluate", "run", "held_out", "--json")[1]) == metrics["test"]
    assert "100.00%  green" in command("evaluate", "run", "held_out")[1]


def test_the_labels_of_an_added_pool_are_ignored(command, features):
    x, _, truth = blobs([30, 30], seed=1)
    for name, y in (("right", truth), ("wrong", 5 - truth)):
        np.savez(f"{name}.npz", x=x, y=y)
        assert command("fit", features, "--unlabeled", f"{name}.npz", "--out", name, "--steps", 30)[0] == 0
    assert len(read_csv(Path("right/predictions.csv"))) == 100
    assert Path("right/predictions.csv").read_bytes() == Path("wrong/predictions.csv").read_bytes()


def test_a_run_inside_the_data_is_not_read_as_a_class(command, photos, encoder):
    for _ in range(2):
        command("fit", photos, "--out", photos / "run", "--encoder", encoder, "--steps", 2, "--overwrite")
    counts = json.loads((photos / "run/metrics.json").read_text())["counts"]
    assert counts == {"labeled": 6, "unlabeled": 24, "skipped": 0}


def test_nothing_is_overwritten_unasked_or_by_a_failed_run(command, features):
    fit = ("fit", features, "--out", "run", "--steps", 5)
    command(*fit)
    Path("run/notes.txt").write_text("mine")
    before = contents("run")
    assert "--overwrite" in command(*fit)[2]
    assert "diverged" in command(*fit, "--overwrite", "--set", "learning_rate=1e38", "--set", "weight_decay=1e30")[2]
    assert command("predict", "run", features, "--out", "run/predictions.csv")[0] == 2
    assert contents("run") == before

    assert command(*fit, "--overwrite", "--method", "fixmatch")[0] == 0
    assert json.loads(Path("run/settings.json").read_text())["method"] == "fixmatch"
    assert Path("run/notes.txt").read_text() == "mine"

    Path("project/model").mkdir(parents=True)
    assert "not part of a run" in command("fit", features, "--out", "project", "--overwrite")[2]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("absent", "does not exist"),
        ("empty", "Found no items"),
        ("photos/unlabeled", "Found no labels"),
        ("one", "only one class"),
        ("broken --train scratch", "None of the 2 items could be read"),
        ("broken/a/1.jpg.npz", "Cannot read"),
        ("photos --method cgmach", "Did you mean cgmatch"),
        ("photos --train all", "Unknown --train mode"),
        ("photos --train scratch --model vgg", "Unknown model"),
        ("photos --model wrn-28-2", "use --train scratch"),
        ("photos --encoder nobody/nothing", "Cannot fetch the encoder"),
        ("photos --encoder pickled", "never loaded"),
        ("photos --set labelled_batch=4", "Did you mean labeled_batch"),
        ("photos --method softmatch --set window=4", "Unknown setting 'window'"),
        ("photos --set labeled_batch=0", "labeled_batch='0'"),
        ("photos --set labeled_batch", "KEY=VALUE"),
        ("photos --set method=fixmatch", "its own option"),
        ("photos --method cgmatch --set threshold_clamp=0.95,0.9", "lower bound first"),
        ("photos --set class_mix=red", "share or count"),
        ("photos --set cuda_graph=true --set device=cpu", "needs a CUDA device"),
        ("photos --resume --overwrite", "without --overwrite"),
        ("--config absent.toml", "Cannot read the settings"),
        ("", "fit needs data"),
        ("photos --set device=abacus", "Cannot use device"),
        ("photos --steps 5 --time 1m", "only one"),
        ("photos --time 10", "with its unit"),
        ("photos --test photos/unlabeled", "test data has no labels"),
        ("photos --unlabeled features.npz", "same kind of data"),
        ("features.npz --test photos", "not the model's"),
        ("features.npz --train scratch", "needs images"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(command, photos, features, monkeypatch, arguments, cause):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    shutil.copytree(photos / "red", "one/red")
    Path("empty").mkdir()
    for name in ("broken/a/1.jpg.npz", "broken/b/2.jpg", "pickled/config.json", "pickled/pytorch_model.bin"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("{}")
    status, _, errors = command("fit", *arguments.split(), "--out", "run")
    assert status == 2
    assert re.fullmatch(f"Error: .*{re.escape(cause)}.*", errors.splitlines()[-1])
    assert not Path("run").exists()


def test_the_demo_shows_every_method_ahead_of_labels_alone(command):
    _, output, _ = command("demo", "--out", "run")
    alone, *others = map(float, re.findall(r"([\d.]+)% ±", output))
    assert len(others) == 3
    assert min(others) > alone + 3
    assert Path("run/predictions.csv").exists()


def test_help_does_not_import_pytorch():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fewlabel", "fit", "--help"], capture_output=True
    )
    assert b"--unlabeled" in result.stdout
    assert b"torch" not in result.stderr


def test_predicting_imports_neither_training_nor_methods(features):
    fewlabel.fit(features, "run", steps=2)
    command = [sys.executable, "-X", "importtime", "-m", "fewlabel", "predict", "run", features, "--out", "out.csv"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "fewlabel.predicting" in imports
    assert not any(f"fewlabel.{name}" in imports for name in ("training", "methods", "fitting"))
