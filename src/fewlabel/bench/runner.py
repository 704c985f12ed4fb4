"""Running a preset's problems, methods and seeds."""

import hashlib
import inspect
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fewlabel.bench import presets
from fewlabel.bench.curves import Curves, PseudoLabelTally
from fewlabel.bench.datasets import DATASETS, TrainAndTest, locate
from fewlabel.bench.figures import write_figures
from fewlabel.bench.presets import PROBLEMS, Preset
from fewlabel.bench.results import Result, Results
from fewlabel.bench.splits import first_of_each_class
from fewlabel.bench.tables import as_grids, summarize, write_tables
from fewlabel.common.config import parse_row, refuse_unknown
from fewlabel.common.errors import Diverged, InputError
from fewlabel.common.progress import Reporter
from fewlabel.data.items import Items, digest
from fewlabel.data.selection import Selection
from fewlabel.fitting.embed import Embedded
from fewlabel.methods import METHODS, Method
from fewlabel.predicting.classifier import probabilities
from fewlabel.predicting.predictions import scorable
from fewlabel.training.modes import MODES
from fewlabel.training.plan import Choices, find_method, resolve
from fewlabel.training.trainer import Trainer

SHARED_BY_ROWS = ("encoder", "encoder_precision", "image_size")
HARMLESS = {"device"}
"""Settings that leave the protocol as it is."""


@dataclass(frozen=True)
class Row:
    """A method, written as its name and any settings of its own: `cgmatch thresholds=flexmatch`."""

    title: str
    method: type[Method]
    settings: dict[str, str]

    @classmethod
    def parse(cls, text: str) -> Self:
        name, settings = parse_row(text)
        if shared := sorted(settings.keys() & SHARED_BY_ROWS):
            raise InputError(f"All methods share {shared[0]}. Give it with --set.")
        return cls(" ".join([name, *map("=".join, settings.items())]), find_method(name), settings)

    def choices(self, preset: Preset, problem: str, given: Mapping[str, Any], seed: int) -> Choices:
        if barred := sorted({"time", "seed"} & {*given, *self.settings}):
            raise InputError(f"bench cannot set {barred[0]}. Use --steps and --seeds.")
        # A subclass of one of our methods gets that method's published settings.
        family = next(kind for kind in self.method.__mro__ if kind.__module__.startswith("fewlabel.methods"))
        shared = preset.settings(problem, family.__name__.lower(), shortened="steps" in {*given, *self.settings})
        known = MODES[preset.train].Settings.model_fields | self.method.Options.model_fields
        settings = {key: value for key, value in {**shared, **given}.items() if key in known}
        return Choices.check(self.method, preset.train, settings | self.settings | {"seed": seed})


