"""Everything that needs a GPU, in under 10 minutes: the device tests, steps per second, and CIFAR-10 from scratch.

python benchmarks/gpu.py CIFAR10_FOLDER [--usb-python PYTHON_WITH_SEMILEARN] [--parts tests speed accuracy]

The folder holds train*.parquet and test*.parquet.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from splits import draw_labels, read_images

import fewlabel
from fewlabel.common.progress import Reporter

HERE = Path(__file__).parent
PAPERS = {"train": "scratch", "model": "wrn-28-2", "labeled_batch": 64, "unlabeled_batch": 448, "shift": 1 / 8}
SHORT_RUN = PAPERS | {"align": "uniform"}
REFERENCES = {"as published": {}, "with mixed precision and 5 workers": {"amp": True, "num_workers": 5}}
UNTIMED, TIMED = 64, 256


class Stopwatch(Reporter):
    def __init__(self):
        self.moments = []

    @contextmanager
    def job(self, name):
        steps = itertools.count()

        def report(share):
            if next(steps) in (UNTIMED, UNTIMED + TIMED):
                torch.cuda.synchronize()
                self.moments.append(time.perf_counter())

        yield report


def steps_per_second(data, method, **settings):
    watch, warmup = Stopwatch(), {"warmup_steps": 0} if method == "cgmatch" else {}
    fewlabel.fit(data, method=method, steps=UNTIMED + TIMED + 1, reporter=watch, **SHORT_RUN | warmup | settings)
    return TIMED / (watch.moments[1] - watch.moments[0])


def speed(x, y, usb_python):
    x, y, references = x[:10_000], y[:10_000], {}
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "images.npz"), x=x, y=y)
        for name, changes in REFERENCES.items() if usb_python else ():
            command = [usb_python, HERE / "usb.py", "step", path, "60", "30", json.dumps(changes)]
            references[name] = 1 / float(subprocess.check_output(command, text=True).split()[-1])
            print(f"semilearn softmatch, {name}: {references[name]:.1f} steps/s", flush=True)
    cases = [("softmatch", {"cuda_graph": False}), ("softmatch", {})]
    for method, settings in cases + [(method, {"compile": True}) for method in ("softmatch", "fixmatch", "cgmatch")]:
        rate = steps_per_second((x, draw_labels(y, 0)), method, **settings)
        ratios = ", ".join(f"{rate / reference:.1f}x" for reference in references.values())
        print(f"fewlabel {method} {settings}: {rate:.1f} steps/s, {ratios}", flush=True)


def accuracy(x, y, test, method, minutes, draw):
    run = fewlabel.fit((x, draw_labels(y, draw)), method=method, time=60 * minutes, seed=draw, **SHORT_RUN)
    error, metrics = 1 - run.evaluate(test)["accuracy"], run.metrics
    print(
        f"{method}, draw {draw}: {error:.2%} error, {metrics['steps']:,} steps in {metrics['seconds']:.0f} s",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--usb-python")
    parser.add_argument("--parts", nargs="+", default=["tests", "speed", "accuracy"])
    parser.add_argument("--methods", nargs="+", default=["cgmatch", "softmatch"])
    parser.add_argument("--minutes", type=float, default=3, help="for each method's run")
    parser.add_argument("--draw", type=int, default=0)
    arguments = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}", flush=True)
    failed = "tests" in arguments.parts and subprocess.call(
        [sys.executable, "-m", "pytest", "--tb=short", HERE.parent / "tests/device/test_gpu.py"]
    )
    x, y = read_images(arguments.data / "train*.parquet")
    if "speed" in arguments.parts:
        speed(x, y, arguments.usb_python)
    if "accuracy" in arguments.parts:
        test = read_images(arguments.data / "test*.parquet")
        for method in arguments.methods:
            accuracy(x, y, test, method, arguments.minutes, arguments.draw)
    sys.exit(failed)


if __name__ == "__main__":
    main()
