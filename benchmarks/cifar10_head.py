"""Test accuracy and whole-process time of `--train head` with 4 labels per class.

python benchmarks/cifar10_head.py TRAIN.parquet TEST.parquet

The first run fills the embedding cache, so run it twice for the cached times.
"""

import argparse
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from splits import draw_labels, fit_command, print_results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--items", type=int, default=5000)
    parser.add_argument("--methods", nargs="+", default=["auto", "cgmatch", "softmatch"])
    parser.add_argument("--draws", nargs="+", type=int, default=[0, 1, 2, 3, 4])
    parser.add_argument("options", nargs="*", help="options of fit, after --")
    arguments = parser.parse_intermixed_args()
    table = pq.read_table(arguments.train).slice(0, arguments.items)

    with tempfile.TemporaryDirectory() as folder:
        data, out = Path(folder, "train.parquet"), Path(folder, "run")
        for method in arguments.methods:
            runs = []
            for draw in arguments.draws:
                given = pa.array(draw_labels(table["label"].to_numpy(), draw))
                pq.write_table(table.set_column(table.column_names.index("label"), "label", given), data)
                runs.append(
                    fit_command(
                        data, out, "--test", arguments.test, "--method", method, "--seed", draw, *arguments.options
                    )
                )
            print_results(method, runs)


if __name__ == "__main__":
    main()
