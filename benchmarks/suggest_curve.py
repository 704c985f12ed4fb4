"""Test accuracy against the number of labels, for labels that `suggest` picks, the least confident and random ones.

python benchmarks/suggest_curve.py DATA_FOLDER [--picture FILE.png]

Each draw starts from the same two random labels per class, and adds two per class in each round.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from splits import draw_labels

import fewlabel
from fewlabel.bench.yardstick.tasks import TASKS
from fewlabel.common.progress import Reporter
from fewlabel.fitting.embed import default_vectors

POOL, TEST = 3000, 1000
PER_CLASS = {"suggest": (4, 6, 8), "least confident": (4, 6, 8), "random": (4, 6, 8, 12, 16)}


def pick(strategy, run, given, count, rng):
    pool = np.flatnonzero(given < 0)
    if strategy == "suggest":
        return np.array(fewlabel.suggest(run, count)["id"], dtype=int)
    if strategy == "random":
        return rng.choice(pool, count, replace=False)
    return pool[np.argsort(np.array(run.table["confidence"])[pool])[:count]]


def curves(x, truth, draw):
    rng, classes = np.random.default_rng(draw), truth.max() + 1
    test, train = np.split(rng.permutation(len(x))[: TEST + max(POOL, 80 * classes)], [TEST])
    test, x, truth = (x[test], truth[test]), x[train], truth[train]
    first = fewlabel.fit((x, start := draw_labels(truth, draw, 2)), seed=draw)
    for strategy, sizes in PER_CLASS.items():
        run, given, accuracies = first, start.copy(), [first.evaluate(test)["accuracy"]]
        for size in sizes:
            rows = pick(strategy, run, given, size * classes - (given >= 0).sum(), rng)
            given[rows] = truth[rows]
            run = fewlabel.fit((x, given), seed=draw)
            accuracies.append(run.evaluate(test)["accuracy"])
        yield strategy, 100 * np.array(accuracies)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--datasets", nargs="+", default=["cifar10", "eurosat", "banking77"])
    parser.add_argument("--draws", nargs="+", type=int, default=[0, 1, 2, 3, 4])
    parser.add_argument("--picture")
    arguments = parser.parse_args()
    figure = Figure((3.4 * len(arguments.datasets), 3), layout="constrained")
    for name, panel in zip(
        arguments.datasets, figure.subplots(1, len(arguments.datasets), squeeze=False)[0], strict=True
    ):
        items, x = default_vectors(TASKS[name].load(arguments.data), Reporter())
        truth = items.class_numbers(items.classes)
        draws = [dict(curves(x.numpy(), truth, draw)) for draw in arguments.draws]
        for strategy, sizes in PER_CLASS.items():
            values = np.array([draw[strategy] for draw in draws])
            panel.plot((2, *sizes), values.mean(0), marker="o", label=strategy)
            cells = (f"{column.mean():.1f} ± {column.std(ddof=1):.1f}" for column in values.T)
            print(f"| {name} | {strategy} | {' | '.join(cells)} |", flush=True)
        panel.set(title=name, xlabel="Labels per class, on average", ylabel="Test accuracy (%)", xticks=(2, *sizes))
        panel.grid(alpha=0.25)
    panel.legend(frameon=False)
    if arguments.picture:
        figure.savefig(arguments.picture, dpi=110)


if __name__ == "__main__":
    main()
