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
import torch
import torch.nn.functional as F
from splits import draw_labels, read_images
from torch.nn.modules.module import register_module_forward_hook

import fewlabel
from fewlabel.common.progress import Reporter
from fewlabel.device import keep_freed_memory
from fewlabel.methods.state import CountGap
from fewlabel.models.scaling import PixelScale
from fewlabel.training.views.images import ImageViews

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
    ("softmatch", "float32", {"precision": "float32"}),
    ("softmatch", "published: float32, joint pass", {"precision": "float32", "joint_pass": True}),
]


class Stopwatch(Reporter):
    """Times the steps after the first, and counts their convolutions' operations."""

    operations, timing = 0, False

    @contextmanager
    def job(self, name):
        def report(share):
            self.finished.append(time.perf_counter())
            self.timing = True

        if name.endswith("labels alone"):  # An untrained network looks collapsed, which starts a second run.
            yield lambda share: None
            return
        self.finished = []
        yield report
        self.timing = False

    def count(self, layer, _, output):
        if self.timing and isinstance(layer, torch.nn.Conv2d):
            self.operations += 2 * output.numel() * layer.weight[0].numel() * (3 if output.requires_grad else 1)


def seconds_for(work, repeats=5):
    work()
    began = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - began) / repeats


def arithmetic_limit(dtype):
    """The operations per second of a convolution that suits the hardware."""
    x, weight = (
        torch.randn(shape).to(dtype, memory_format=torch.channels_last)
        for shape in ((16, 256, 16, 16), (256, 256, 3, 3))
    )
    return 2 * x.numel() * 256 * 9 / min(seconds_for(lambda: F.conv2d(x, weight, padding=1)) for _ in range(5))


def overheads(x):
    """Seconds per step for augmentation and for Count-Gap, with the published window."""
    views, ids = ImageViews(torch.from_numpy(x), PixelScale(3), np.random.default_rng(0)), torch.arange(448)
    count_gap, probs = CountGap(50_000, 10, 1000), torch.rand(448, 10)
    augment = seconds_for(lambda: (views("weak", ids[:64]), views("weak", ids), views("strong", ids)))
    return augment, seconds_for(lambda: count_gap(ids, probs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--usb-python", required=True)
    parser.add_argument("--steps", type=int, default=2, help="timed steps, after one that is not timed")
    arguments = parser.parse_args()
    x, y = read_images(arguments.data, limit=500)

    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "images.npz"), x=x, y=y)
        script = [arguments.usb_python, Path(__file__).with_name("usb.py"), "step", path, str(arguments.steps)]
        usb = float(subprocess.run(script, check=True, stdout=subprocess.PIPE, text=True).stdout.split()[-1])
    print(f"semilearn softmatch: {usb:.2f} s")

    augment, count_gap = overheads(x)
    shared = {"train": "scratch", "model": "wrn-28-2", "labeled_batch": 64, "unlabeled_batch": 448}
    for method, title, settings in CASES:
        watch = Stopwatch()
        options = shared | METHODS[method] | settings | {"steps": arguments.steps + 1}
        with register_module_forward_hook(watch.count):
            run = fewlabel.fit((x, draw_labels(y, 0)), method=method, reporter=watch, **options)
        seconds = np.diff(watch.finished).mean()
        limit = arithmetic_limit(getattr(torch, run.settings["precision"]))
        print(
            f"fewlabel {method}, {title}: {seconds:.2f} s, {usb / seconds:.1f}x, "
            f"{watch.operations / arguments.steps / seconds / limit:.0%} of {limit / 1e9:.0f} GFLOP/s; "
            f"augmentation {augment / seconds:.1%}, Count-Gap {count_gap / seconds:.2%}",
            flush=True,
        )
        keep_freed_memory()  # After the first case, as in the command.


if __name__ == "__main__":
    main()
