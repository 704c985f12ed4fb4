"""Training one method on one data set, for a number of steps or a length of time."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewlabel import distributed
from fewlabel.device import return_freed_memory
from fewlabel.engine.batches import TrainingSet
from fewlabel.engine.budget import seconds_per_prediction, seconds_per_step
from fewlabel.engine.checkpoints import Checkpoints, State
from fewlabel.engine.inference import apply
from fewlabel.engine.learner import Learner
from fewlabel.engine.loop import Loop, Watchers
from fewlabel.engine.surveying import MAX_POOL, Sample, awaiting_mix, fill_guide
from fewlabel.errors import InputError
from fewlabel.geometry import between_classes
from fewlabel.methods import Method, Supervised, Task
from fewlabel.methods.auto import Guide
from fewlabel.methods.passes import evaluating
from fewlabel.modes import Mode
from fewlabel.modes.head import Head
from fewlabel.network import Network
from fewlabel.plan import Plan
from fewlabel.progress import Reporter
from fewlabel.survey.labeling import Survey, survey


@dataclass(frozen=True)
class Trainer:
    plan: Plan
    mode: Mode
    data: TrainingSet
    rng: np.random.Generator

    @classmethod
    def on(cls, inputs: Tensor, numbers: np.ndarray, classes: Sequence[str], plan: Plan, mode: Mode) -> Self:
        """`numbers` has a position in `classes` for each row of `inputs`, or -1 for the pool."""
        rng, labels, mix = np.random.default_rng(plan.settings.seed), torch.from_numpy(numbers), plan.class_mix(classes)
        views = mode.training_views(inputs, labels, rng)
        labels = labels.to(views.device)
        labeled, pool = (labels >= 0).nonzero()[:, 0], (labels < 0).nonzero()[:, 0]
        return cls(plan, mode, TrainingSet(views, labeled, labels[labeled], pool, int(numbers.max()) + 1, mix), rng)

    @cached_property
    def sample(self) -> Sample:
        return Sample.draw(self.data, self.plan.settings.seed)

    @cached_property
    def survey(self) -> Survey:
        """Of `sample`, for a mode with fixed features."""
        return self._survey(self.data.views("plain", self.sample.rows(self.data)).cpu(), self.sample)

    def _survey(self, points: Tensor, sample: Sample) -> Survey:
        noise, without = self.mode.labeling_noise, self.plan.options.get("without")
        return survey(points, sample.labels(self.data), mix=self.data.mix, labeling_noise=noise, without=without)

    def _estimated_mix(self, learner: Learner) -> Tensor:
        """Estimated once. A second estimate would feed on the first one's errors."""
        if self.mode.fixed_features:
            return self.survey.mix
        task, data = learner.method.task, self.data
        size = min(MAX_POOL, task.steps * task.unlabeled_batch // 20 + 1)  # A short run must not linger here.
        sample = Sample.draw(data, self.plan.settings.seed, size)
        features = apply(learner.average.body, data.views, "plain", sample.rows(data), learner.hardware).cpu()
        origin = between_classes(features[: len(sample.labeled)], sample.labels(data))
        return self._survey(F.normalize((features - origin).nan_to_num(), dim=1), sample).mix

    def _inform(self, learner: Learner) -> None:
        if alignments := awaiting_mix(learner.method):
            mix = self._estimated_mix(learner) if self.data.mix is None else self.data.mix
            for alignment in alignments:
                alignment.set_class_mix(mix)
        for part in learner.method.modules():
            if isinstance(part, Guide):
                fill_guide(part, self.survey, self.sample, self.data)

    def learner(self, method: type[Method], options: Mapping[str, Any], steps: int) -> Learner:
        data, settings = self.data, self.plan.settings
        return_freed_memory()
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
                fixed_features=self.mode.fixed_features,
            )
            return Learner(network, method(task, **options), settings, self.plan.hardware)

    def _new_network(self) -> Network:
        return self.mode.network(self.data.num_classes, self.plan.own_network, self.data)

    def prepare(
        self, end: float | None, predictions: int, reporter: Reporter, resumed: State | None = None
    ) -> tuple[Learner, float | None]:
        """The plan's learner, and the time to stop it so that `predictions` items are labeled by `end`."""
        method, options = self.plan.method, self.plan.options
        if method.guided and isinstance(self.mode, Head):
            self.mode.follow(self.survey, self.plan.given)
        if end is None:
            return self.learner(method, options, self.plan.settings.steps or self.mode.default_steps), None
        spare = self.learner(method, options, self.mode.default_steps)
        step = seconds_per_step(spare, self.data, self.rng, end) / (
            1 if self.mode.fixed_features else distributed.size()
        )
        deadline = end - predictions * seconds_per_prediction(spare, self.data)
        if resumed:
            now, left = time.monotonic(), 1 - resumed.values["progress"]
            return self.learner(method, options, resumed.values["planned_steps"]), now + left * (deadline - now)
        steps = distributed.from_first(int((deadline - time.monotonic()) / step))
        if steps < self.mode.fewest_steps:
            reporter.note(f"--time is too short, so the run will be late: it takes {self.mode.fewest_steps} steps.")
            return self.learner(method, options, self.mode.fewest_steps), None
        return self.learner(method, options, steps), deadline

    def unguided(self) -> Self:
        """As if the user had asked for `supervised`, whose best settings are not those of a guided method."""
        plan, mode = replace(self.plan, method_name="supervised", method=Supervised, options={}), self.mode
        if self.plan.method.guided and isinstance(mode, Head) and not plan.own_network:
            mode = mode.unguided(F.pad(self.data.labels.cpu(), (0, len(self.data.pool)), value=-1), self.plan.given)
            plan = replace(plan, settings=mode.settings)
        return replace(self, plan=plan, mode=mode)

    def labels_only(self, end: float | None, reporter: Reporter) -> Network:
        """The same network trained without the pool, in at most a tenth of the time that is left."""
        steps = min(self.plan.settings.steps or self.mode.labels_only_steps, self.mode.labels_only_steps)
        if end is not None:
            step = seconds_per_step(self.learner(Supervised, {}, steps), self.data, self.rng, end)
            affordable = int((end - time.monotonic()) / 10 / step)
            steps = distributed.from_first(min(steps, max(affordable, self.mode.fewest_steps)))
        # Rewinding the random stream leaves the main run the same with and without a test set.
        state = self.rng.bit_generator.state
        loop = self.run(self.learner(Supervised, {}, steps), "Training on the labels alone", reporter.untracked())
        self.rng.bit_generator.state = state
        return loop.learner.average

    def run(
        self,
        learner: Learner,
        title: str,
        reporter: Reporter,
        deadline: float | None = None,
        *,
        watchers: Watchers = Watchers(),  # noqa: B008
        checkpoints: Checkpoints | None = None,
        resumed: State | None = None,
    ) -> Loop:
        """Returns the finished loop."""
        # Another seed than the first network's, so that a method that restarts gets new weights.
        with reporter.job(title) as report, self.plan.hardware.seeded(self.plan.settings.seed + 1):
            inform_at = self.mode.survey_at if self.data.mix is None else 0
            loop = Loop(learner, self.data, self.rng, self._new_network, self._inform, inform_at)
            if resumed:
                loop.restore(resumed)
            loop.run(Watchers(report, reporter.point, watchers.observe), deadline, checkpoints)
        return loop
