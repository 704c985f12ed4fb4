"""A first result on real data that needs no download."""

from collections.abc import Iterator
from statistics import mean, stdev

import numpy as np
from sklearn.datasets import load_digits

from fewlabel.data.sources import PathLike
from fewlabel.fitting.fit import fit

METHODS = {"supervised": "Labels alone", "softmatch": "SoftMatch", "cgmatch": "CGMatch", "auto": "auto"}
DRAWS, LABELS_PER_CLASS, TEST_SIZE = 3, 4, 500
DESCRIPTION = (
    f"scikit-learn's 1,797 handwritten digits: {LABELS_PER_CLASS} labels per class, {TEST_SIZE} digits held out "
    f"for the test, and the rest unlabeled. Mean and standard deviation over {DRAWS} random splits."
)


def compare(out: PathLike | None, overwrite: bool) -> Iterator[tuple[str, float, float]]:
    """Each method's name, and the mean and spread of its test accuracy. `out` gets the first run of auto."""
    x, y = load_digits(return_X_y=True)
    for method, title in METHODS.items():
        accuracies = []
        for draw in range(DRAWS):
            test, train = np.split(np.random.default_rng(draw).permutation(len(y)), [TEST_SIZE])
            given = np.full(len(train), -1)
            for digit in np.unique(y):
                given[np.flatnonzero(y[train] == digit)[:LABELS_PER_CLASS]] = digit
            if (method, draw) == ("auto", 0) and out:
                run = fit((x[train], given), out, test=(x[test], y[test]), method=method, overwrite=overwrite)
            else:
                run = fit((x[train], given), method=method, seed=draw)
            accuracies.append(run.evaluate((x[test], y[test]))["accuracy"])
        yield title, mean(accuracies), stdev(accuracies)
