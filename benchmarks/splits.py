"""What the benchmarks share: label draws, and running the command."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from fewlabel.data.images import decode
from fewlabel.data.sources import read


def read_images(path, limit=None, side=32):
    items = read(path)
    number = {name: index for index, name in enumerate(items.classes)}
    pixels = np.stack([decode(source, side) for source in items.content[:limit]])
    return pixels, np.array([number[name] for name in items.labels[:limit]])


def draw_labels(truth, draw, per_class=4):
    """`truth` with -1 in place of all but a few random items of each class."""
    rng, given = np.random.default_rng(draw), np.full(len(truth), -1)
    for label in np.unique(truth):
        given[rng.choice(np.flatnonzero(truth == label), per_class, replace=False)] = label
    return given


def fit_command(data, out, *options):
    """A run's metrics, with the seconds that the whole process took."""
    began = time.perf_counter()
    command = [sys.executable, "-m", "fewlabel", "fit", data, "--out", out, "--overwrite", *map(str, options)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return json.loads(Path(out, "metrics.json").read_text()) | {"process_seconds": time.perf_counter() - began}


def summary(fractions):
    percent = 100 * np.array(fractions)
    each = ", ".join(f"{value:.2f}" for value in percent)
    return f"{percent.mean():.2f} ± {percent.std(ddof=1) if len(percent) > 1 else 0:.2f} ({each})"


def print_results(name, runs):
    seconds = ", ".join(f"{run['process_seconds']:.1f}" for run in runs)
    print(f"{name}: {summary([run['test']['accuracy'] for run in runs])}")
    print(f"  labels alone: {summary([run['labels_only']['accuracy'] for run in runs])}")
    held = [run["estimate"]["low"] <= run["test"]["accuracy"] <= run["estimate"]["high"] for run in runs]
    print(f"  estimate: {summary([run['estimate']['accuracy'] for run in runs])}; interval holds in {sum(held)}")
    print(f"  seconds: {seconds}; steps: {[run['steps'] for run in runs]}", flush=True)
