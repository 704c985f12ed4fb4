"""Stopping at any moment, and going on."""

import errno
import multiprocessing
import os
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import blobs

import fewlabel
from fewlabel import InputError
from fewlabel.common import storage
from fewlabel.data import images
from fewlabel.methods import METHODS, FixMatch
from fewlabel.training.checkpoints import State

DATA = blobs([40] * 3, noise=3)[:2]
CHECKPOINT = Path("run/checkpoint.safetensors")


@pytest.fixture(autouse=True)
def interruptible():
    """A test run that was started in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def stop_at(step, error=KeyboardInterrupt):
    def callback(point):
        if point["step"] == step:
            raise error

    return callback


def assert_same(run, unbroken):
    assert run.table == unbroken.table
    assert run.history == unbroken.history
    torch.testing.assert_close(run.network.state_dict(), unbroken.network.state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_goes_on_exactly(method):
    x, y = np.random.default_rng(0).random((40, 8, 8, 3)), np.array([0, 1] * 2 + [-1] * 36)
    settings = {"method": method, "train": "scratch", "steps": 22, "labeled_batch": 3, "unlabeled_batch": 4}
    for step in (2, 14):
        with pytest.raises(KeyboardInterrupt):
            fewlabel.fit((x, y), "run", resume=True, checkpoint_every=1, callback=stop_at(step), **settings)
    steps = []
    run = fewlabel.fit((x, y), "run", resume=True, callback=lambda point: steps.append(point["step"]), **settings)
    assert steps[0] == 14
    assert_same(run, fewlabel.fit((x, y), **settings))
    assert not CHECKPOINT.exists()


def test_tuning_goes_on_exactly(photos, encoder):
    settings = {"train": "finetune", "encoder": encoder, "steps": 8}
    with pytest.raises(KeyboardInterrupt):
        fewlabel.fit(photos, "run", checkpoint_every=2, callback=stop_at(6), **settings)
    assert_same(fewlabel.fit(photos, "run", resume=True, **settings), fewlabel.fit(photos, **settings))


def fit_when_ready(folder, ready):
    fewlabel.fit(DATA, steps=1)
    ready.set()
    fewlabel.fit(DATA, folder, steps=40, checkpoint_every=3)


@pytest.mark.skipif(os.name != "posix", reason="needs kill -9")
def test_twenty_kills_at_random_moments(tmp_path):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["fewlabel.fitting.fit", "sklearn.ensemble", "torch._dynamo"])

    def run_for(seconds, folder):
        (process := context.Process(target=fit_when_ready, args=(tmp_path / folder, ready := context.Event()))).start()
        assert ready.wait(120)
        began = time.monotonic()
        process.join(seconds)
        process.kill()
        process.join()
        return time.monotonic() - began

    length = run_for(None, "unbroken")
    for number, moment in enumerate(np.random.default_rng(0).uniform(0, length, 20)):
        run_for(moment, f"run{number}")
        fewlabel.fit(DATA, f"run{number}", steps=40, checkpoint_every=3, resume=True)
        for name in ("predictions.csv", "model/weights.safetensors"):
            assert Path(f"run{number}", name).read_bytes() == Path("unbroken", name).read_bytes()


def test_a_run_killed_while_it_replaces_another_is_completed(monkeypatch):
    fewlabel.fit(blobs([9] * 4)[:2], "run", steps=2)
    replace = Path.replace
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "replace", lambda path, to: 1 / 0 if path.name == "model" else replace(path, to))
        fewlabel.fit(DATA, "run", steps=2, overwrite=True)
    assert len(fewlabel.load("run").classes) == 3
    assert len(Path("run/predictions.csv").read_text().splitlines()) == 121


def test_ctrl_c_saves_and_says_how_to_go_on(command, features, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "fewlabel.cli.terminal.Terminal.point", lambda _, at: at["step"] == 7 and signal.raise_signal(signal.SIGINT)
        )
        status, _, errors = command("fit", features, "--out", "run", "--steps", 20)
    assert (status, "--resume" in errors, State.read(CHECKPOINT).values["steps"]) == (130, True, 7)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert "unfinished run" in command("fit", features, "--out", "run", "--steps", 20)[2]
    assert command("fit", features, "--out", "run", "--steps", 20, "--resume")[0] == 0
    assert "finished already" in command("fit", features, "--out", "run", "--steps", 20, "--resume")[2]


@pytest.mark.parametrize("finished", [False, True])
def test_changed_data_or_settings_are_refused(finished):
    x, given = DATA
    if finished:
        fewlabel.fit(DATA, "run", steps=10)
    else:
        with pytest.raises(KeyboardInterrupt):
            fewlabel.fit(DATA, "run", steps=10, checkpoint_every=2, callback=stop_at(5))
    changes = [((x + 1e-3, given), {}, "items or their labels"), ((x, np.roll(given, 1)), {}, "items or their labels")]
    for data, settings, cause in [
        *changes,
        (DATA, {"seed": 1}, "seed was 0"),
        (DATA, {"method": "uda"}, "method was auto"),
    ]:
        with pytest.raises(InputError, match=cause):
            fewlabel.fit(data, "run", steps=10, resume=True, **settings)


class Exploding(FixMatch):
    def losses(self, logits, probs, terms, batch):
        return {
            name: loss / (batch.progress < 0.5) for name, loss in super().losses(logits, probs, terms, batch).items()
        }


def test_a_loss_that_is_not_finite_leaves_the_last_good_checkpoint():
    with pytest.raises(InputError, match="not finite"):
        fewlabel.fit(DATA, "run", method=Exploding, steps=20, checkpoint_every=4)
    state = State.read(CHECKPOINT)
    assert state.values["steps"] == 8
    assert all(tensor.isfinite().all() for tensor in state.tensors.values())


@pytest.mark.parametrize(("room", "saved"), [(2, 8), (5, 20)])
def test_a_full_disk_leaves_the_last_good_checkpoint(monkeypatch, room, saved):
    write, written = Path.write_bytes, []

    def until_full(path, content):
        written.append(write(path, content if len(written) < room else content[:9]))
        if len(written) > room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(InputError, match="No space left"):
        patch.setattr(Path, "write_bytes", until_full)
        fewlabel.fit(DATA, "run", steps=20, checkpoint_every=4)
    assert State.read(CHECKPOINT).values["steps"] == saved
    assert_same(fewlabel.fit(DATA, "run", steps=20, resume=True), fewlabel.fit(DATA, steps=20))


def test_a_damaged_checkpoint_and_a_folder_in_use_are_refused():
    with storage.owning(Path("run")), pytest.raises(InputError, match="Another run"):
        fewlabel.fit(DATA, "run")
    Path("run").mkdir()
    CHECKPOINT.write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        fewlabel.fit(DATA, "run", resume=True)


def test_interrupted_embedding_keeps_what_it_finished(photos, encoder, monkeypatch):
    decoded, decode = [], images.decode

    def counting(source, side):
        if len(decoded) == limit:
            raise KeyboardInterrupt
        decoded.append(source)
        return decode(source, side)

    monkeypatch.setattr(images, "decode", counting)
    monkeypatch.setattr("os.cpu_count", lambda: 1)
    limit = 20
    with pytest.raises(KeyboardInterrupt):
        fewlabel.fit(photos, encoder=encoder, image_size=256)
    limit = None
    fewlabel.fit(photos, encoder=encoder, image_size=256, steps=2)
    assert 30 <= len(decoded) < 40


def test_a_run_against_the_clock_goes_on():
    with pytest.raises(KeyboardInterrupt):
        fewlabel.fit(
            DATA,
            "run",
            time=3,
            checkpoint_every=1,
            callback=lambda point: point["step"] > 1 and signal.raise_signal(signal.SIGINT),
        )
    saved = State.read(CHECKPOINT).values
    run = fewlabel.fit(DATA, "run", time=3, resume=True)
    assert run.history[: len(saved["history"])] == saved["history"]
    assert run.settings["steps"] == saved["planned_steps"]
