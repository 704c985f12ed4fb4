"""Seconds per step of semilearn's SoftMatch on a CPU. `step_speed.py` runs this in semilearn's own environment."""

import sys
import tempfile
import time
from types import SimpleNamespace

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


def main(images_path, steps):
    # semilearn assumes CUDA and downloads its data. Nothing else about it is changed.
    arrays = np.load(images_path)
    torchvision.datasets.CIFAR10 = lambda *_, **__: SimpleNamespace(data=arrays["x"], targets=arrays["y"].tolist())
    torch.Tensor.cuda = lambda tensor, *_, **__: tensor
    torch.cuda.synchronize = lambda *_: None
    torch.cuda.Event = WallClockEvent

    import semilearn
    from semilearn.core.hooks import Hook

    class Stopwatch(Hook):
        def before_run(self, algorithm):
            self.finished = []

        def after_train_step(self, algorithm):
            self.finished.append(time.perf_counter())
            if len(self.finished) > steps:
                print(np.diff(self.finished).mean())
                sys.exit()

    recipe = {
        **{"algorithm": "softmatch", "net": "wrn_28_2", "net_from_name": False, "use_pretrain": False},
        **{"dataset": "cifar10", "num_classes": 10, "num_labels": 40, "img_size": 32, "crop_ratio": 0.875},
        **{"batch_size": 64, "uratio": 7, "use_cat": True, "amp": False, "num_workers": 1, "ema_m": 0.999},
        **{"optim": "SGD", "lr": 0.03, "momentum": 0.9, "weight_decay": 5e-4, "layer_decay": 1.0},
        **{"epoch": 1, "num_train_iter": 1024, "num_eval_iter": 1024, "num_log_iter": 256},
        **{"gpu": None, "distributed": False, "world_size": 1, "rank": 0, "use_wandb": False, "use_aim": False},
    }
    with tempfile.TemporaryDirectory() as folder:
        config = semilearn.get_config({**recipe, "save_dir": folder, "data_dir": folder})
        network = semilearn.get_net_builder(config.net, from_name=False)
        algorithm = semilearn.get_algorithm(config, network, tb_log=None, logger=None)
        algorithm.register_hook(Stopwatch(), None, "LOWEST")
        algorithm.train()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
