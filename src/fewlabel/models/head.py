"""The classifier that is trained on fixed vectors."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.geometry import class_directions


class CosineHead(nn.Module):
    """Logits are a unit vector's scaled similarity to one prototype per class."""

    SCALE = 16

    def __init__(self, width: int, num_classes: int) -> None:
        super().__init__()
        self.prototypes = nn.Parameter(torch.zeros(num_classes, width))

    @torch.no_grad()
    def start_at_class_means(self, vectors: Tensor, labels: Tensor) -> None:
        self.prototypes.copy_(class_directions(vectors, labels))

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.SCALE * F.normalize(self.prototypes, dim=1))
