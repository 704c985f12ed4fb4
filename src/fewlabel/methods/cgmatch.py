"""CGMatch (Cheng et al., 2025)."""

from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from fewlabel.config import Interval
from fewlabel.losses import generalized_cross_entropy
from fewlabel.methods.alignment import AlignedPseudoLabeling
from fewlabel.methods.pseudo_labeling import Term
from fewlabel.methods.thresholds import AdaptiveThreshold
from fewlabel.state import CountGap, Running
from fewlabel.types import Batch, Task


class CGMatch(AlignedPseudoLabeling):
    """Split the pool three ways and treat each part by how far it can be trusted.

    Confident items are *easy* and get cross-entropy. Unconfident items whose predicted class has been steady
    (a large Count-Gap) are *ambiguous* and get a noise-tolerant loss. The rest are *hard* and wait.
    """

    class Options(AlignedPseudoLabeling.Options):
        warmup_steps: NonNegativeInt | None = None
        warmup_passes: NonNegativeInt | None = None
        window: PositiveInt | None = None
        counts: Literal["window", "cumulative"] = "window"
        thresholds: Literal["global", "self-adaptive"] = "global"
        threshold_clamp: Interval | None = None
        normalize: Literal["batch", "subset"] = "batch"
        gce_q: Annotated[float, Field(gt=0, le=1)] = 0.7
        easy_weight: NonNegativeFloat = 1.0
        ambiguous_weight: NonNegativeFloat = 1.0
        data_map: bool = False

    options: Options
    trains_weak_view = True

    def __init__(self, task: Task, **options: Any) -> None:
        super().__init__(task, **options)
        chosen = self.options
        if chosen.warmup_steps is None:
            chosen.warmup_steps = min(task.steps // 20, 2048)
        if chosen.warmup_passes is None:
            # At most a tenth as many items as training sees, so a large pool gets fewer passes or none.
            chosen.warmup_passes = min(int(task.visits / 10), 4)
        if chosen.window is None:
            chosen.window = min(max(round(task.visits / 10), 8), 1000)

        self.warmup_steps = chosen.warmup_steps
        # Passes spread over the warm-up's second half, or follow every step if there are that many.
        stride = max(self.warmup_steps // max(2 * chosen.warmup_passes, 1), 1)
        self.survey_steps = range(self.warmup_steps - 1, -1, -stride)[: chosen.warmup_passes]

        window = chosen.window if chosen.counts == "window" else None
        self.count_gap = CountGap(task.pool_size, task.num_classes, window, data_map=chosen.data_map)
        self.gap_threshold = Running(0.0, self.momentum, adopt_first=True)
        self.is_confident = AdaptiveThreshold(
            task.num_classes,
            self.momentum,
            per_class=chosen.thresholds == "self-adaptive",
            clamp=chosen.threshold_clamp,
        )

    def survey(self, ids: Tensor, probs: Tensor) -> None:
        self.count_gap(ids, probs)

    def select(self, probs: Tensor, batch: Batch, labeled_probs: Tensor | None) -> list[Term]:
        probs = self.align.steer(probs, self.options.steering)
        aligned = self.align(probs, labeled_probs)
        label = aligned.argmax(-1)
        gap = self.count_gap(batch.ids, aligned)
        steady = gap >= self.gap_threshold(gap.float().mean(), first=self.count_gap.pool_mean())
        easy = self.is_confident(aligned)
        ambiguous = ~easy & steady

        start = self.warmup_steps / max(self.task.steps, self.warmup_steps + 1)
        ramp = ((batch.progress - start) / (1 - start)).clamp(0, 1).square()
        gce = partial(generalized_cross_entropy, q=self.options.gce_q)
        return [
            Term("easy", label, self._weights(easy), self.options.easy_weight),
            Term(
                "ambiguous",
                label,
                self._weights(ambiguous),
                self.options.ambiguous_weight * ramp,
                loss=gce,
                views=("weak", "strong"),
            ),
        ]

    def _weights(self, chosen: Tensor) -> Tensor:
        if self.options.normalize == "subset":
            return chosen * (len(chosen) / chosen.sum().clamp(min=1))
        return chosen.float()
