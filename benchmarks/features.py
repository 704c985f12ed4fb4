"""Seconds and peak memory of each feature, through the command and through Python, on made-up embeddings.

python benchmarks/features.py [--items 1000 10000 50000] [--width 384] [--classes 10] [--only fit]

The command's time is its whole process. Python's is the call alone, in a process that has made one before.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

COMMANDS = {
    "help": "--help",
    "fit": "fit data.npz --out run --overwrite",
    "predict": "predict run data.npz --out labels.csv",
    "evaluate": "evaluate run data.npz",
    "suggest": "suggest run --out next.csv",
    "report": "report run",
    "export": "export run --out model.onnx --overwrite",
}


def save_data(items, width, classes):
    rng = np.random.default_rng(0)
    truth, centers = np.arange(items) % classes, rng.normal(0, 0.25, (classes, width)).astype(np.float32)
    x = rng.standard_normal((items, width), dtype=np.float32)
    for label, center in enumerate(centers):
        x[label::classes] += center
    np.savez("data.npz", x=x, y=np.where(np.arange(items) < 4 * classes, truth, -1))


def through_command(arguments):
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "fewlabel", *arguments.split()], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(process.stderr.read().decode())
    return f"{time.perf_counter() - began:.2f} s, {usage.ru_maxrss / 2**20:.2f} GB"


def through_python():
    import fewlabel
    from fewlabel.runs.record import Record
    from fewlabel.runs.report.page import write_report

    (x, y), run = np.load("data.npz").values(), Path("run")
    fewlabel.FewLabelClassifier(steps=2).fit(x[:1000], y[:1000])
    calls = {
        "fit": lambda: fewlabel.fit((x, y)),
        "estimator": lambda: fewlabel.FewLabelClassifier().fit(x, y),
        "predict": lambda: fewlabel.load(run).predict(x),
        "evaluate": lambda: fewlabel.load(run).evaluate((x, y)),
        "suggest": lambda: fewlabel.suggest(run),
        "report": lambda: write_report(run / "report.html", Record.read(run), run),
        "export": lambda: fewlabel.export(run, "model.onnx", overwrite=True),
    }
    for name, call in calls.items():
        began = time.perf_counter()
        call()
        print(f"  Python {name}: {time.perf_counter() - began:.2f} s", flush=True)


def in_a_process(function, *arguments):
    """This process stays small, since its children inherit its peak memory."""
    (process := multiprocessing.get_context("spawn").Process(target=function, args=arguments)).start()
    process.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", nargs="+", type=int, default=[1000, 10_000, 50_000])
    parser.add_argument("--width", type=int, default=384)
    parser.add_argument("--classes", type=int, default=10)
    parser.add_argument("--only", nargs="+")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for items in arguments.items:
            in_a_process(save_data, items, arguments.width, arguments.classes)
            print(f"{items:,} items")
            for name in arguments.only or COMMANDS:
                print(f"  command {name}: {through_command(COMMANDS[name])}", flush=True)
            print(f"  report: {Path('run/report.html').stat().st_size / 1e6:.1f} MB")
            if not arguments.only:
                in_a_process(through_python)


if __name__ == "__main__":
    main()
