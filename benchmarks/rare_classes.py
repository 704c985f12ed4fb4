"""The default method on skewed pools: its accuracy, and the precision, confidence and recall of the rare classes.

python benchmarks/rare_classes.py [DATA ...] [--skews 1 3 20] [--draws 10]

DATA is `cancer`, `gaussians`, or an .npz file of features `x` and classes `y`. Each class gets 4 labels. A skew of 1
keeps the data's own mix. A class is rare if it has under a quarter of an equal share.
"""

import argparse

import numpy as np
from sklearn.datasets import load_breast_cancer

import fewlabel
from fewlabel.bench.yardstick.conditions import Condition
from fewlabel.bench.yardstick.runner import FIRST_DRAW


def load(name):
    if name == "cancer":
        return load_breast_cancer(return_X_y=True)
    if name == "gaussians":
        truth = np.arange(2000) % 2
        return np.random.default_rng(0).normal(size=(2000, 12)) + truth[:, None], truth
    return np.load(name)["x"], np.load(name)["y"]


def measure(x, draw):
    run, pool = fewlabel.fit((x[draw.rows], draw.given)), draw.given < 0
    guesses, truth = np.array(run.table["label"], dtype=int)[pool], draw.truth[pool]
    rare = np.bincount(truth, minlength=len(run.classes)) < len(truth) / len(run.classes) / 4
    right, called = guesses == truth, rare[guesses]
    scores = {"accuracy": right.mean(), "warned": any("rare" in warning for warning in run.metrics["warnings"])}
    if rare.any():
        scores["recall"] = right[rare[truth]].mean()
    if called.any():
        scores["precision"] = right[called].mean()
        scores["confidence"] = np.array(run.table["confidence"])[pool][called].mean()
        scores["gap"] = abs(scores["confidence"] - scores["precision"])
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", default=["cancer", "gaussians"])
    parser.add_argument("--skews", nargs="+", type=float, default=[1, 3, 20])
    parser.add_argument("--draws", type=int, default=10)
    arguments = parser.parse_args()
    for name in arguments.data:
        x, truth = load(name)
        for skew in arguments.skews:
            draws = (Condition(pool_skew=skew).draw(truth, FIRST_DRAW + seed) for seed in range(arguments.draws))
            runs = [measure(x, draw) for draw in draws]
            columns = {key: [100 * run[key] for run in runs if key in run] for key in max(runs, key=len)}
            figures = (f"{key} {np.mean(values):.1f} ± {np.std(values, ddof=1):.1f}" for key, values in columns.items())
            print(f"{name} {skew:g}:1", *figures, sep=", ", flush=True)


if __name__ == "__main__":
    main()
