"""CoMatch (Li et al., 2021) and SimMatch (Zheng et al., 2022), which refine a pseudo-label from similar items."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from fewlabel.common.config import Fraction, Momentum
from fewlabel.methods.alignment import Alignment, AlignOptions
from fewlabel.methods.heads import Projection
from fewlabel.methods.interface import Batch, Step, Task
from fewlabel.methods.passes import joint_outputs
from fewlabel.methods.pseudo_labeling import Term
from fewlabel.methods.state import LastCopy, Queue
from fewlabel.methods.supervised import SemiSupervised


class SimilarityMatch(SemiSupervised):
    """A subclass supplies `compare`, which works on the views' projections."""

    class Options(SemiSupervised.Options, AlignOptions):
        align_window: PositiveInt | None = 32
        threshold: Fraction = 0.95
        smoothing: Fraction = 0.1
        smoothing_start: NonNegativeInt | None = None
        similarity_weight: NonNegativeFloat = 1.0

    options: Options
    WIDTH: ClassVar[int]

    def setup(self, task: Task) -> None:
        self.align, self.project = Alignment(task, self.options), Projection(task, self.WIDTH)
        # The published first epoch, but long enough in a short run for the memory to fill.
        start = self.options.fill("smoothing_start", min(task.steps // 20, 1024))
        self.start = start / task.steps

    def compare(self, z: dict[str, Tensor], aligned: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The refined target and the similarity loss."""
        raise NotImplementedError

    def smooth(self, aligned: Tensor, neighbors: Tensor, batch: Batch) -> Tensor:
        return aligned.lerp(neighbors, self.options.smoothing * (batch.progress >= self.start))

    def step(self, net: nn.Module, batch: Batch) -> Step:
        outputs = joint_outputs(net, {"labeled": batch.x} | {view: batch.views[view] for view in self.views})
        logits = {view: output.logits for view, output in outputs.items()}
        z = {view: self.project(output.features) for view, output in outputs.items()}
        probs = logits["weak"].detach().softmax(-1)
        aligned = self.align(self.align.steer(probs), logits["labeled"].detach().softmax(-1))
        with torch.autocast(probs.device.type if probs.device.type != "meta" else "cpu", enabled=False):
            target, similarity = self.compare(z, aligned, batch)
        term = Term("unlabeled", target, (target.amax(-1) >= self.options.threshold).float())
        losses = {
            "labeled": F.cross_entropy(logits["labeled"], batch.y),
            "unlabeled": term.value(logits),
            "similarity": self.options.similarity_weight * similarity,
        }
        return Step(losses, probs, target, {"unlabeled": term.weight})


class CoMatch(SimilarityMatch):
    """Smooth each label over a queue of recent items, and pull together the items whose labels agree."""

    class Options(SimilarityMatch.Options):
        temperature: PositiveFloat = 0.2
        queue_size: PositiveInt = 2560
        edge_threshold: Fraction = 0.8

    options: Options
    views = ("weak", "strong", "strong2")
    WIDTH = 64

    def setup(self, task: Task) -> None:
        super().setup(task)
        self.queue = Queue(self.options.queue_size, self.WIDTH + task.num_classes)

    def compare(self, z: dict[str, Tensor], aligned: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        temperature, weak = self.options.temperature, z["weak"].detach()
        past_z, past_probs = self.queue.rows.split([self.WIDTH, aligned.shape[1]], dim=1)
        # Slots not yet written hold zeros, and normalizing afterwards leaves them out.
        neighbors = F.normalize((weak @ past_z.T / temperature).softmax(-1) @ past_probs, p=1, dim=-1)
        target = self.smooth(aligned, neighbors, batch)
        known = F.one_hot(batch.y, aligned.shape[1])
        self.queue(torch.cat([torch.cat([weak, aligned], 1), torch.cat([z["labeled"], known], 1)]))

        agreement = (target @ target.T).fill_diagonal_(1)
        graph = F.normalize(agreement * (agreement >= self.options.edge_threshold), p=1, dim=-1)
        similarity = (z["strong"] @ z["strong2"].T / temperature).softmax(-1)
        return target, -(graph * (similarity + 1e-7).log()).sum(-1).mean()


class SimMatch(SimilarityMatch):
    """An item's class and its similarity to each labeled item correct each other."""

    class Options(SimilarityMatch.Options):
        temperature: PositiveFloat = 0.1
        bank_momentum: Momentum = 0.7

    options: Options
    views = ("weak", "strong")
    WIDTH = 128
    bank: Tensor
    labels: Tensor

    def setup(self, task: Task) -> None:
        super().setup(task)
        task.require("labels")
        self.register_buffer("bank", F.normalize(torch.randn(len(task.labels), self.WIDTH), dim=1))
        self.register_buffer("labels", torch.tensor(task.labels))
        self.last_copy = LastCopy(len(task.labels))

    def compare(self, z: dict[str, Tensor], aligned: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        if (ids := batch.labeled_ids) is None:
            raise ValueError("SimMatch needs Batch.labeled_ids.")
        bank = self.bank.T / self.options.temperature
        similarity = (z["weak"].detach() @ bank).softmax(-1)
        instances = F.normalize(similarity * aligned[:, self.labels], p=1, dim=-1)
        target = self.smooth(aligned, torch.zeros_like(aligned).index_add_(1, self.labels, similarity), batch)
        loss = F.cross_entropy(z["strong"] @ bank, instances) * (batch.progress >= self.start)

        new = z["labeled"].detach()[self.last_copy(ids)[0]]
        self.bank[ids] = F.normalize(new.lerp(self.bank[ids], self.options.bank_momentum), dim=1)
        return target, loss
