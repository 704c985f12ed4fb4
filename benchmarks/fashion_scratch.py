"""Test accuracy of `--train scratch` on Fashion-MNIST with 4 labels per class.

python benchmarks/fashion_scratch.py FOLDER_OF_IDX_FILES

Debian's dataset-fashion-mnist package has the files.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from splits import draw_labels, fit_command, print_results

from fewlabel.bench.datasets import locate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--time", default="10m")
    parser.add_argument("--methods", nargs="+", default=["auto"])
    parser.add_argument("--draws", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    parts = locate("fashion", Path(arguments.folder), alone=True)()
    (x, truth), (test_x, test_y) = ((np.stack(part.content), part.class_numbers(part.classes)) for part in parts)

    with tempfile.TemporaryDirectory() as folder:
        data, test, out = Path(folder, "train.npz"), Path(folder, "test.npz"), Path(folder, "run")
        np.savez(test, x=test_x, y=test_y)
        options = ["--test", test, "--train", "scratch", "--time", arguments.time]
        for method in arguments.methods:
            runs = []
            for draw in arguments.draws:
                np.savez(data, x=x, y=draw_labels(truth, draw))
                runs.append(fit_command(data, out, *options, "--method", method, "--seed", draw))
                print(f"{method}, draw {draw}: {runs[-1]['test']['accuracy']:.2%}", flush=True)
            print_results(method, runs)


if __name__ == "__main__":
    main()
