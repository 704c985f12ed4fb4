"""Training one method on one data set, for a number of steps or a length of time."""

import copy
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor

from fewlabel.common.errors import InputError
from fewlabel.common.progress import Reporter
from fewlabel.data.selection import Selection
from fewlabel.device import processes
from fewlabel.device.memory import return_freed_memory
from fewlabel.methods import Method, Task
from fewlabel.methods.passes import evaluating
from fewlabel.models.network import Network
from fewlabel.training.batches import TrainingSet
from fewlabel.training.budget import seconds_per_prediction, seconds_per_step
from fewlabel.training.checkpoints import Checkpoints, State
from fewlabel.training.learner import Learner
from fewlabel.training.loop import Loop, Observer, Watchers
from fewlabel.training.modes import Mode
from fewlabel.training.plan import Plan
from fewlabel.training.views import apply


class Informant(Protocol):
    """Tells a method about the pool, once in a run."""

    @property
    def mix(self) -> Tensor | None: ...

    def inform(self, method: Method, learned: Callable[[np.ndarray], Tensor]) -> None: ...


@dataclass(frozen=True)
class Trainer:
    plan: Plan
    mode: Mode
    data: TrainingSet
    informant: Informant
    rng: np.random.Generator
    start: Network | None = None
    """What new networks are copies of, in place of the mode's."""

    @classmethod
    def on(cls, inputs: Tensor, selection: Selection, plan: Plan, mode: Mode, informant: Informant) -> Self:
        rng = np.random.default_rng(plan.settings.seed)
        views = mode.views(inputs, selection.in_order()[0], plan.settings, rng)
        labeled, labels, pool = (torch.from_numpy(part).to(views.device) for part in vars(selection).values())
        return cls(plan, mode, TrainingSet(views, labeled, labels, pool, selection.num_classes), informant, rng)

    def learner(self, steps: int) -> Learner:
        data, plan = self.data, self.plan
        return_freed_memory()
        with plan.hardware.seeded(plan.settings.seed):
            network, x = self._new_network().to(data.views.device), data.views("plain", data.labeled[:2])
            with torch.no_grad(), evaluating(network), plan.hardware.autocast():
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
                plan.settings.unlabeled_batch,
                labels=data.labels.tolist(),
                features=outputs.features.shape[1],
                feature_map=outputs.feature_map.shape[1],
                images=x.ndim == 4,
                fixed_features=self.mode.fixed_features,
            )
            return Learner(network, plan.method(task, **plan.options), plan.settings, plan.hardware)

    def _new_network(self) -> Network:
        if own := self.plan.own_network:
            return self.mode.pipeline.network(self.data.num_classes, own)
        return copy.deepcopy(self.start) if self.start else self.mode.network(self.data, self.plan.settings)

    def prepare(
        self, end: float | None, predictions: int, reporter: Reporter, resumed: State | None = None
    ) -> tuple[Learner, float | None]:
        """The plan's learner, and the time to stop it so that `predictions` items are labeled by `end`."""
        mode = self.mode
        if end is None:
            return self.learner(self.plan.settings.steps or mode.default_steps), None
        spare = self.learner(mode.default_steps)
        step = seconds_per_step(spare, self.data, self.rng, end) / (1 if mode.fixed_features else processes.size())
        deadline = end - predictions * seconds_per_prediction(spare, self.data)
        if resumed:
            now, left = time.monotonic(), 1 - resumed.values["progress"]
            return self.learner(resumed.values["planned_steps"]), now + left * (deadline - now)
        steps = processes.from_first(int((deadline - time.monotonic()) / step))
        if steps < mode.fewest_steps:
            reporter.note(f"--time is too short, so the run will be late: it takes {mode.fewest_steps} steps.")
            return self.learner(mode.fewest_steps), None
        return self.learner(steps), deadline

    def labels_only(self, end: float | None, reporter: Reporter) -> Network:
        """The same network trained without the pool, in at most a tenth of the time that is left."""
        alone, most = replace(self, plan=self.plan.supervised()), self.mode.labels_only_steps
        steps = min(alone.plan.settings.steps or most, most)
        if end is not None:
            step = seconds_per_step(alone.learner(steps), self.data, self.rng, end)
            affordable = int((end - time.monotonic()) / 10 / step)
            steps = processes.from_first(min(steps, max(affordable, self.mode.fewest_steps)))
        # Rewinding the random stream leaves the main run the same with and without a test set.
        state = self.rng.bit_generator.state
        loop = alone.run(alone.learner(steps), "Training on the labels alone", reporter.untracked())
        self.rng.bit_generator.state = state
        return loop.learner.average

    def run(
        self,
        learner: Learner,
        title: str,
        reporter: Reporter,
        deadline: float | None = None,
        *,
        observe: Observer | None = None,
        checkpoints: Checkpoints | None = None,
        resumed: State | None = None,
    ) -> Loop:
        """Returns the finished loop."""

        def learned(rows: np.ndarray) -> Tensor:
            indices = torch.from_numpy(rows).to(self.data.views.device)
            return apply(learner.average.body, self.data.views, "plain", indices, learner.hardware)

        inform_at = self.mode.survey_at if self.informant.mix is None else 0
        # Another seed than the first network's, so that a method that restarts gets new weights.
        with reporter.job(title) as report, self.plan.hardware.seeded(self.plan.settings.seed + 1):
            inform = partial(self.informant.inform, learner.method, learned)
            loop = Loop(learner, self.data, self.rng, self._new_network, inform, inform_at)
            if resumed:
                loop.restore(resumed)
            loop.run(Watchers(report, reporter.point, observe), deadline, checkpoints)
        if learner.capture_fault:
            reporter.note(f"The step could not be recorded as a CUDA graph, so it was slower: {learner.capture_fault}.")
        return loop
