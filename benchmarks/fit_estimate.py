"""Fits the coefficients in fewlabel/methods/auto/estimate.py, on random tasks from the yardstick's tuning data sets.

python benchmarks/fit_estimate.py YARDSTICK_DATA FASHION_MNIST_FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from fewlabel.bench.datasets import locate
from fewlabel.bench.yardstick.conditions import Condition
from fewlabel.bench.yardstick.tasks import TASKS, embedded
from fewlabel.methods.auto.estimate import ABOVE, BELOW, Terms
from fewlabel.methods.auto.survey import survey
from fewlabel.models.scaling import FeatureScale

FIRST_SEED = 1000


def random_task(x, truth, rng):
    """Some of the classes, or now and then classes that cut across the clusters, under a random condition."""
    if rng.random() < 0.08:
        position = (x @ torch.pca_lowrank(x[:1000], 12)[2][:, 4:].sum(1)).numpy()
        truth = np.searchsorted(np.quantile(position, np.linspace(0, 1, rng.integers(3, 6))[1:-1]), position)
    elif truth.max() > 4 and rng.random() < (0.7 if truth.max() > 10 else 0.25):
        kept = np.isin(truth, rng.permutation(truth.max() + 1)[: rng.integers(2, min(truth.max(), 50))])
        x, truth = x[kept], np.unique(truth[kept], return_inverse=True)[1]
    labels, kind = int(rng.choice([1, 1, 2, 4, 4, 4, 4, 4, 8, 12, 25, 25, 40])), rng.integers(10)
    special = [{"foreign": 0.3 * (truth.max() > 2)}, {"wrong": 0.1 * (labels > 1)}, {"label_skew": labels}]
    special += [{"groups": 3 * (truth.max() > 4 and labels > 2)}, *[{}] * 6]
    skew, pool = 1 if rng.random() < 0.55 else 100 ** rng.random(), int(rng.choice([100, 500, 1500, 2500, 2500]))
    return x, Condition(labels, skew, pool=pool, **special[kind]).draw(truth, rng.integers(FIRST_SEED, 2**31))


def surveyed(x, draw):
    x, given = x[draw.rows], torch.from_numpy(draw.given)
    found = survey(FeatureScale(x.shape[1]).fit(x, given)(x), given[given >= 0])
    right = (found.probs.argmax(1).numpy() == draw.truth)[(draw.given < 0) & (draw.truth >= 0)]
    return Terms.of(found), np.arcsin(right.mean() ** 0.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("fashion", type=Path)
    parser.add_argument("--tasks", type=int, default=640)
    arguments = parser.parse_args()
    datasets = [embedded(task.load(arguments.data)) for task in TASKS.values() if not task.held_out]
    fashion = locate("fashion", arguments.fashion, alone=True)()[1]
    datasets.append(
        (torch.tensor(np.stack(fashion.content)).flatten(1).float(), fashion.class_numbers(fashion.classes))
    )
    torch.manual_seed(FIRST_SEED)
    rng = np.random.default_rng(FIRST_SEED)
    rows = [surveyed(*random_task(*datasets[task % len(datasets)], rng)) for task in range(arguments.tasks)]
    terms = Terms(*map(torch.stack, zip(*(row[0] for row in rows), strict=True)))
    angles = torch.tensor([row[1] for row in rows]).float()

    prior, log_error = (torch.zeros(part.shape[1], requires_grad=True) for part in terms[:2])
    optimizer = torch.optim.LBFGS([prior, log_error], max_iter=500, line_search_fn="strong_wolfe")

    def loss():
        """Student's t, since a few tasks go far worse than any sign shows."""
        optimizer.zero_grad()
        angle, error = terms.predict(prior, log_error)
        value = (3 * torch.log1p(0.3 * ((angles - angle) / error).square()) + error.log()).mean()
        (value := value + 0.002 * (prior[1:].square().sum() + log_error[1:].square().sum())).backward()
        return value

    optimizer.step(loss)
    angle, error = terms.predict(prior, log_error)
    held = ((angles > angle - BELOW * error) & (angles < angle + ABOVE * error)).float()
    for name, values in (("PRIOR", prior), ("LOG_ERROR", log_error)):
        print(f"{name} = {tuple(round(value, 3) for value in values.tolist())}")
    print("Share of intervals that hold, by data set:", held.view(-1, len(datasets)).mean(0))


if __name__ == "__main__":
    main()
