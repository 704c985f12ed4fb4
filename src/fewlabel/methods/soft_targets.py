"""ReFixMatch (Nguyen and Yang, 2023) and SequenceMatch (Nguyen, 2024), which add divergences from soft targets."""

from functools import partial

from pydantic import PositiveFloat
from torch import Tensor

from fewlabel.methods.fixmatch import FixMatch, FlexMatch
from fewlabel.methods.interface import Batch
from fewlabel.methods.losses import kl_divergence, sharpen
from fewlabel.methods.pseudo_labeling import Term


class ReFixMatch(FixMatch):
    """FixMatch, with a soft target for the items that it rejects."""

    class Options(FixMatch.Options):
        temperature: PositiveFloat = 0.5

    options: Options

    def select(self, probs: Tensor, batch: Batch, labeled_probs: Tensor | None) -> list[Term]:
        (accepted,), temperature = super().select(probs, batch, labeled_probs), self.options.temperature
        divergence = partial(kl_divergence, temperature=temperature)
        return [accepted, Term("rejected", sharpen(probs, temperature), 1 - accepted.weight, loss=divergence)]


class SequenceMatch(FlexMatch):
    """FlexMatch with a medium view between the two. Each view teaches the stronger ones."""

    class Options(FlexMatch.Options):
        temperature: PositiveFloat = 0.5

    options: Options
    views = ("weak", "medium", "strong")

    def select(self, probs: Tensor, batch: Batch, labeled_probs: Tensor | None) -> list[Term]:
        (accepted,), target = super().select(probs, batch, labeled_probs), sharpen(probs, self.options.temperature)
        return [accepted, Term("from_weak", target, accepted.weight, loss=kl_divergence, views=("medium", "strong"))]

    def losses(self, logits: dict[str, Tensor], probs: Tensor, terms: list[Term], batch: Batch) -> dict[str, Tensor]:
        target = (logits["medium"].detach() / self.options.temperature).softmax(-1)
        from_medium = Term("from_medium", target, terms[0].weight, loss=kl_divergence)
        return super().losses(logits, probs, [*terms, from_medium], batch)
