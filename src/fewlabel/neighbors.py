"""Nearest neighbors among unit vectors."""

import torch
from torch import Tensor


def nearest(points: Tensor, candidates: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """For each point, the similarity and index of its `count` nearest other points among `candidates`."""
    count = min(count, len(candidates) - 1)
    among = points[candidates].T.contiguous()
    column = torch.full((len(points),), -1, device=points.device)
    column[candidates] = torch.arange(len(candidates), device=points.device)
    similarities, indices = [], []
    for block, own in zip(points.split(1024), column[:, None].split(1024), strict=True):
        similarity = block @ among
        itself = own.clamp(min=0)
        similarity.scatter_(1, itself, similarity.gather(1, itself).masked_fill(own >= 0, -torch.inf))
        best = similarity.topk(count)
        similarities.append(best.values)
        indices.append(candidates[best.indices])
    return torch.cat(similarities), torch.cat(indices)
