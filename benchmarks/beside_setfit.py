"""Accuracy and time beside SetFit, with the same encoder and labels. It needs the package setfit.

python benchmarks/beside_setfit.py TRAIN.csv [--test TEST.csv] [--per-class 4] [--draws 0 1]

Without --test, a fixed fifth is held out. Our time includes embedding the whole pool, with an empty cache.
"""

import argparse
import os
import tempfile
import time

import numpy as np
from splits import draw_labels

import fewlabel
from fewlabel.data.sources import read


def with_setfit(encoder, texts, given, test_texts, draw):
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    known = np.flatnonzero(given >= 0)
    labeled = Dataset.from_dict({"text": [texts[row] for row in known], "label": given[known]})
    model = SetFitModel.from_pretrained(encoder)
    # The paper's recipe: 20 pairs of each kind for each label, and one epoch.
    recipe = TrainingArguments(
        num_iterations=20, seed=draw, save_strategy="no", report_to="none", show_progress_bar=False
    )
    Trainer(model, recipe, labeled).train()
    return np.asarray(model.predict(test_texts))


def with_fewlabel(encoder, texts, given, test_texts, draw):
    return np.array(fewlabel.fit((texts, given), encoder=encoder, seed=draw).predict(test_texts), dtype=int)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--test")
    parser.add_argument("--per-class", type=int, default=4)
    parser.add_argument("--draws", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    arguments = parser.parse_args()
    items = read(arguments.data)
    if arguments.test:
        test = read(arguments.test)
    else:
        order = np.random.default_rng(0).permutation(len(items))
        test, items = (items.take(rows.tolist()) for rows in np.split(order, [len(items) // 5]))
    for draw in arguments.draws:
        given = draw_labels(items.class_numbers(items.classes), draw, arguments.per_class)
        for classify in (with_setfit, with_fewlabel):
            with tempfile.TemporaryDirectory() as os.environ["FEWLABEL_CACHE"]:
                os.chdir(os.environ["FEWLABEL_CACHE"])
                began = time.perf_counter()
                right = classify(arguments.encoder, items.content, given, test.content, draw) == test.class_numbers(
                    items.classes
                )
                print(
                    f"draw {draw}, {classify.__name__}: {right.mean():.1%} in {time.perf_counter() - began:.0f} s",
                    flush=True,
                )


if __name__ == "__main__":
    main()
