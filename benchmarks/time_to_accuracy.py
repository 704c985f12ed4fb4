"""What semilearn reaches from scratch in 40 minutes, beside what our defaults reach in a tenth of that.

python benchmarks/time_to_accuracy.py CIFAR10_FOLDER [--usb-python PYTHON_WITH_SEMILEARN]
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from splits import draw_labels, fit_command, read_images


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--usb-python")
    parser.add_argument("--minutes", type=float, default=40)
    parser.add_argument("--our-minutes", type=float, nargs="*", default=[4])
    parser.add_argument("--per-class", type=int, default=25)
    parser.add_argument("--draw", type=int, default=0)
    arguments = parser.parse_args()
    x, y = read_images(arguments.data / "train*.parquet", 10_000)
    test_x, test_y = read_images(arguments.data / "test*.parquet")
    given = draw_labels(y, arguments.draw, arguments.per_class)

    with tempfile.TemporaryDirectory() as name:
        train, test, both = (Path(name, f"{part}.npz") for part in ("train", "test", "both"))
        if arguments.usb_python:
            np.savez(both, x=x, y=y, given=given, test_x=test_x, test_y=test_y)
            command = [arguments.usb_python, Path(__file__).with_name("usb.py"), "train", both]
            accuracy, steps = subprocess.check_output([*command, str(60 * arguments.minutes)], text=True).split()[-2:]
            print(f"semilearn, {arguments.minutes:g} minutes: {float(accuracy):.2%} after {steps} steps", flush=True)
        np.savez(train, x=x, y=given)
        np.savez(test, x=test_x, y=test_y)
        for minutes in arguments.our_minutes:
            run = fit_command(train, Path(name, "run"), "--train", "scratch", "--time", f"{minutes}m", "--test", test)
            accuracy, alone = run["test"]["accuracy"], run["labels_only"]["accuracy"]
            print(f"fewlabel, {run['process_seconds']:.0f} s: {accuracy:.2%} (labels alone {alone:.2%})", flush=True)


if __name__ == "__main__":
    main()
