"""The training loop."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from fewlabel.device import fastest_kernels
from fewlabel.engine.batches import TrainingSet, batches
from fewlabel.engine.class_mix import MixEstimator
from fewlabel.engine.learner import Learner
from fewlabel.engine.monitor import PoolMonitor
from fewlabel.engine.session import Paused
from fewlabel.errors import Diverged
from fewlabel.methods.alignment import Alignment
from fewlabel.methods.passes import evaluating
from fewlabel.network import Network
from fewlabel.types import Batch, Step

CHECK_EVERY = 100
"""Steps between checks that the loss is finite. Each check waits for the device."""
Observer = Callable[[Batch, Step], None]


@dataclass(frozen=True)
class Trained:
    learner: Learner
    monitor: PoolMonitor
    steps: int


@fastest_kernels()
def train(
    learner: Learner,
    data: TrainingSet,
    rng: np.random.Generator,
    estimate_mix: MixEstimator,
    new_network: Callable[[], Network],
    *,
    deadline: float | None = None,
    report: Callable[[float], None] = lambda share: None,
    observe: Observer | None = None,
) -> Trained:
    """Run the steps of the method's task, or as many as fit before `deadline` on `time.monotonic`'s clock."""
    method, settings, device = learner.method, learner.settings, learner.hardware.device
    monitor = PoolMonitor(method.task).to(device)
    awaiting_mix = [part for part in method.modules() if isinstance(part, Alignment) and part.kind == "pool"]
    total_loss = torch.zeros((), device=device)
    milestones, session = sorted(method.milestones, reverse=True), Paused(learner, data, new_network)

    stream = batches(data, (), settings.labeled_batch, 0, rng)
    for step, progress in enumerate(_pace(method.task.steps, method.warmup_steps, deadline)):
        # Milestones go by the share that is done, which a deadline can put ahead of the step's number.
        while milestones and milestones[-1] <= round(progress * method.task.steps):
            with evaluating(learner.network):
                method.pause(milestones.pop(), session)
        if step == method.warmup_steps:
            stream = batches(data, method.views, settings.labeled_batch, settings.unlabeled_batch, rng)
        if awaiting_mix and progress >= estimate_mix.at:
            mix = estimate_mix(learner, data, rng)
            while awaiting_mix:
                awaiting_mix.pop().set_class_mix(mix)

        batch = next(stream)
        result = learner.step(batch, progress)
        total_loss += result.loss.detach()
        if result.pool_probs is not None:
            monitor.count_gap(batch.ids, result.pool_probs)
        if observe:
            observe(batch, result)
        if step % CHECK_EVERY == CHECK_EVERY - 1:
            _require_finite(total_loss)
        report(progress)
    _require_finite(total_loss)
    return Trained(learner, monitor, step + 1)


def _pace(steps: int, warmup_steps: int, deadline: float | None) -> Iterator[float]:
    """Each step's share of the run. With a deadline, the clock sets it once the warm-up is over."""
    counted = steps if deadline is None else min(warmup_steps + 1, steps)
    yield from (step / steps for step in range(counted))
    if deadline is not None:
        began, done = time.monotonic(), counted / steps
        while done < 1 and (now := time.monotonic()) < deadline:
            yield done + (1 - done) * (now - began) / (deadline - began)


def _require_finite(loss: torch.Tensor) -> None:
    if not loss.isfinite():
        raise Diverged("Training diverged: the loss is not finite. Set a lower learning_rate.")
