"""What `--encoder large` gains and costs, on the first items of some of the yardstick's data sets.

python benchmarks/large_encoder.py YARDSTICK_DATA cifar10=2000 reviews=1000
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np

import fewlabel
from fewlabel.bench.splits import first_of_each_class
from fewlabel.bench.yardstick.conditions import CONDITIONS
from fewlabel.bench.yardstick.runner import FIRST_DRAW, labeled_as
from fewlabel.bench.yardstick.tasks import TASKS
from fewlabel.common.progress import Reporter
from fewlabel.fitting.embed import default_vectors

TIMED = 64


def rate(items, encoder):
    """Items per second with an empty cache. The time to embed one item is taken for the time to load."""
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        before, os.environ["FEWLABEL_CACHE"] = os.environ.get("FEWLABEL_CACHE", ""), folder
        for rows in ([0], [1], range(2, 3 + TIMED)):
            began = time.perf_counter()
            default_vectors(items.take(rows), Reporter(), encoder)
            seconds.append(time.perf_counter() - began)
        os.environ["FEWLABEL_CACHE"] = before
    return TIMED / (seconds[2] - seconds[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("datasets", nargs="+", metavar="NAME=ITEMS")
    arguments = parser.parse_args()
    for name, count in (entry.split("=") for entry in arguments.datasets):
        items = TASKS[name].load(arguments.data)
        items = items.take(first_of_each_class(items.class_numbers(items.classes), int(count)).tolist())
        condition, truth = CONDITIONS["10" if items.kind == "texts" else "4"], items.class_numbers(items.classes)
        for encoder in (None, "large"):
            scores = []
            for seed in range(5):
                draw = condition.draw(truth, FIRST_DRAW + seed)
                labels = fewlabel.fit(labeled_as(items, draw), encoder=encoder, seed=seed).table["label"]
                scores.append(100 * (np.array(labels, int) == draw.truth)[draw.given < 0].mean())
            figures = f"{np.mean(scores):.1f} ± {np.std(scores, ddof=1):.1f}, {rate(items, encoder):.1f} items/s"
            print(f"{name}, {len(items):,} items, {encoder or 'default'}: {figures}", flush=True)


if __name__ == "__main__":
    main()
