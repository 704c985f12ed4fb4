"""What the papers plot over a run. The pool's true labels and the test set go no further than this module."""

import time
from collections.abc import Callable

import torch
from torch import Tensor

from fewlabel.common.scores import calibration_error
from fewlabel.methods.interface import PUBLISHED_STEPS, Batch, Step
from fewlabel.training.monitor import PoolMonitor

PUBLISHED_INTERVAL, SHORT_RUN_POINTS = 5120, 10
MAP_SHARES, MAP_ITEMS = (0.2, 0.5, 1), 600
Point = dict[str, float | None]


class PseudoLabelTally:
    """Sums, for each true class, how much its items counted and how much of that was rightly labeled."""

    def __init__(self, truth: Tensor, num_classes: int) -> None:
        # Items whose class is unknown go to one more row, which counts for quantity alone.
        self.truth = truth.where(truth >= 0, num_classes)
        self.sums = torch.zeros(num_classes + 1, 5, device=truth.device)
        self.splits_pool = False

    def add(self, ids: Tensor, result: Step) -> None:
        targets = result.pool_probs if result.targets is None else result.targets
        if targets is None:
            return
        truth, seen = self.truth[ids], torch.ones(len(ids), device=ids.device)
        weights = result.weights or {"all": seen}
        self.splits_pool = "ambiguous" in weights
        weight = result.total_weight(len(ids))
        right = weight * ((targets if targets.ndim == 1 else targets.argmax(1)) == truth)
        sets = [weights.get(name, seen).clamp(max=1) for name in ("easy", "ambiguous")]
        self.sums.index_add_(0, truth, torch.stack([seen, weight, right, *sets], dim=1))

    def take(self) -> Point:
        """The figures since the last call."""
        seen, weight, right, easy, ambiguous = self.sums.cpu().clone().T
        self.sums.zero_()
        point = {"quantity": weight.sum() / seen.sum(), "quality": right[:-1].sum() / weight[:-1].sum()}
        for name, values in {"quantity": (weight / seen)[:-1], "quality": (right / weight)[:-1]}.items():
            known = values[values.isfinite()] if values.isfinite().any() else values
            point |= {f"{name}_best_class": known.max(), f"{name}_worst_class": known.min()}
        for name, values in {"easy": easy, "ambiguous": ambiguous}.items():
            point[name] = values.sum() / seen.sum() if self.splits_pool else torch.tensor(torch.nan)
        return {name: round(float(value), 5) if value.isfinite() else None for name, value in point.items()}


class Curves:
    """Watches a run, and scores the averaged network as often as the papers do, or ten times in a short run."""

    def __init__(self, steps: int, tally: PseudoLabelTally, predict: Callable[[], Tensor], truth: Tensor) -> None:
        self.steps, self.tally, self.predict, self.truth = steps, tally, predict, truth
        self.interval = PUBLISHED_INTERVAL if steps >= PUBLISHED_STEPS // 16 else -(-steps // SHORT_RUN_POINTS)
        self.points: list[Point] = []
        self.map_steps = {round(share * steps) for share in MAP_SHARES}
        self.maps: list[dict[str, object]] = []
        self.done = 0
        self.seconds = 0.0
        """The time that scoring took, which is no part of the method's."""

    def __call__(self, batch: Batch, result: Step, monitor: PoolMonitor) -> None:
        self.tally.add(batch.ids, result)
        self.done += 1
        if self.done in self.map_steps and (snapshot := monitor.snapshot(MAP_ITEMS))["count_gap"]:
            self.maps.append({"step": self.done, **snapshot})
        if self.done % self.interval == 0 or self.done == self.steps:
            pseudo_labels = self.tally.take()  # It waits for the device, so the clock starts after it.
            began, probs = time.monotonic(), self.predict().cpu()
            right = (probs.argmax(1) == self.truth).numpy()
            error, ece = float(1 - right.mean()), calibration_error(probs.amax(1).numpy(), right)
            self.points.append({"step": self.done, "error": round(error, 6), "ece": round(ece, 6), **pseudo_labels})
            self.seconds += time.monotonic() - began