@dataclass(frozen=True)
class Loaded:
    """A data set as the network's inputs, with the true classes as numbers."""

    items: Items
    inputs: Tensor
    truth: np.ndarray
    test_inputs: Tensor
    test_truth: Tensor
    fingerprint: str
    whole: bool

    @classmethod
    def read(cls, dataset: str, data: TrainAndTest, limit: int | None, choices: Choices, reporter: Reporter) -> Self:
        train, test = data
        whole = not limit and (len(train), len(test)) == DATASETS[dataset].sizes
        classes = train.classes
        if len(classes) < 2:
            raise InputError(f"The training data of {dataset} has fewer than two classes. Give it with its labels.")
        if limit and len(train) > limit:
            train = train.take(first_of_each_class(train.class_numbers(classes), limit).tolist())
        pipeline = choices.mode(train, choices.settings).pipeline
        (train, inputs), (test, test_inputs) = (
            pipeline.read(part, reporter) for part in (train, scorable(test, classes))
        )
        if skipped := train.skipped | test.skipped:
            name, reason = next(iter(skipped.items()))
            raise InputError(f"Cannot read the item {name!r} of {dataset}: {reason}. Mend or remove it.")
        truth, test_truth = train.class_numbers(classes), test.class_numbers(classes)
        sample = [digest(source) for part in (train, test) for source in part.content[:: len(part) // 100 + 1]]
        fingerprint = hashlib.sha256(b"".join([truth.tobytes(), test_truth.tobytes(), *sample])).hexdigest()[:16]
        return cls(train, inputs, truth, test_inputs, torch.from_numpy(test_truth), fingerprint, whole)


def run_preset(
    name: str,
    out: Path,
    methods: Sequence[str] | None,
    seeds: int,
    data: Path | None,
    given: Mapping[str, Any],
    reporter: Reporter,
) -> str:
    """Make the runs that `out` lacks, write the tables of all that it holds, and return the first of them."""
    preset = presets.find(name)
    texts = [each for text in methods or preset.rows for each in (METHODS if text.strip() == "all" else [text])]
    rows = list({row.title: row for row in map(Row.parse, texts)}.values())
    refuse_unknown(given, [MODES[preset.train].Settings, *(row.method.Options for row in rows)])
    codes = {row.title: code_hash(row.choices(preset, preset.problems[0], given, 0)) for row in rows}
    changes = {key: value for key, value in given.items() if key not in HARMLESS}
    results = Results(out.expanduser(), name.lower(), changes)

    datasets = {PROBLEMS[problem].dataset for problem in preset.problems}
    find = cache(lambda dataset: locate(dataset, data, alone=len(datasets) == 1))
    for dataset in sorted(datasets) if data else ():
        find(dataset)  # A missing one should not come to light after days.

    @lru_cache(maxsize=1)
    def load(dataset: str, limit: int | None) -> Loaded:
        choices = rows[0].choices(preset, problem, given, 0)
        return Loaded.read(dataset, find(dataset)(), limit, choices, reporter)

    def ordered() -> list[Result]:
        places = {title: place for place, title in enumerate([*preset.problems, *codes])}
        return sorted(results.all(), key=lambda run: (places[run["problem"]], places.get(run["method"], -1)))

    for problem in preset.problems:
        loaded = load(PROBLEMS[problem].dataset, preset.limit(problem))
        results.require_same_data(problem, loaded.fingerprint)
        for seed in range(seeds):
            for row in rows:
                if results.finished(problem, row.title, seed, codes[row.title]):
                    continue
                result = {"problem": problem, "method": row.title, "seed": seed, "code": codes[row.title]}
                result["data"] = loaded.fingerprint
                result["published_protocol"] = not preset.recipe and not changes and loaded.whole
                title = f"{problem}, {row.title}, seed {seed}"
                results.add(result | _run(row.choices(preset, problem, given, seed), problem, loaded, title, reporter))
            write_tables(results.folder, name.lower(), ordered())
    write_figures(results.folder, name.lower(), runs := ordered(), as_grids(summarize(runs)))
    return write_tables(results.folder, name.lower(), runs)


def code_hash(choices: Choices) -> str:
    """Of the files that hold a user's own method and network."""
    own = [part for part in (choices.method, choices.own_network) if part and part not in METHODS.values()]
    return "".join(digest(Path(inspect.getfile(part))).hex()[:12] for part in own)


def _run(choices: Choices, problem: str, data: Loaded, title: str, reporter: Reporter) -> Result:
    labeled, pool = PROBLEMS[problem].split(data.truth, choices.settings.seed)
    rows, given = np.concatenate([labeled, pool]), np.pad(data.truth[labeled], (0, len(pool)), constant_values=-1)
    mode, items = choices.mode(data.items, choices.settings), data.items.take(rows.tolist())
    if choices.settings.compile:  # Each run has other shapes, and the compiler keeps only a few before it gives up.
        torch.compiler.reset()
    began = time.monotonic()
    embedded = Embedded(mode, items, data.inputs[rows], Selection.of(given)).scaled(choices)
    found = embedded.survey(choices)
    plan = resolve(choices, mode, embedded.selection, found.preferred_settings(choices.method))
    trainer = Trainer.on(embedded.inputs, embedded.selection, plan, mode, found)
    learner, _ = trainer.prepare(None, 0, reporter)
    curves = Curves(
        learner.method.task.steps,
        PseudoLabelTally(torch.from_numpy(data.truth[pool]).to(choices.hardware.device), trainer.data.num_classes),
        lambda: probabilities(learner.average, mode.pipeline, data.test_inputs, choices.hardware),
        data.test_truth,
    )
    diverged = False
    try:
        trainer.run(learner, title, reporter, observe=curves)
    except Diverged:
        diverged = True
        reporter.note(f"{title} diverged.")
    return {
        "diverged": diverged,
        "seconds": round(time.monotonic() - began - curves.seconds, 2),
        "counts": {"labeled": len(labeled), "unlabeled": len(pool), "test": len(data.test_truth)},
        "settings": plan.describe(learner),
        "curve": curves.points,
        "maps": curves.maps if choices.settings.seed == 0 else [],
    }
