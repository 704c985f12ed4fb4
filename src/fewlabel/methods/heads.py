"""Small networks that methods train beside the classifier, and their inputs."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.methods.interface import Task


def two_layers(task: Task, outputs: int) -> nn.Module:
    task.require("features")
    # On an encoder's wide vectors, a square layer would be nearly all of a step's work.
    hidden = task.features if task.images else min(task.features, 128)
    return nn.Sequential(nn.Linear(task.features, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class Projection(nn.Module):
    """From features to a unit vector."""

    def __init__(self, task: Task, width: int) -> None:
        super().__init__()
        self.layers = two_layers(task, width)

    def forward(self, features: Tensor) -> Tensor:
        return F.normalize(self.layers(features).float(), dim=1)


def turned(groups: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The images of group k after k quarter turns, and each one's k."""
    images = torch.cat([group.rot90(k, (2, 3)) for k, group in enumerate(groups)])
    turns = torch.cat([group.new_full((len(group),), k, dtype=torch.long) for k, group in enumerate(groups)])
    return images.contiguous(memory_format=torch.channels_last), turns
