"""Other machines' troubles, acted out on a CPU."""

import subprocess
import sys

import pytest
import torch
from conftest import Notes, accuracy, blobs
from torch.utils._python_dispatch import TorchDispatchMode

import fewlabel
from fewlabel.device import Hardware, hardware
from fewlabel.methods import METHODS
from fewlabel.models.kinds.base import _Frozen
from fewlabel.training.learner import Learner

X, GIVEN, TRUTH = blobs([40] * 3)


def test_a_gpu_that_runs_no_kernel_gives_way_to_the_cpu(monkeypatch):
    working = hardware._working

    def probe(name):
        if name == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return working(name)

    monkeypatch.setattr(hardware, "_working", probe)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    assert "no kernel image" in Hardware.choose().fault
    assert Hardware.choose().device.type == "cpu"
    with pytest.raises(fewlabel.InputError, match="device=cpu"):
        Hardware.choose("cuda")


def test_batches_are_halved_until_they_fit(monkeypatch):
    step = Learner.step

    def cramped(learner, batch, progress):
        if learner.settings.unlabeled_batch > 64:
            raise torch.OutOfMemoryError
        return step(learner, batch, progress)

    monkeypatch.setattr(Learner, "step", cramped)
    run = fewlabel.fit((X, GIVEN), "run", steps=20, reporter=(told := Notes()))
    assert (run.settings["labeled_batch"], run.settings["unlabeled_batch"]) == (16, 64)
    assert accuracy(run.table["label"], TRUTH) > 0.95
    assert sum("ran out of memory" in note for note in told.notes) == 2
    with pytest.raises(fewlabel.InputError, match="ran out of memory"):
        fewlabel.fit((X, GIVEN), steps=20, unlabeled_batch=128)


def test_an_encoder_splits_a_batch_that_does_not_fit():
    class Cramped(torch.nn.Module):
        def forward(self, x):
            if len(x) > 3:
                raise torch.OutOfMemoryError
            return 2 * x

    assert _Frozen(Cramped(), Hardware.choose("cpu", "float32"))(torch.arange(11.0)).tolist() == [*range(0, 22, 2)]


class AsOnApple(TorchDispatchMode):
    def __torch_dispatch__(self, operation, _, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        if isinstance(result, torch.Tensor):
            assert result.dtype != torch.float64, operation
            assert not ("scatter_reduce" in str(operation) and result.dtype == torch.int64)
        return result


@pytest.mark.parametrize("name", METHODS)
def test_a_step_needs_nothing_that_apple_gpus_lack(name, monkeypatch):
    step, checked = Learner.step, []

    def watched(learner, batch, progress):
        checked.append(progress)
        with AsOnApple():
            return step(learner, batch, progress)

    monkeypatch.setattr(Learner, "step", watched)
    fewlabel.fit((X, GIVEN), method=name, steps=4)
    assert len(checked) >= 4


def test_a_console_with_a_western_code_page_gets_any_script(tmp_path):
    (tmp_path / "\u732b.csv").touch()
    command = [sys.executable, "-m", "fewlabel", "report", "\u732b.csv"]
    result = subprocess.run(command, capture_output=True, env={"PYTHONIOENCODING": "cp1252"})
    assert "\u732b.csv holds no finished run" in result.stderr.decode()
