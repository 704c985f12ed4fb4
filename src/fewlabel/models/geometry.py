"""Centers and neighbors of feature vectors."""

import torch
import torch.nn.functional as F
from torch import Tensor


def between_classes(points: Tensor, labels: Tensor) -> Tensor:
    """The mean of the class means.

    A skewed pool's own mean lies inside its commonest class, and centering there scatters that class's directions.
    """
    weights = 1 / labels.bincount()[labels]
    return weights @ points / weights.sum()


def class_directions(points: Tensor, labels: Tensor) -> Tensor:
    """The unit vector along each class's mean."""
    sums = points.new_zeros(int(labels.max()) + 1, points.shape[1]).index_add_(0, labels, points)
    return F.normalize(sums, dim=1)


def nearest(points: Tensor, candidates: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """For each unit vector, the similarity and index of its `count` nearest other points among `candidates`."""
    count = min(count, len(candidates) - 1)
    among = points[candidates].T.contiguous()
    column = torch.full((len(points),), -1, device=points.device)
    column[candidates] = torch.arange(len(candidates), device=points.device)
    similarities, indices = [], []
    # One buffer for all blocks. New ones between the small results would fragment the heap.
    buffer = points.new_empty(min(len(points), 1024), len(candidates))
    for block, own in zip(points.split(1024), column[:, None].split(1024), strict=True):
        similarity = torch.mm(block, among, out=buffer[: len(block)])
        itself = own.clamp(min=0)
        similarity.scatter_(1, itself, similarity.gather(1, itself).masked_fill(own >= 0, -torch.inf))
        best = similarity.topk(count)
        similarities.append(best.values)
        indices.append(candidates[best.indices])
    return torch.cat(similarities), torch.cat(indices)


def principal_axes(points: Tensor, count: int) -> Tensor:
    """As columns, the `count` directions in which the points reach furthest from the origin."""
    return torch.linalg.eigh((points.T @ points).double())[1][:, -count:].flip(1).float()


def principal_components(points: Tensor, count: int) -> Tensor:
    """The points along their `principal_axes`."""
    if points.shape[1] > 2048 and len(points) > 2048:  # An exact solution would take too long.
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            return points @ torch.svd_lowrank(points, count)[2]
    if len(points) < points.shape[1]:
        values, vectors = torch.linalg.eigh((points @ points.T).double())
        return (vectors * values.clamp(min=0).sqrt())[:, -count:].flip(1).float()
    return points @ principal_axes(points, count)
