"""Uncertainty-aware Pseudo-label Selection (Rizve et al., 2021)."""

from functools import partial

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import Tensor, nn

from fewlabel.common.config import Fraction, Momentum
from fewlabel.methods.interface import Batch, Session, Step, Task
from fewlabel.methods.losses import cross_entropy, weighted_mean
from fewlabel.methods.passes import joint_logits
from fewlabel.methods.supervised import SemiSupervised
from fewlabel.models.network import Network, as_network

PASSES, NEGATIVE_TEMPERATURE, SMALLEST_QUOTA = 10, 2, 25


class UPS(SemiSupervised):
    """Rounds of labeling the pool where dropout hardly moves the prediction, and training a new network on it."""

    class Options(SemiSupervised.Options):
        rounds: PositiveInt | None = None
        balanced_rounds: NonNegativeInt | None = None
        dropout: Momentum = 0.3
        threshold: Fraction = 0.7
        uncertainty: NonNegativeFloat = 0.05
        negative_threshold: Fraction = 0.05
        negative_uncertainty: NonNegativeFloat = 0.005

    options: Options
    views = ("strong",)
    positive: Tensor
    negative: Tensor
    labeled_share: Tensor

    def setup(self, task: Task) -> None:
        task.require("labels")
        rounds = self.options.fill("rounds", min(max(round(task.steps**0.5 / 10), 2), 20))
        self.round_steps = -(-task.steps // rounds)
        self.balanced_until = self.options.fill("balanced_rounds", rounds * 9 // 20) * self.round_steps
        self.milestones = range(self.round_steps, task.steps, self.round_steps)
        self.warmup_steps = self.round_steps
        self.register_buffer("positive", torch.full((task.pool_size,), -1))
        self.register_buffer("negative", torch.zeros(task.pool_size, task.num_classes, dtype=torch.bool))
        self.register_buffer("labeled_share", torch.ones(()))

    def schedule_progress(self, progress: float) -> float:
        return round(progress * self.task.steps) % self.round_steps / self.round_steps

    def pause(self, step: int, session: Session) -> None:
        blocks = session.over_pool(partial(self._sample, as_network(session.average)), "plain")
        spreads = torch.cat([self.relabel(ids, logits) for ids, logits in blocks])
        self.settle(spreads, balance=step <= self.balanced_until)
        session.restart()

    def _sample(self, network: Network, x: Tensor) -> Tensor:
        features = network.body(x)
        return torch.stack([network.classifier(F.dropout(features, self.options.dropout)) for _ in range(PASSES)], 1)

    def relabel(self, ids: Tensor, logits: Tensor) -> Tensor:
        """Label items from logits shaped (items, passes, classes). Returns the spread of each one's top class."""
        chosen = self.options
        spreads, means = torch.std_mean(logits.softmax(-1), dim=1)
        confidence, label = means.max(-1)
        spread = spreads.gather(1, label[:, None])[:, 0]
        self.positive[ids] = torch.where((confidence >= chosen.threshold) & (spread < chosen.uncertainty), label, -1)
        spreads, means = torch.std_mean((logits / NEGATIVE_TEMPERATURE).softmax(-1), dim=1)
        negative = (means < chosen.negative_threshold) & (spreads < chosen.negative_uncertainty)
        self.negative[ids] = negative.scatter_(1, label[:, None], False)
        return spread

    def settle(self, spreads: Tensor, *, balance: bool) -> None:
        """Finish a labeling. With `balance`, each class keeps only its surest items."""
        if balance:
            order = spreads.argsort(stable=True)
            members = [order[self.positive[order] == label] for label in range(self.task.num_classes)]
            quota = max(min(map(len, members)), SMALLEST_QUOTA)
            self.positive[torch.cat([rows[quota:] for rows in members])] = -1
        self.negative[self.positive >= 0] = False
        self.labeled_share.copy_(len(self.task.labels) / (len(self.task.labels) + (self.positive >= 0).sum()))

    def forward(self, net: nn.Module, batch: Batch) -> Step:
        network, dropout = as_network(net), nn.Dropout(self.options.dropout)
        return super().forward(nn.Sequential(network.body, dropout, network.classifier), batch)

    def step(self, net: nn.Module, batch: Batch) -> Step:
        logits = joint_logits(net, {"labeled": batch.x, "strong": batch.views["strong"]})
        label, negative, probs = self.positive[batch.ids], self.negative[batch.ids], logits["strong"].softmax(-1)
        is_positive, label = (label >= 0).float(), label.clamp(min=0)
        is_not = (-(1 - probs).clamp(min=1e-7).log() * negative).sum(-1) / negative.sum(-1).clamp(min=1)
        # Labeled and positive items share one mean, so each kind counts by its number.
        losses = {
            "labeled": self.labeled_share * F.cross_entropy(logits["labeled"], batch.y),
            "positives": (1 - self.labeled_share) * weighted_mean(cross_entropy(logits["strong"], label), is_positive),
            "negatives": weighted_mean(is_not, negative.any(-1)),
        }
        return Step(losses, probs.detach(), label, {"positives": is_positive})
