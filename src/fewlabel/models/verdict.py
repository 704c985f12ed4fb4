"""From a network's logits to the answers that a user gets."""

from collections.abc import Mapping
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewlabel.models.fitted import Fitted, in_blocks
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


class Novelty(Fitted):
    """Makes up for the smaller logits of the items that training never saw. It knows the others by short sketches."""

    sketcher: Tensor
    sketches: Tensor
    boost: Tensor
    WIDTH = 48

    def __init__(self) -> None:
        super().__init__("sketcher", "sketches", "boost")

    def fit(self, features: Tensor, shrinkage: float) -> Self:
        self.sketcher = torch.randn(features.shape[1], self.WIDTH, generator=torch.Generator().manual_seed(0))
        self.sketches, self.boost = F.normalize(features @ self.sketcher, dim=1), torch.tensor(1 / shrinkage)
        return self

    def forward(self, features: Tensor) -> Tensor:
        """The factor for each item's logits."""
        sketches = F.normalize(features @ self.sketcher, dim=1)
        likeness = in_blocks(lambda block: (block @ self.sketches.T).amax(1, keepdim=True), sketches)
        return 1 + (self.boost - 1) * ((0.995 - likeness) / 0.05).clamp(0, 1)


class Verdict(nn.Module):
    """Gives calibrated probabilities and the score for none of the classes."""

    temperature: Tensor

    def __init__(self, width: int, num_classes: int) -> None:
        super().__init__()
        self.register_buffer("temperature", torch.ones(()))
        self.foreignness = Foreignness(width, num_classes)
        self.revision: Revision | None = None
        self.novelty: Novelty | None = None

    @classmethod
    def like(cls, saved: Mapping[str, Tensor]) -> Self:
        """With the parts that these weights of a whole model have."""
        verdict = cls(*reversed(cores := saved["verdict.foreignness.cores"].shape))
        if "verdict.revision.factors" in saved:
            verdict.revision = Revision(cores[0], Forest() if "verdict.revision.forest.roots" in saved else None)
        verdict.novelty = Novelty() if "verdict.novelty.boost" in saved else None
        return verdict

    def forward(self, logits: Tensor, features: Tensor, columns: Tensor | None = None) -> tuple[Tensor, Tensor]:
        probs = ((logits * self.novelty(features) if self.novelty else logits) / self.temperature).softmax(1)
        return self.revision(probs, columns) if self.revision else probs, self.foreignness(features)
