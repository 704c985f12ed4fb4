"""The yardstick's runs as tables."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import mean, median, stdev

from fewlabel.bench.results import Result
from fewlabel.bench.tables import markdown, write_rows
from fewlabel.bench.yardstick.conditions import CONDITIONS
from fewlabel.bench.yardstick.tasks import TASKS

BASELINE = "logistic"
Cells = Mapping[str, Mapping[str, list[float]]]


def write_tables(folder: Path, title: str, results: Sequence[Result], methods: Sequence[str]) -> str:
    order = [f"{dataset}-{cell}" for dataset, task in TASKS.items() for cell in task.conditions.split()]
    results = sorted((it for it in results if it["accuracy"] is not None), key=lambda it: order.index(it["problem"]))
    cells = _cells(results, "accuracy")
    methods = [method for method in methods if any(runs[method] for runs in cells.values())]
    columns = ("problem", "method", "seed", "accuracy", "auc", "ece", "auroc", "seconds")
    write_rows(folder / "results.csv", [{name: result.get(name) for name in columns} for result in results])

    sections = {
        "Mean gain over logistic regression on the labels alone, in points": list(_gains(cells, methods)),
        "Confidence and the estimate": list(_trust(results, methods)),
        "Accuracy on the pool, %, as mean ± sample standard deviation over draws": _grid(cells, methods),
        "The same for AUC, where there are two classes": _grid(_cells(results, "auc"), methods),
    }
    texts = [f"{caption}\n\n{markdown(grid)}" for caption, grid in sections.items()]
    (folder / "results.md").write_text("\n\n## ".join([f"# {title}", *texts]) + "\n", encoding="utf-8")
    return texts[0]


def _cells(results: Sequence[Result], measure: str) -> Cells:
    cells: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        if result.get(measure) is not None:
            cells[result["problem"]][result["method"]].append(100 * result[measure])
    return cells


def _grid(cells: Cells, methods: Sequence[str]) -> list[list[str]]:
    return [["Cell", *methods], *([cell, *(_spread(runs[it]) for it in methods)] for cell, runs in cells.items())]


def _spread(values: Sequence[float]) -> str:
    return " ± ".join(f"{figure(values):.1f}" for figure in (mean, stdev)[: len(values)])


def _gains(cells: Cells, methods: Sequence[str]) -> Iterator[list[str]]:
    yield ["Method", "All cells", "Tuning data sets", "Held-out data sets", "Cells over 1 point below", "Worst cell"]
    for method in methods[1:]:
        gains = {cell: mean(runs[method]) - mean(runs[BASELINE]) for cell, runs in cells.items() if runs[method]}
        groups = (
            [gain for cell, gain in gains.items() if TASKS[cell.split("-")[0]].held_out in wanted]
            for wanted in ((False, True), (False,), (True,))
        )
        worst = min(gains, key=gains.__getitem__)
        harmed = f"{sum(gain < -1 for gain in gains.values())} of {len(gains)}"
        yield [
            method,
            *(f"{mean(group):+.1f}" if group else "" for group in groups),
            harmed,
            f"{gains[worst]:+.1f} ({worst})",
        ]


def _trust(results: Sequence[Result], methods: Sequence[str]) -> Iterator[list[str]]:
    yield [
        "Method",
        "Median ECE, few labels",
        "Interval holds",
        "Median width, few labels",
        "Foreign AUROC, 6 known",
        "Wrong labels flagged",
        "Flags that are right",
    ]
    for method in methods:
        runs = [run for run in results if run["method"] == method and "estimate" in run]
        if not (few := [run for run in runs if CONDITIONS[run["problem"].split("-")[1]].labels in (4, 10)]):
            continue
        held = mean(run["estimate"]["low"] <= run["accuracy"] <= run["estimate"]["high"] for run in runs)
        width = median(run["estimate"]["high"] - run["estimate"]["low"] for run in few)
        aurocs = [run["auroc"] for run in runs if run["problem"] == "cifar10-sixknown"]
        wrong, flagged, both = (
            sum(run["labels"][key] for run in runs if run["labels"]["wrong"]) for key in ("wrong", "flagged", "both")
        )
        figures = [f"{median(run['ece'] for run in few):.3f}", f"{held:.0%}", f"{100 * width:.1f}"]
        yield [method, *figures, f"{mean(aurocs):.3f}" if aurocs else "", f"{both} of {wrong}", f"{both} of {flagged}"]
