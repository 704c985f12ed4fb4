"""What a run leaves behind: its settings, its card, its logs, and the cache."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import blobs, read_csv

import fewlabel
from fewlabel.common.storage import write_atomically
from fewlabel.data import cache
from fewlabel.models.kinds.images import Images
from fewlabel.runs.record import Record

SAVED = Path(__file__).with_name("saved")


@pytest.mark.parametrize("folder", sorted(SAVED.glob("format-*")), ids=lambda folder: folder.name)
def test_a_run_of_each_earlier_format_predicts_as_it_did(folder):
    rows, predictions = read_csv(folder / "predictions.csv"), fewlabel.load(folder).classify(SAVED / "items.csv")
    assert predictions.labels == [row["label"] for row in rows]
    np.testing.assert_allclose(predictions.probabilities.max(1), [float(row["confidence"]) for row in rows], atol=1e-3)


def test_a_checkpoint_of_format_1_ends_as_its_run_would_have():
    shutil.copytree(SAVED / "checkpoint-1", "run")
    steps, sizes = [], {"steps": 20, "labeled_batch": 8, "unlabeled_batch": 8}
    run = fewlabel.fit("run/items.csv", "run", resume=True, callback=lambda point: steps.append(point["step"]), **sizes)
    assert steps[0] == 11
    assert run.table["label"] == [row["label"] for row in read_csv(Path("run/unbroken.csv"))]


def test_a_stored_run_gives_a_report_and_suggestions_without_its_data(command):
    shutil.copytree(SAVED / "format-2", "run")
    assert command("report", "run")[0] == command("suggest", "run", "-n", 3, "--out", "next.csv")[0] == 0
    assert "Data map" in Path("run/report.html").read_text(encoding="utf-8")
    assert len(read_csv(Path("next.csv"))) == 3


def test_a_record_is_read_back_whole_and_an_edited_one_is_refused(features):
    written, read = fewlabel.fit(features, "run", steps=10).record, Record.read(Path("run"))
    for name in ("table", "metrics", "history", "previews", "identity"):
        assert getattr(read, name) == getattr(written, name)
    header, *rows = Path("run/predictions.csv").read_text().splitlines()
    Path("run/predictions.csv").write_text("\n".join([header, *sorted(rows)]))
    with pytest.raises(fewlabel.InputError, match="were changed"):
        Record.read(Path("run"))


@pytest.mark.parametrize(
    "options", ["", "--method cgmatch --set threshold_clamp=0.5,0.9", "--train finetune", "--set class_mix=even"]
)
def test_the_saved_settings_run_it_again_from_anywhere(command, photos, encoder, options, monkeypatch):
    command("fit", "photos", "--out", "run", "--encoder", encoder, "--steps", 8, "--test", "held_out", *options.split())
    monkeypatch.chdir("held_out")
    assert command("fit", "--config", "../run/settings.toml", "--out", "../again")[0] == 0
    for name in ("predictions.csv", "settings.toml"):
        assert Path("../again", name).read_text() == Path("../run", name).read_text()


def test_options_overrule_a_settings_file_whose_paths_start_from_its_folder(command, features):
    Path("job").mkdir()
    Path("job/job.toml").write_text(
        '\ufeffdata = "../features.npz"\r\nmethod = "fixmatch"\r\ntime = "1h"\r\nseed = 3\r\n'
    )
    status, output, errors = command("fit", "--config", "job/job.toml", "--out", "run", "--steps", 4, "--json", "-q")
    assert (status, errors) == (0, "")
    assert (json.loads(output)["method"], json.loads(output)["steps"]) == ("fixmatch", 4)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('method = "evil.py:Method"', "never run unasked"),
        ("overwrite = true", "cannot set"),
        ("test = 3", "not text"),
        ("sed = 1", "Did you mean seed"),
    ],
)
def test_mistakes_in_a_settings_file(command, features, line, cause):
    Path("job.toml").write_text(line)
    status, _, errors = command("fit", features, "--config", "job.toml", "--out", "run")
    assert (status, cause in errors) == (2, True)


def test_replacing_a_file_keeps_its_links_and_its_privacy():
    Path("private.csv").touch(0o600)
    Path("link.csv").symlink_to("private.csv")
    write_atomically(Path("link.csv"), b"new")
    assert (Path("private.csv").read_bytes(), Path("private.csv").stat().st_mode & 0o077) == (b"new", 0)


def test_the_model_card(features):
    fewlabel.fit((blobs([9, 9])[0], ["<b>cat</b>", *[None] * 16, "dog"]), "run", steps=3)
    card = Path("run/model/README.md").read_text()
    assert all(part in card for part in ('\n    "<b>cat</b>"\n', "Estimated accuracy", "steps = 3", "torch = "))


def test_tensorboard_gets_what_a_callback_gets(features):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    points = []
    fewlabel.fit(features, steps=5, callback=points.append, tensorboard="logs", test=features)
    logged = EventAccumulator("logs").Reload().Scalars("loss/labeled")
    assert [event.step for event in logged] == [point["step"] for point in points] == [1, 2, 3, 4, 5]
    assert [event.value for event in logged] == pytest.approx([point["loss/labeled"] for point in points])


def test_the_cache_is_listed_and_cleared_without_touching_other_files(command, photos, encoder):
    fewlabel.fit(photos, encoder=encoder, steps=2)
    Path("cache/mine.sqlite").write_text("mine")
    assert sorted(Path(name).suffix for name in json.loads(command("cache", "--json")[1])["bytes"]) == [
        ".json",
        ".sqlite",
    ]
    assert "cleared" in command("cache", "--clear")[1]
    assert [file.name for file in Path("cache").iterdir()] == ["mine.sqlite"]


def test_images_beyond_memory_are_paged_from_the_cache_folder(photos, monkeypatch):
    (photos / "blue/broken.jpg").write_bytes(b"not a photo")
    settings, maps, memmap = {"train": "scratch", "steps": 3, "unlabeled_batch": 4}, [], np.memmap
    in_memory = fewlabel.fit(photos, **settings)
    monkeypatch.setattr(cache, "IN_MEMORY", 100)
    monkeypatch.setattr(cache.np, "memmap", lambda *given, **named: maps.append(1) or memmap(*given, **named))
    assert fewlabel.fit(photos, **settings).table == in_memory.table
    assert maps


@pytest.mark.parametrize(
    ("seconds_at_full_size", "side", "late"), [(1, 224, False), (200, 112, False), (9999, 56, True)]
)
def test_time_chooses_the_resolution_or_says_that_it_cannot_be_kept(
    command, photos, encoder, monkeypatch, seconds_at_full_size, side, late
):
    monkeypatch.setattr("fewlabel.models.kinds.images.default_side", lambda _: 224)
    monkeypatch.setattr(Images, "seconds_to_embed", lambda self, _: seconds_at_full_size * (self.side / 224) ** 2)
    monkeypatch.setattr(Images, "_side_step", 56)
    monkeypatch.setattr("fewlabel.fitting.train.AFTER_TRAINING", 100)
    errors = command("fit", photos, "--out", "run", "--encoder", encoder, "--time", "100s")[2]
    assert (fewlabel.load("run").pipeline.adapter.side, "cannot be kept" in errors) == (side, late)
