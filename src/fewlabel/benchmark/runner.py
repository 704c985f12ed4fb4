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

from fewlabel.benchmark import presets
from fewlabel.benchmark.curves import Curves, PseudoLabelTally
from fewlabel.benchmark.datasets import DATASETS, TrainAndTest, locate
from fewlabel.benchmark.figures import write_figures
from fewlabel.benchmark.presets import PROBLEMS, Preset
from fewlabel.benchmark.results import Result, Results
from fewlabel.benchmark.splits import first_of_each_class
from fewlabel.benchmark.tables import as_grids, summarize, write_tables
from fewlabel.classifier import probabilities
from fewlabel.config import parse_row, refuse_unknown
from fewlabel.data.items import Items, digest
from fewlabel.engine.loop import Watchers
from fewlabel.errors import Diverged, InputError
from fewlabel.methods import METHODS, Method
from fewlabel.modes import MODES
from fewlabel.plan import Plan, find_method
from fewlabel.predictions import scorable
from fewlabel.progress import Reporter
from fewlabel.trainer import Trainer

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
        for key in settings.keys() & SHARED_BY_ROWS:
            raise InputError(f"All methods share {key}. Give it with --set.")
        return cls(" ".join([name, *map("=".join, settings.items())]), find_method(name), settings)

    def plan(self, preset: Preset, problem: str, given: Mapping[str, Any], seed: int) -> Plan:
        for key in {"time", "seed"} & {*given, *self.settings}:
            raise InputError(f"bench cannot set {key}. Use --steps and --seeds.")
        # A subclass of one of our methods gets that method's published settings.
        family = next(kind for kind in self.method.__mro__ if kind.__module__.startswith("fewlabel.methods"))
        shared = preset.settings(problem, family.__name__.lower(), shortened="steps" in {*given, *self.settings})
        known = MODES[preset.train].Settings.model_fields | self.method.Options.model_fields
        settings = {key: value for key, value in {**shared, **given}.items() if key in known}
        return Plan.check(self.method, preset.train, settings | self.settings | {"seed": seed})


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
    def read(cls, dataset: str, data: TrainAndTest, limit: int | None, plan: Plan, reporter: Reporter) -> Self:
        train, test = data
        whole = not limit and (len(train), len(test)) == DATASETS[dataset].sizes
        classes = train.classes
        if len(classes) < 2:
            raise InputError(f"The training data of {dataset} has fewer than two classes. Give it with its labels.")
        if limit and len(train) > limit:
            train = train.take(first_of_each_class(train.class_numbers(classes), limit).tolist())
        mode = plan.mode.start(train, plan.settings)
        (train, inputs), (test, test_inputs) = (mode.read(part, reporter) for part in (train, scorable(test, classes)))
        for name, reason in (train.skipped | test.skipped).items():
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
    codes = {row.title: code_hash(row.plan(preset, preset.problems[0], given, 0)) for row in rows}
    changes = {key: value for key, value in given.items() if key not in HARMLESS}
    results = Results(out.expanduser(), name.lower(), changes)

    datasets = {PROBLEMS[problem].dataset for problem in preset.problems}
    find = cache(lambda dataset: locate(dataset, data, alone=len(datasets) == 1))
    for dataset in sorted(datasets) if data else ():
        find(dataset)  # A missing one should not come to light after days.

    @lru_cache(maxsize=1)
    def load(dataset: str, limit: int | None) -> Loaded:
        plan = rows[0].plan(preset, problem, given, 0)
        return Loaded.read(dataset, find(dataset)(), limit, plan, reporter)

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
                results.add(result | _run(row.plan(preset, problem, given, seed), problem, loaded, title, reporter))
            write_tables(results.folder, name.lower(), ordered())
    write_figures(results.folder, name.lower(), ordered(), as_grids(summarize(ordered())))
    return write_tables(results.folder, name.lower(), ordered())


def code_hash(plan: Plan) -> str:
    """Of the files that hold a user's own method and network."""
    own = [part for part in (plan.method, plan.own_network) if part and part not in METHODS.values()]
    return "".join(digest(Path(inspect.getfile(part))).hex()[:12] for part in own)


def _run(plan: Plan, problem: str, data: Loaded, title: str, reporter: Reporter) -> Result:
    labeled, pool = PROBLEMS[problem].split(data.truth, plan.settings.seed)
    mode, began = plan.mode.start(data.items, plan.settings), time.monotonic()
    given = np.concatenate([data.truth[labeled], np.full(len(pool), -1)])
    trainer = Trainer.on(data.inputs[np.concatenate([labeled, pool])], given, data.items.classes, plan, mode)
    learner, _ = trainer.prepare(None, 0, reporter)
    curves = Curves(
        learner.method.task.steps,
        PseudoLabelTally(torch.from_numpy(data.truth[pool]).to(plan.hardware.device), trainer.data.num_classes),
        lambda: probabilities(learner.average, mode, data.test_inputs, plan.hardware),
        data.test_truth,
    )
    diverged = False
    try:
        trainer.run(learner, title, reporter, watchers=Watchers(observe=curves))
    except Diverged:
        diverged = True
        reporter.note(f"{title} diverged.")
    return {
        "diverged": diverged,
        "seconds": round(time.monotonic() - began - curves.seconds, 2),
        "counts": {"labeled": len(labeled), "unlabeled": len(pool), "test": len(data.test_truth)},
        "settings": plan.resolved(learner),
        "curve": curves.points,
        "maps": curves.maps if plan.settings.seed == 0 else [],
    }
