"""Measuring this machine, to turn a length of time into a number of steps."""

import time

import numpy as np
import torch

from fewlabel.device import processes
from fewlabel.device.hardware import fastest_kernels
from fewlabel.training.batches import Batches, TrainingSet
from fewlabel.training.capture import REHEARSALS
from fewlabel.training.learner import Learner
from fewlabel.training.views import apply


@fastest_kernels()
def seconds_per_step(learner: Learner, data: TrainingSet, rng: np.random.Generator, end: float) -> float:
    """Time steps for a small share of the time until `end`. This trains `learner`, so it must be a spare one."""
    allowance = min((end - time.monotonic()) / 50, 1)
    settings, hardware = learner.settings, learner.hardware
    stream = Batches(data, learner.method.views, settings.labeled_batch, settings.unlabeled_batch, rng)
    finished: list[float] = []
    state = rng.bit_generator.state
    with hardware.seeded(settings.seed), processes.alone():
        while (
            len(finished) < (2 + 2 * REHEARSALS if settings.cuda_graph else 2) or finished[-1] - finished[0] < allowance
        ):
            learner.step(next(stream), 0.5)
            hardware.wait()
            finished.append(time.monotonic())
    rng.bit_generator.state = state  # How many steps fitted must not show in the run.
    return float(np.median(np.diff(finished)))


def seconds_per_prediction(learner: Learner, data: TrainingSet) -> float:
    sample = torch.cat([data.pool[:512], data.labeled[:512]])[:512]
    began = time.monotonic()
    apply(learner.average, data.views, "plain", sample, learner.hardware)
    learner.hardware.wait()
    return (time.monotonic() - began) / len(sample)
