"""Several processes: one run under torchrun, and two runs on one cache."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import blobs, read_csv
from safetensors.torch import load_file, save_file

import fewlabel
from fewlabel.data import cache
from fewlabel.methods import METHODS
from fewlabel.training.trainer import Trainer


def small_network(width, classes):
    return fewlabel.methods.Network(
        torch.nn.Sequential(torch.nn.Linear(width, 8), torch.nn.Tanh()), torch.nn.Linear(8, classes)
    )


def final_states(distributed):
    """Each method's network and state after some steps, and a network with BatchNorm after some more."""
    states, run = {}, Trainer.run

    def keeping(trainer, learner, *others, **options):
        loop = run(trainer, learner, *others, **options)
        name = f"{trainer.plan.mode.name}.{trainer.plan.method_name}"
        states.update({f"{name}.{key}": value.contiguous().clone() for key, value in learner.state_dict().items()})
        return loop

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "run", keeping)
        sizes = {"steps": 6, "labeled_batch": 5, "unlabeled_batch": 9, "device": "cpu", "distributed": distributed}
        for method in METHODS:
            fewlabel.fit(blobs([30] * 3)[:2], method=method, model=small_network, optimizer="sgd", **sizes)
        x, y = np.random.default_rng(0).random((40, 8, 8, 3)), np.array([0, 1] * 2 + [-1] * 36)
        for method in ("auto", "crmatch"):
            fewlabel.fit((x, y), method=method, train="scratch", **sizes)
    return states


def torchrun(*arguments):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    result = subprocess.run([*launcher, *map(str, arguments)], capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_two_processes_match_one_on_the_same_global_batch(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
    torchrun(__file__)
    first, second = (load_file(f"rank{rank}.safetensors") for rank in range(2))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    alone = {name: value for name, value in final_states(False).items() if name.startswith("head")}
    torch.testing.assert_close({name: first[name] for name in alone}, alone, atol=1e-4, rtol=1e-3)


def test_the_command_under_torchrun_embeds_in_shares_and_writes_once(photos, encoder):
    (photos / "broken.jpg").write_bytes(b"not a photo")
    options = "--encoder", encoder, "--train", "finetune", "--time", "1s", "--set", "device=cpu", "--json"
    metrics = json.loads(torchrun("-m", "fewlabel", "fit", photos, "--out", "run", *options))
    assert metrics["counts"] == {"labeled": 6, "unlabeled": 24, "skipped": 1}
    assert all(row["label"] in row["id"] for row in read_csv(Path("run/predictions.csv")))


def test_writers_that_share_a_cache_do_not_corrupt_it():
    def fill(offset):
        with closing(cache.Cache("shared-v1", "<f4")) as store:
            for number in range(offset, offset + 60):
                store.put([(bytes([number]), np.full(500, number))])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(fill, (0, 20, 40)))
    with closing(cache.Cache("shared-v1", "<f4")) as store:
        assert all((store.get(bytes([number])) == number).all() for number in range(100))


if __name__ == "__main__":
    torch.distributed.init_process_group("gloo")
    save_file(final_states(True), f"rank{torch.distributed.get_rank()}.safetensors")
    torch.distributed.destroy_process_group()
