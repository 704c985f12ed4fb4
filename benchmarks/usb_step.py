"""Seconds per step of semilearn's SoftMatch. The other benchmarks run this in semilearn's own environment.

python benchmarks/usb_step.py IMAGES.npz STEPS [UNTIMED_STEPS [CHANGES_AS_JSON]]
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


class WallClockEvent:
    def __init__(self, **_):
        self.moment = time.perf_counter()

    def record(self):
        self.moment = time.perf_counter()

    def elapsed_time(self, other):
        return 1000 * (other.moment - self.moment)


def main(images_path, steps, untimed=1, changes="{}"):
    # semilearn assumes CUDA and downloads its data. Nothing else about it is changed.
    arrays = np.load(images_path)
    torchvision.datasets.CIFAR10 = lambda *_, **__: SimpleNamespace(data=arrays["x"], targets=arrays["y"].tolist())
    if not (on_gpu := torch.cuda.is_available()):
        torch.Tensor.cuda = lambda tensor, *_, **__: tensor
        torch.cuda.synchronize = lambda *_: None
        torch.cuda.Event = WallClockEvent
    torch.backends.cudnn.benchmark = True  # As its train.py does.
    for tracker in ("wandb", "aim"):  # It imports both, even when they are off.
        sys.modules[tracker] = ModuleType(tracker)
        sys.modules[tracker].__spec__ = ModuleSpec(tracker, None)

    import semilearn
    from semilearn.core.hooks import Hook

    class Stopwatch(Hook):
        def before_run(self, algorithm):
            self.finished = []

        def after_train_step(self, algorithm):
            self.finished.append(time.perf_counter())
            if len(self.finished) >= int(untimed) + int(steps):
                print(np.diff(self.finished[int(untimed) - 1 :]).mean())
                sys.exit()

    recipe = {
        **{"algorithm": "softmatch", "net": "wrn_28_2", "net_from_name": False, "use_pretrain": False},
        **{"dataset": "cifar10", "num_classes": 10, "num_labels": 40, "img_size": 32, "crop_ratio": 0.875},
        **{"batch_size": 64, "uratio": 7, "use_cat": True, "amp": False, "num_workers": 1, "ema_m": 0.999},
        **{"optim": "SGD", "lr": 0.03, "momentum": 0.9, "weight_decay": 5e-4, "layer_decay": 1.0},
        **{"epoch": 1, "num_train_iter": 1024, "num_eval_iter": 1024, "num_log_iter": 256},
        **{
            "gpu": 0 if on_gpu else None,
            "distributed": False,
            "world_size": 1,
            "rank": 0,
            "use_wandb": False,
            "use_aim": False,
        },
    }
    with tempfile.TemporaryDirectory() as folder:
        config = semilearn.get_config({**recipe, **json.loads(changes), "save_dir": folder, "data_dir": folder})
        network = semilearn.get_net_builder(config.net, from_name=False)
        algorithm = semilearn.get_algorithm(config, network, tb_log=None, logger=None)
        if on_gpu:
            algorithm.model, algorithm.ema_model = algorithm.model.cuda(), algorithm.ema_model.cuda()
        algorithm.register_hook(Stopwatch(), None, "LOWEST")
        algorithm.train()


if __name__ == "__main__":
    main(*sys.argv[1:])
