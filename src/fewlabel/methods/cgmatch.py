"""CGMatch (Cheng et al., 2025)."""

from functools import partial
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from fewlabel.common.config import Interval
from fewlabel.methods.alignment import AlignedPseudoLabeling
from fewlabel.methods.interface import Batch, Session, Task
from fewlabel.methods.losses import generalized_cross_entropy
from fewlabel.methods.pseudo_labeling import Term
from fewlabel.methods.state import CountGap, Running
from fewlabel.methods.thresholds import AdaptiveThreshold, CurriculumThreshold, FixedThreshold
from fewlabel.methods.weighting import SoftWeights


def default_window(task: Task) -> int:
    return min(max(round(task.visits / 10), 8), 1000)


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
        thresholds: Literal["global", "self-adaptive", "fixmatch", "flexmatch", "softmatch"] = "global"
        gap_filter: bool = True
        threshold_clamp: Interval | None = None
        normalize: Literal["batch", "subset"] = "batch"
        gce_q: Annotated[float, Field(gt=0, le=1)] = 0.7
        easy_weight: NonNegativeFloat = 1.0
        ambiguous_weight: NonNegativeFloat = 1.0
        data_map: bool = False

    options: Options
    trains_weak_view = True

    def setup(self, task: Task) -> None:
        super().setup(task)
        chosen = self.options
        self.warmup_steps = chosen.fill("warmup_steps", task.warmup_steps)
        # At most a tenth as many items as training sees, so a large pool gets fewer passes or none.
        passes = chosen.fill("warmup_passes", min(int(task.visits / 10), 4))
        # Passes spread over the warm-up's second half, or follow every step if there are that many.
        self.milestones = range(self.warmup_steps, 0, -max(self.warmup_steps // max(2 * passes, 1), 1))[:passes]

        window = chosen.fill("window", default_window(task))
        self.count_gap = CountGap(
            task.pool_size, task.num_classes, window if chosen.counts == "window" else None, data_map=chosen.data_map
        )
        self.gap_threshold = Running(0.0, self.momentum, adopt_first=True)
        self.trust = self._chosen_trust(task)

    def _chosen_trust(self, task: Task) -> nn.Module:
        match self.options.thresholds:
            case "fixmatch":
                return FixedThreshold()
            case "flexmatch":
                return CurriculumThreshold(task)
            case "softmatch":
                return SoftWeights(task.num_classes, self.momentum)
        per_class, clamp = self.options.thresholds == "self-adaptive", self.options.threshold_clamp
        return AdaptiveThreshold(task.num_classes, self.momentum, per_class=per_class, clamp=clamp)

    def pause(self, step: int, session: Session) -> None:
        for ids, logits in session.over_pool(session.average, "weak"):
            self.count_gap(ids, logits.softmax(-1))

    def select(self, probs: Tensor, batch: Batch, labeled_probs: Tensor | None) -> list[Term]:
        aligned = self.align(self.align.steer(probs), labeled_probs)
        label = aligned.argmax(-1)
        gap = self.count_gap(batch.ids, aligned)
        steady = gap >= self.gap_threshold(gap.float().mean(), first=self.count_gap.pool_mean())
        easy = self.trust(aligned, batch.ids)
        ambiguous = (1 - easy) * steady if self.options.gap_filter else 1 - easy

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
        return chosen
