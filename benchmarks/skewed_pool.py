"""What each alignment target does on a balanced pool and on one skewed 20:1, with 4 labels per class.

python benchmarks/skewed_pool.py [LABELED_IMAGES ...]

The figure is the accuracy on the pool, whose true labels are hidden from training. Digits are always included.
"""

import argparse

import numpy as np
from sklearn.datasets import load_digits
from splits import draw_labels

import fewlabel
from fewlabel.data.sources import read
from fewlabel.device import keep_freed_memory
from fewlabel.modes.pretrained import PretrainedSettings, find_adapter
from fewlabel.progress import Reporter

CASES = {
    "labels alone": {"method": "supervised"},
    "cgmatch": {"method": "cgmatch"},
    "cgmatch, align=uniform": {"method": "cgmatch", "align": "uniform"},
    "cgmatch, align=none": {"method": "cgmatch", "align": "none"},
    "softmatch": {"method": "softmatch"},
    "fixmatch": {"method": "fixmatch"},
}


def embed(path, limit):
    items = read(path)
    items = items.take(range(min(limit, len(items))))
    items, vectors = find_adapter(items.kind, PretrainedSettings()).vectors(items, Reporter())
    return vectors.numpy(), np.unique(items.labels, return_inverse=True)[1]


def pool_accuracy(x, truth, draw, skew, **settings):
    given, classes, rng = draw_labels(truth, draw), truth.max() + 1, np.random.default_rng([draw, 1])
    share_kept = skew ** (-rng.permutation(classes) / (classes - 1))
    kept = (given >= 0) | (rng.random(len(truth)) < share_kept[truth])
    predicted = np.array(fewlabel.fit((x[kept], given[kept]), seed=draw, **settings).table["label"], dtype=int)
    return 100 * (predicted == truth[kept])[given[kept] < 0].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*")
    parser.add_argument("--items", type=int, default=5000)
    parser.add_argument("--draws", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    keep_freed_memory()
    sets = {"digits": load_digits(return_X_y=True)} | {path: embed(path, arguments.items) for path in arguments.data}
    print("Columns, each balanced and then skewed:", *sets)
    for title, settings in CASES.items():
        cells = [
            [pool_accuracy(*data, draw, skew, **settings) for draw in arguments.draws]
            for data in sets.values()
            for skew in (1, 20)
        ]
        print(title, *(f"{np.mean(cell):.1f} ± {np.std(cell, ddof=1):.1f}" for cell in cells), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
