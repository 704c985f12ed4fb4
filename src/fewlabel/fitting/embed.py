"""From items to tensors: embeddings, or the pixels and tokens of a network that learns its own."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fewlabel.common.config import SurveyPart
from fewlabel.common.progress import Reporter
from fewlabel.data.items import Items
from fewlabel.data.selection import Selection, without_copies
from fewlabel.device import processes
from fewlabel.fitting.read import require_classes
from fewlabel.methods import Auto
from fewlabel.methods.auto.class_mix import given_mix
from fewlabel.methods.auto.findings import Findings
from fewlabel.methods.auto.weighing import choose_mixer
from fewlabel.models.kinds import EXTENTS, Adapter, find_adapter
from fewlabel.predicting.pipelines import Vectors
from fewlabel.training.modes import Head, Mode
from fewlabel.training.plan import Choices

ASPECT_LABELS, ASPECT_POOL = 1000, 4000
AFTER_EMBEDDING = 8
"""Seconds that `--time` keeps back for all that follows."""


@dataclass(frozen=True)
class Embedded:
    """`inputs` has a row for each of `items`, and `selection` says which of them train."""

    mode: Mode
    items: Items
    inputs: Tensor
    selection: Selection
    test: tuple[Items, Tensor] | None = None

    def scaled(self, choices: Choices) -> Self:
        self.mode.fit_scale(self.inputs, self.selection, choices.settings)
        return self

    def survey(self, choices: Choices) -> Findings:
        def points(rows: np.ndarray) -> Tensor:
            return self.mode.pipeline.scale(self.inputs[rows].to(choices.hardware.device))

        settings, options, fixed = choices.settings, choices.options, points if self.mode.fixed_features else None
        mix = given_mix(settings.class_mix, self.items.classes, choices.method, options)
        has_trees = fixed and _uses("trees", choices) and not choices.own_network
        return Findings(
            self.selection,
            fixed,
            mix,
            settings.seed,
            self.mode.labeling_noise,
            options.get("without"),
            columns=self.items.columns if has_trees else None,
            columns_are_extra=self.items.kind != "features",
        )


def _uses(part: SurveyPart, choices: Choices) -> bool:
    return issubclass(choices.method, Auto) and choices.options["without"] != part


def embed_items(
    items: Items, test_items: Items | None, choices: Choices, began: float, reporter: Reporter, *, copies_once: bool
) -> Embedded:
    settings = choices.settings
    if choices.hardware.fault:
        reporter.note(choices.hardware.fault)
    mode = choices.mode(items, settings)
    items, test_items = items.hashed(), test_items and test_items.hashed()
    if (adapter := mode.pipeline.adapter) and adapter.note:
        reporter.note(adapter.note)
    if settings.time and mode.fixed_features and adapter:
        seconds = 0.92 * (began + settings.time - time.monotonic()) - AFTER_EMBEDDING
        may_shrink = not EXTENTS.keys() & settings.model_fields_set
        _keep_to(seconds, adapter, [items, test_items] if test_items else [items], may_shrink, reporter)
    if isinstance(mode, Head) and adapter and _uses("aspects", choices):
        _choose_aspects(mode.pipeline, items, choices, reporter)
    elif items.beside and not (isinstance(mode, Head) and issubclass(choices.method, Auto)):
        reporter.note("The other columns are used only by --method auto with --train head.")
    test = None if test_items is None else mode.pipeline.read(test_items, reporter)
    if test:
        test[0].readable()
    items, inputs = mode.pipeline.read(items, reporter)
    require_classes(items)
    selection = Selection.of(items.class_numbers(items.classes), without_copies(items) if copies_once else None)
    return Embedded(mode, items, inputs, selection.limited(settings.max_pool, settings.seed), test).scaled(choices)


def _choose_aspects(pipeline: Vectors, items: Items, choices: Choices, reporter: Reporter) -> None:
    """On a sample, so that memory never holds all aspects of all items."""
    assert pipeline.adapter
    if not items.beside and len(pipeline.adapter.aspects) == 1:
        return
    everyone = Selection.of(items.class_numbers(items.classes), without_copies(items))
    if not len(everyone.labeled):
        return
    sample = items.take(everyone.sample(ASPECT_LABELS, ASPECT_POOL, choices.settings.seed).rows.tolist())
    if captions := items.captions():
        pipeline.captioner = find_adapter(captions, Head.Settings.pick({"device": choices.settings.device}))
    sample, sources = pipeline.read_sources(sample, reporter)
    labels = torch.from_numpy(sample.class_numbers(sample.classes))
    if len(sample.classes) > 1:
        pipeline.use(choose_mixer(sources, pipeline.widths(sample), labels[labels >= 0]))


def default_vectors(items: Items, reporter: Reporter, encoder: str | None = None) -> tuple[Items, Tensor]:
    """The readable items, and what `--train head` would see of them."""
    return Head(items, Head.Settings.pick({"encoder": encoder})).pipeline.read(items, reporter)


def _keep_to(seconds: float, adapter: Adapter, parts: Sequence[Items], may_shrink: bool, reporter: Reporter) -> None:
    """Make embedding take at most so long, or say that it cannot."""
    end, change = time.monotonic() + seconds, None
    while True:
        needed = adapter.seconds_to_embed(parts)
        share = processes.from_first((end - time.monotonic()) / needed if needed else 1)
        if share >= 1 or not (may_shrink and (shrunk := adapter.shrink(share))):
            break
        change = shrunk
    if share < 0.9:
        reporter.note(f"--time cannot be kept: embedding alone will take about {needed:,.0f} s. Ctrl-C stops it.")
    if change:
        reporter.note(f"To keep to --time, {change}, which costs accuracy.")
