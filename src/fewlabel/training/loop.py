"""The training loop."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import torch

from fewlabel.common.errors import Diverged
from fewlabel.common.progress import Point
from fewlabel.device import processes
from fewlabel.device.hardware import fastest_kernels
from fewlabel.methods.interface import Batch, Step
from fewlabel.methods.passes import evaluating
from fewlabel.models.network import Network
from fewlabel.training.batches import Batches, TrainingSet
from fewlabel.training.checkpoints import Checkpoints, State, deferring_interrupts
from fewlabel.training.learner import Learner
from fewlabel.training.monitor import PoolMonitor
from fewlabel.training.paused import Paused

CHECK_EVERY = 100
"""Steps between checks that the loss is finite. Each check waits for the device."""
POINTS = 100
Observer = Callable[[Batch, Step, PoolMonitor], None]


@dataclass(frozen=True)
class Watchers:
    """None of these can affect the training."""

    report: Callable[[float], None]
    track: Callable[[Point], None]
    observe: Observer | None


@dataclass
class Loop:
    """`inform` tells the method about the pool, once the share `inform_at` of the run is done."""

    learner: Learner
    data: TrainingSet
    rng: np.random.Generator
    new_network: Callable[[], Network]
    inform: Callable[[], None]
    inform_at: float | None
    steps: int = 0
    progress: float = 0.0
    history: list[Point] = field(default_factory=list)

    def __post_init__(self) -> None:
        method, device = self.learner.method, self.learner.hardware.device
        self.monitor = PoolMonitor(method.task).to(device)
        self._milestones = sorted(method.milestones, reverse=True)
        self._total_loss = torch.zeros((), device=device)
        self._batches = self._new_batches()

    def run(self, watchers: Watchers, deadline: float | None = None, checkpoints: Checkpoints | None = None) -> None:
        """Run the steps of the method's task, or as many as fit before `deadline` on `time.monotonic`'s clock."""
        learner, method = self.learner, self.learner.method
        with (
            fastest_kernels(),
            processes.splitting_rows(learner.network.body, learner.average.body),
            deferring_interrupts(checkpoints is not None) as interrupted,
        ):
            for progress in _pace(method.task.steps, method.warmup_steps, deadline, self.steps, self.progress):
                self.progress = progress
                self._step(watchers)
                if self.steps % CHECK_EVERY == 0:
                    self._require_finite()
                if checkpoints and (checkpoints.due(self.steps) or interrupted()):
                    self._require_finite()
                    checkpoints.save(self.state())
                if interrupted():
                    raise KeyboardInterrupt
        self._require_finite()

    def _step(self, watchers: Watchers) -> None:
        learner, method = self.learner, self.learner.method
        # Milestones go by the share that is done, which a deadline can put ahead of the step's number.
        while self._milestones and self._milestones[-1] <= round(self.progress * method.task.steps):
            with evaluating(learner.network):
                method.pause(self._milestones.pop(), Paused(learner, self.data, self.new_network))
        if self.steps == method.warmup_steps:
            self._batches = self._new_batches(method.views)
        if self.inform_at is not None and self.progress >= self.inform_at:
            self.inform()
            self.inform_at = None

        batch = next(self._batches)
        result = learner.step(batch, self.progress)
        self.steps += 1
        self._total_loss += result.loss
        if result.pool_probs is not None:
            self.monitor(batch.ids, result.pool_probs)
        if self.progress * POINTS >= len(self.history):
            self.history.append({"step": self.steps, **self.monitor.describe(batch.ids, result)})
            watchers.track(self.history[-1])
        if watchers.observe:
            watchers.observe(batch, result, self.monitor)
        watchers.report(self.progress)

    def _new_batches(self, views: tuple[str, ...] = ()) -> Batches:
        settings = self.learner.settings
        return Batches(self.data, views, settings.labeled_batch, settings.unlabeled_batch, self.rng)

    def _require_finite(self) -> None:
        if not (self._total_loss.isfinite() and all(weight.isfinite().all() for weight in self.learner.parameters())):
            raise Diverged("Training diverged: the loss is not finite. Set a lower learning_rate.")

    def state(self) -> State:
        """All that the steps so far have changed."""
        parts = {
            "learner": self.learner.state_dict(),
            "optimizer": self.learner.optimizer_state(),
            "monitor": self.monitor.state_dict(),
            "random": self.learner.hardware.random_state(),
            "batches": (batches := self._batches.state()).tensors,
        }
        values = {name: getattr(self, name) for name in ("steps", "progress", "history", "inform_at")}
        values |= {"planned_steps": self.learner.method.task.steps, "milestones": len(self._milestones)}
        values |= {"batches": batches.values, "rng": self.rng.bit_generator.state}
        return State({f"{part}/{name}": value for part in parts for name, value in parts[part].items()}, values)

    def restore(self, state: State) -> None:
        def part(prefix: str) -> dict[str, torch.Tensor]:
            return {name.partition("/")[2]: value for name, value in state.tensors.items() if name.startswith(prefix)}

        values, method = state.values, self.learner.method
        self.steps, self.progress, self.history = values["steps"], values["progress"], values["history"]
        self.inform_at, self._milestones = values["inform_at"], self._milestones[: values["milestones"]]
        self.learner.load_state_dict(self.learner.state_dict() | part("learner/"))  # Format 1 lacks some buffers.
        self.learner.load_optimizer_state(part("optimizer/"))
        self.monitor.load_state_dict(part("monitor/"))
        self._batches = self._new_batches(method.views if self.steps > method.warmup_steps else ())
        self._batches.restore(State(part("batches/"), values["batches"]))
        self.rng.bit_generator.state = values["rng"]
        self.learner.hardware.set_random_state(part("random/"))


def _pace(steps: int, warmup_steps: int, deadline: float | None, first: int = 0, done: float = 0) -> Iterator[float]:
    """Each step's share of the run. With a deadline, the clock sets it once the warm-up is over."""
    counted = steps if deadline is None else min(warmup_steps + 1, steps)
    yield from (step / steps for step in range(first, counted))
    if deadline is not None:
        began, done = time.monotonic(), max(counted / steps, done)
        while done < 1:
            now = time.monotonic()
            if (spent := processes.from_first((now - began) / (deadline - began) if now < deadline else 1)) == 1:
                return
            yield done + (1 - done) * spent
