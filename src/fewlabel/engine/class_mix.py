"""Estimating how common each class is in the pool, without its labels."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fewlabel.engine.batches import TrainingSet
from fewlabel.engine.inference import apply
from fewlabel.engine.learner import Learner
from fewlabel.geometry import between_classes, nearest

MAX_SAMPLE = 6000
STRETCH = 1.5
"""Errors move items from common classes to rare ones, which flattens the counts. This power undoes it."""


@dataclass(frozen=True)
class MixEstimator:
    """Estimates once, from the network's features. A second estimate would feed on the first one's errors."""

    at: float
    """The share of the run after which the features are good enough."""
    labeling_noise: float
    """The variance of the log class counts that labeling errors alone produce on a balanced pool."""

    def __call__(self, learner: Learner, data: TrainingSet, rng: np.random.Generator) -> Tensor:
        task = learner.method.task
        size = min(MAX_SAMPLE, task.steps * task.unlabeled_batch // 20 + 1)  # A short run must not linger here.
        rows = data.some_of_each_class(max(size // data.num_classes // 2, 4))
        sample = data.pool[torch.from_numpy(rng.permutation(len(data.pool))[:size])]
        labeled, pool = (
            apply(learner.average.body, data.views, "plain", indices, learner.hardware).cpu()
            for indices in (data.labeled[rows], sample)
        )
        return estimate_class_mix(labeled, data.labels[rows].cpu(), pool, self.labeling_noise)


def estimate_class_mix(labeled: Tensor, labels: Tensor, pool: Tensor, labeling_noise: float) -> Tensor:
    """Each class's share of the pool, from features of the labeled items and of a sample of the pool.

    Two labelers with different faults count the classes. Their counts are averaged, and differences between
    classes are kept only as far as they exceed what labeling errors and sampling would produce.
    """
    given = F.one_hot(labels).float()
    num_classes = given.shape[1]
    points = F.normalize(torch.cat([labeled, pool]) - between_classes(labeled, labels), dim=1)
    counts = torch.stack(
        [
            F.one_hot(labeler(points, given)[len(given) :].argmax(1), num_classes).sum(0) + 1
            for labeler in (_spread_over_graph, _cluster)
        ]
    )
    log_share = counts.log().mean(0)
    log_share -= log_share.mean()
    noise = labeling_noise + 4 * num_classes / (len(pool) + num_classes)  # Small classes are counted worse.
    return (STRETCH * log_share * (1 - noise / log_share.square().mean()).clamp(min=0)).softmax(0)


def _spread_over_graph(points: Tensor, given: Tensor, steps: int = 50) -> Tensor:
    """Poisson learning: each label is a source for its class and a sink for the others."""
    everyone = torch.arange(len(points))
    similarity, index = nearest(points, everyone, 10)
    distance = (1 - similarity).clamp(min=1e-6)
    weights = torch.exp(-4 * distance / distance[:, -1:]).flatten()
    edges = torch.stack([everyone.repeat_interleave(index.shape[1]), index.flatten()])
    with torch.sparse.check_sparse_tensor_invariants():
        both_ways = torch.cat([edges, edges.flip(0)], dim=1)
        graph = torch.sparse_coo_tensor(both_ways, weights.repeat(2), (len(points),) * 2).coalesce()
    degree = graph @ torch.ones(len(points), 1)

    per_class = given / given.sum(0)
    sources = F.pad(per_class - per_class.mean(1, keepdim=True), (0, 0, 0, len(points) - len(given)))
    scores = torch.zeros_like(sources)
    for _ in range(steps):
        scores = (graph @ scores + sources) / degree
    return scores


def _cluster(points: Tensor, given: Tensor, steps: int = 10) -> Tensor:
    """Soft k-means whose centers stay tied to the labeled items' class means."""
    anchors = centers = F.normalize(given.T @ points[: len(given)], dim=1)
    for _ in range(steps):
        membership = (20 * points @ centers.T).softmax(1)
        membership[: len(given)] = given
        centers = F.normalize(F.normalize(membership.T @ points, dim=1) + anchors, dim=1)
    return membership
