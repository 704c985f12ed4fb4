"""Fits the coefficients in fewlabel/methods/auto/estimate.py, on random tasks from the yardstick's tuning data sets.

python benchmarks/fit_estimate.py YARDSTICK_DATA MORE_TABLES

MORE_TABLES holds CSV files with a column `label`. The shipped coefficients had 24 of the KEEL repository's.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from fewlabel.bench.yardstick.conditions import Condition
from fewlabel.bench.yardstick.runner import labeled_as
from fewlabel.bench.yardstick.tasks import TASKS
from fewlabel.common.progress import Reporter
from fewlabel.data.sources import read
from fewlabel.fitting.embed import embed_items
from fewlabel.methods.auto.estimate import ABOVE, BELOW, Terms
from fewlabel.training.plan import Choices

FIRST_SEED = 1000


def random_task(items, rng):
    """Some of the classes, under a random condition."""
    truth = items.class_numbers(items.classes)
    if truth.max() > 4 and rng.random() < (0.6 if truth.max() > 10 else 0.25):
        kept = np.flatnonzero(np.isin(truth, rng.permutation(truth.max() + 1)[: rng.integers(2, min(truth.max(), 50))]))
        items, truth = items.take(kept.tolist()), np.unique(truth[kept], return_inverse=True)[1]
    labels, kind = int(rng.choice([1, 2, 4, 4, 4, 4, 8, 10, 10, 25])), rng.integers(10)
    labels = min(labels, max(np.bincount(truth).min() // 2, 1))
    special = [{"foreign": 0.3 * (truth.max() > 2)}, {"wrong": 0.1 * (labels > 1)}, {"label_skew": labels}]
    special += [{"groups": 3 * (truth.max() > 4 and labels > 2)}, *[{}] * 3]
    special += [{"at_random": min(int(count * (truth.max() + 1) ** 0.5), len(truth) // 3)} for count in (20, 40, 100)]
    skew = 1 if rng.random() < 0.65 or kind > 6 else 100 ** rng.random()
    condition = Condition(labels, skew, pool=int(rng.choice([100, 500, 1000, 1500, 2000])), **special[kind])
    return items, condition.draw(truth, rng.integers(FIRST_SEED, 2**31))


def surveyed(items, draw):
    """The findings, and the accuracy of their guesses."""
    choices = Choices.check("auto", "head", {})
    found = embed_items(labeled_as(items, draw), None, choices, 0, Reporter(), copies_once=True).survey(choices)
    truth = draw.truth[found.sample.pool]
    return found, (found.revised.pool_probs.argmax(1).numpy() == truth)[truth >= 0].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", type=Path)
    arguments = parser.parse_args()
    datasets = {name: task.load(arguments.data) for name, task in TASKS.items() if not task.held_out}
    datasets = [*datasets.items(), *((path.stem, read(path)) for path in sorted(arguments.tables.glob("*.csv")))]
    rows = []
    for name, items in datasets:
        rng = np.random.default_rng([FIRST_SEED, *name.encode()])
        for _ in range(14 if items.kind == "features" else 24):
            found, accuracy = surveyed(*random_task(items, rng))
            rows.append((Terms.of(found.survey, found.revised), np.arcsin(accuracy**0.5)))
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
    print(f"{held.mean():.0%} of the intervals of {len(rows)} tasks hold.")


if __name__ == "__main__":
    main()
