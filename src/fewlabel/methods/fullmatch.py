"""FullMatch and FullFlex (Chen et al., 2023)."""

import torch
from torch import Tensor

from fewlabel.methods.fixmatch import FixMatch, FlexMatch
from fewlabel.methods.interface import Batch
from fewlabel.methods.losses import weighted_mean
from fewlabel.methods.pseudo_labeling import Term

CEILING = 0.95**2
"""A class with more probability than this is left out of both terms."""


class FullMatch(FixMatch):
    """Every item learns which classes it is not, and an accepted item's rival classes are evened out."""

    needs_every_row = True

    def losses(self, logits: dict[str, Tensor], probs: Tensor, terms: list[Term], batch: Batch) -> dict[str, Tensor]:
        strong = logits["strong"].softmax(-1)
        rank = _ranks(probs)
        top = rank == 1
        # The fewest classes among which every item's strong view has its pseudo-label.
        k = (_ranks(strong.detach()) * top).amax().clamp(min=2)
        negative, counted = rank > k, strong.detach() <= CEILING
        rival = ~top & ~negative

        is_not = -(1 - strong + 1e-10).log()
        share = ((strong * rival).sum(-1, keepdim=True) + 1e-7) / (k - 1)
        unevenness = -share * (strong + 1e-10).log() + (1 - share) * is_not
        return super().losses(logits, probs, terms, batch) | {
            "negatives": (is_not * (negative & counted)).sum(-1).mean(),
            "rivals": weighted_mean(unevenness, terms[0].weight[:, None] * (rival & counted)),
        }


class FullFlex(FullMatch, FlexMatch):
    """FullMatch with FlexMatch's thresholds."""

    class Options(FlexMatch.Options):
        pass

    options: Options


def _ranks(probs: Tensor) -> Tensor:
    """1 for each row's likeliest class, 2 for the next, and so on."""
    order = probs.argsort(dim=-1, descending=True, stable=True)
    places = torch.arange(1, probs.shape[1] + 1, device=probs.device).expand_as(order)
    return torch.empty_like(order).scatter_(1, order, places)
