"""Training one method on one data set, for a number of steps or a length of time."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fewlabel.engine.batches import TrainingSet
from fewlabel.engine.budget import seconds_per_prediction, seconds_per_step
from fewlabel.engine.learner import Learner
from fewlabel.engine.loop import Observer, Trained, train
from fewlabel.errors import InputError
from fewlabel.methods import Method, Supervised, Task
from fewlabel.methods.passes import evaluating
from fewlabel.modes import Mode
from fewlabel.network import Network
from fewlabel.plan import Plan
from fewlabel.progress import Reporter


@dataclass(frozen=True)
class Trainer:
    plan: Plan
    mode: Mode
    data: TrainingSet
    rng: np.random.Generator

    @classmethod
    def on(cls, inputs: Tensor, classes: np.ndarray, plan: Plan, mode: Mode) -> Self:
        """`classes` has a class number for each row of `inputs`, or -1 for the pool."""
        rng, labels = np.random.default_rng(plan.settings.seed), torch.from_numpy(classes)
        views = mode.training_views(inputs, labels, rng)
        labels = labels.to(views.device)
        labeled, pool = (labels >= 0).nonzero()[:, 0], (labels < 0).nonzero()[:, 0]
        return cls(plan, mode, TrainingSet(views, labeled, labels[labeled], pool, int(classes.max()) + 1), rng)

    def learner(self, method: type[Method], options: Mapping[str, Any], steps: int) -> Learner:
        data, settings = self.data, self.plan.settings
        with self.plan.hardware.seeded(settings.seed):
            network, x = self._new_network().to(data.views.device), data.views("plain", data.labeled[:2])
            with torch.no_grad(), evaluating(network), self.plan.hardware.autocast():
                outputs = network.outputs(x)
            if outputs.logits.shape != (len(x), data.num_classes):
                raise InputError(
                    f"The network gives {tuple(outputs.logits.shape[1:])} numbers for each item. "
                    f"Make it give {data.num_classes}, one for each class."
                )
            task = Task(
                data.num_classes,
                len(data.pool),
                steps,
                settings.unlabeled_batch,
                labels=data.labels.tolist(),
                features=outputs.features.shape[1],
                feature_map=outputs.feature_map.shape[1],
                images=x.ndim == 4,
            )
            return Learner(network, method(task, **options), settings, self.plan.hardware)

    def _new_network(self) -> Network:
        return self.mode.network(self.data.num_classes, self.plan.own_network, self.data)

    def prepare(self, end: float | None, predictions: int, reporter: Reporter) -> tuple[Learner, float | None]:
        """The plan's learner, and the time to stop it so that `predictions` items are labeled by `end`."""
        method, options = self.plan.method, self.plan.options
        if end is None:
            return self.learner(method, options, self.plan.settings.steps or self.mode.default_steps), None
        spare = self.learner(method, options, self.mode.default_steps)
        step = seconds_per_step(spare, self.data, self.rng, end)
        deadline = end - predictions * seconds_per_prediction(spare, self.data)
        steps = int((deadline - time.monotonic()) / step)
        if steps < self.mode.fewest_steps:
            reporter.note(f"--time is too short, so the run will be late: it takes {self.mode.fewest_steps} steps.")
            return self.learner(method, options, self.mode.fewest_steps), None
        return self.learner(method, options, steps), deadline

    def labels_only(self, end: float | None, reporter: Reporter) -> Network:
        """The same network trained without the pool, in at most a tenth of the time that is left."""
        steps = min(self.plan.settings.steps or self.mode.labels_only_steps, self.mode.labels_only_steps)
        if end is not None:
            step = seconds_per_step(self.learner(Supervised, {}, steps), self.data, self.rng, end)
            steps = min(steps, max(int((end - time.monotonic()) / 10 / step), self.mode.fewest_steps))
        # Rewinding the random stream leaves the main run the same with and without a test set.
        state = self.rng.bit_generator.state
        trained = self.run(self.learner(Supervised, {}, steps), "Training on the labels alone", reporter)
        self.rng.bit_generator.state = state
        return trained.learner.average

    def run(
        self,
        learner: Learner,
        title: str,
        reporter: Reporter,
        deadline: float | None = None,
        observe: Observer | None = None,
    ) -> Trained:
        # Another seed than the first network's, so that a method that restarts gets new weights.
        with reporter.job(title) as report, self.plan.hardware.seeded(self.plan.settings.seed + 1):
            parts = self.data, self.rng, self.mode.estimate_mix, self._new_network
            return train(learner, *parts, deadline=deadline, report=report, observe=observe)
