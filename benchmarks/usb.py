"""semilearn's SoftMatch on given images. The other benchmarks run this in semilearn's own environment.

python benchmarks/usb.py step IMAGES.npz STEPS [UNTIMED_STEPS [CHANGES_AS_JSON]]  prints the seconds per step
python benchmarks/usb.py train IMAGES.npz SECONDS                                 prints the test accuracy and steps
"""

import json
import sys
import tempfile
import time
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np
import torch
import torchvision

ON_GPU = torch.cuda.is_available()
LENGTH = 1024 * 1024
PUBLISHED = {
    **{"algorithm": "softmatch", "net": "wrn_28_2", "net_from_name": False, "use_pretrain": False},
    **{"dataset": "cifar10", "num_classes": 10, "num_labels": 40, "img_size": 32, "crop_ratio": 0.875},
    **{"batch_size": 64, "uratio": 7, "use_cat": True, "amp": False, "num_workers": 1, "ema_m": 0.999},
    **{"optim": "SGD", "lr": 0.03, "momentum": 0.9, "weight_decay": 5e-4, "layer_decay": 1.0},
    **{"epoch": 64, "num_train_iter": LENGTH, "num_eval_iter": LENGTH, "num_log_iter": LENGTH},
    **{"gpu": 0 if ON_GPU else None, "distributed": False, "world_size": 1, "rank": 0},
    **{"use_wandb": False, "use_aim": False},
}
# For a few thousand steps: small batches, and averages that look back over tens of steps.
SHORTENED = {"batch_size": 16, "uratio": 3, "ema_m": 0.97, "ema_p": 0.95, "num_workers": 0}


class WallClockEvent:
    def __init__(self, **_):
        self.moment = time.perf_counter()

    def record(self):
        self.moment = time.perf_counter()

    def elapsed_time(self, other):
        return 1000 * (other.moment - self.moment)


def run(arrays, changes, after_step, prepare=lambda algorithm: None):
    """semilearn assumes CUDA, downloads its data and draws its own labels. Nothing else about it is changed."""

    def cifar10(*_, train, **__):
        x, y = ("x", "y") if train or "test_x" not in arrays else ("test_x", "test_y")
        return SimpleNamespace(data=arrays[x], targets=arrays[y].tolist())

    torchvision.datasets.CIFAR10 = cifar10
    if not ON_GPU:
        torch.Tensor.cuda = lambda tensor, *_, **__: tensor
        torch.cuda.synchronize = lambda *_: None
        torch.cuda.Event = WallClockEvent
    torch.backends.cudnn.benchmark = True  # As its train.py does.
    for tracker in ("wandb", "aim"):  # It imports both, even when they are off.
        sys.modules[tracker] = ModuleType(tracker)
        sys.modules[tracker].__spec__ = ModuleSpec(tracker, None)

    import semilearn
    from semilearn.core.hooks import Hook

    if "given" in arrays:
        split = np.flatnonzero(arrays["given"] >= 0), np.flatnonzero(arrays["given"] < 0)
        semilearn.datasets.utils.sample_labeled_unlabeled_data = lambda *_, **__: split
    hook = Hook()
    hook.after_train_step = after_step
    with tempfile.TemporaryDirectory() as folder:
        config = semilearn.get_config({**PUBLISHED, **changes, "save_dir": folder, "data_dir": folder})
        network = semilearn.get_net_builder(config.net, from_name=False)
        algorithm = semilearn.get_algorithm(config, network, tb_log=None, logger=None)
        if ON_GPU:
            algorithm.model, algorithm.ema_model = algorithm.model.cuda(), algorithm.ema_model.cuda()
        prepare(algorithm)
        algorithm.register_hook(hook, None, "LOWEST")
        algorithm.train()


def step(path, steps, untimed=1, changes="{}"):
    finished = []

    def after_step(algorithm):
        finished.append(time.perf_counter())
        if len(finished) >= int(untimed) + int(steps):
            print(np.diff(finished[int(untimed) - 1 :]).mean())
            sys.exit()

    run(np.load(path), json.loads(changes), after_step)


def train(path, seconds):
    """The clock drives its cosine schedule, so that it ends with the budget."""
    finished = []

    def faster_batchnorm(algorithm):
        for layer in algorithm.model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 0.1

    def after_step(algorithm):
        finished.append(time.perf_counter())
        done = (finished[-1] - finished[0]) / float(seconds)
        algorithm.scheduler.last_epoch = int(done * LENGTH)
        if done >= 1:
            print(algorithm.evaluate("eval")["eval/top-1-acc"], len(finished))
            sys.exit()

    run(np.load(path), SHORTENED, after_step, faster_batchnorm)


if __name__ == "__main__":
    {"step": step, "train": train}[sys.argv[1]](*sys.argv[2:])
