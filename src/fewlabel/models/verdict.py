"""From a network's logits to the answers that a user gets."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.models.foreign import Foreignness
from fewlabel.models.forest import Forest


class Revision(nn.Module):
    """Allows for how common the classes are, and joins in the opinion of trees on a table's columns."""

    factors: Tensor
    forest_factors: Tensor
    forest_share: Tensor
    sharpness: Tensor

    def __init__(self, num_classes: int, forest: Forest | None) -> None:
        super().__init__()
        self.forest = forest
        for name in ("factors", "forest_factors"):
            self.register_buffer(name, torch.ones(num_classes))
        self.register_buffer("forest_share", torch.zeros(()))
        self.register_buffer("sharpness", torch.ones(()))

    def of_votes(self, votes: Tensor) -> Tensor:
        """Trees' votes are less sure than they could be."""
        return F.normalize((votes + 1e-3) ** 1.5 * self.forest_factors, p=1, dim=1)

    def forward(self, probs: Tensor, columns: Tensor | None) -> Tensor:
        probs = F.normalize(probs * self.factors, p=1, dim=1)
        if self.forest and columns is not None:
            share = self.forest_share.where(~columns.isnan().all(1, keepdim=True), 0)
            probs = probs + share * (self.of_votes(self.forest(columns)) - probs)
        return (self.sharpness * probs.clamp(min=1e-30).log()).softmax(1)


class Verdict(nn.Module):
    """Gives calibrated probabilities and the score for none of the classes."""

    temperature: Tensor

    def __init__(self, width: int, num_classes: int, revision: Revision | None = None) -> None:
        super().__init__()
        self.register_buffer("temperature", torch.ones(()))
        self.foreignness, self.revision = Foreignness(width, num_classes), revision

    def forward(self, logits: Tensor, features: Tensor, columns: Tensor | None = None) -> tuple[Tensor, Tensor]:
        probs = (logits / self.temperature).softmax(1)
        return self.revision(probs, columns) if self.revision else probs, self.foreignness(features)
