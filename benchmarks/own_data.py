"""Accuracy on texts, recordings or images from a few labels, through the command.

python benchmarks/own_data.py DATA [--test DATA] [--per-class 4] [--draws 0 1 2] [-- OPTIONS OF FIT]

Every item of DATA must be labeled; all but a few labels are hidden. Without --test, a fixed fifth is held out.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from splits import draw_labels, fit_command, print_results

from fewlabel.data.sources import read


def save(items, labels, path):
    inputs = [str(source.resolve()) if isinstance(source, Path) else source for source in items.content]
    pq.write_table(pa.table({"text" if items.kind == "texts" else "file": inputs, "label": labels}), path)
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--test")
    parser.add_argument("--per-class", type=int, default=4)
    parser.add_argument("--draws", nargs="+", type=int, default=[0, 1, 2, 3, 4])
    parser.add_argument("options", nargs="*")
    arguments = parser.parse_intermixed_args()
    items = read(arguments.data)

    with tempfile.TemporaryDirectory() as folder:
        if not (test := arguments.test):
            order = np.random.default_rng(0).permutation(len(items))
            held_out, items = (items.take(rows.tolist()) for rows in np.split(order, [len(items) // 5]))
            test = save(held_out, held_out.labels, Path(folder, "test.parquet"))
        runs = []
        for draw in arguments.draws:
            given = draw_labels(items.class_numbers(items.classes), draw, arguments.per_class)
            labels = [label if number >= 0 else None for label, number in zip(items.labels, given, strict=True)]
            data = save(items, labels, Path(folder, "train.parquet"))
            runs.append(fit_command(data, Path(folder, "run"), "--test", test, "--seed", draw, *arguments.options))
        print_results(Path(arguments.data).name, runs)


if __name__ == "__main__":
    main()
