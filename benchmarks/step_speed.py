"""Seconds per WRN-28-2 step at 64 + 448, whole loop, beside semilearn 0.3.2.

python benchmarks/step_speed.py CIFAR10.parquet --usb-python PYTHON_WITH_SEMILEARN
"""

import argparse
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from splits import draw_labels, read_images

import fewlabel
from fewlabel.device import keep_freed_memory
from fewlabel.progress import Reporter

# Settings that stop an untrained network from looking fast by rejecting items: FixMatch accepts them all,
# and in CGMatch every item below the mean confidence is ambiguous, which is the costliest kind.
METHODS = {
    "softmatch": {},
    "fixmatch": {"threshold": 0},
    "cgmatch": {"warmup_steps": 0, "momentum": 0},
}
CASES = [
    ("softmatch", "default, with the allocator left alone", {}),
    *((method, "default", {}) for method in METHODS),
    *((method, "float32", {"precision": "float32"}) for method in METHODS),
    ("softmatch", "float32, joint pass", {"precision": "float32", "joint_pass": True}),
]


class Stopwatch(Reporter):
    @contextmanager
    def job(self, name):
        self.finished = []
        yield lambda share: self.finished.append(time.perf_counter())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--usb-python", required=True)
    parser.add_argument("--steps", type=int, default=4, help="timed steps, after one that is not timed")
    arguments = parser.parse_args()
    x, y = read_images(arguments.data, limit=3000)

    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "images.npz"), x=x, y=y)
        script = [arguments.usb_python, Path(__file__).with_name("usb.py"), "step", path, str(arguments.steps)]
        usb = float(subprocess.run(script, check=True, stdout=subprocess.PIPE, text=True).stdout.split()[-1])
    print(f"semilearn softmatch: {usb:.2f} s")

    shared = {"train": "scratch", "model": "wrn-28-2", "labeled_batch": 64, "unlabeled_batch": 448}
    for method, title, settings in CASES:
        watch = Stopwatch()
        options = shared | METHODS[method] | settings | {"steps": arguments.steps + 1}
        fewlabel.fit((x, draw_labels(y, 0)), method=method, reporter=watch, **options)
        seconds = np.diff(watch.finished).mean()
        print(f"fewlabel {method}, {title}: {seconds:.2f} s, {usb / seconds:.1f}x", flush=True)
        keep_freed_memory()  # After the first case, as in the command.


if __name__ == "__main__":
    main()
