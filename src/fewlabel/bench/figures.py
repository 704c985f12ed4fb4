"""The papers' kinds of figure, as PNG and PDF, and a page that shows them with the tables."""

import base64
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fewlabel.bench.results import Result
from fewlabel.methods.weighting import SHAPES
from fewlabel.runs.report.page import render

Runs = Mapping[str, Sequence[Result]]
"""One problem's runs, by method."""
PANEL = 3.4, 2.7
MAX_MAPS = 4


def _panels(columns: int, rows: int = 1, *, legend: bool = True, shared: bool = False) -> tuple[Figure, np.ndarray]:
    figure = Figure((PANEL[0] * columns + 2.2 * legend, PANEL[1] * rows), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False, sharex=shared, sharey=shared)
    for panel in panels.flat:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
        panel.locator_params(nbins=5)
    return figure, panels


def _plain(text: str) -> str:
    return text.replace("$", r"\$")


def _style(place: int) -> dict[str, object]:
    return {"color": colormaps["tab10"](place % 10), "linestyle": ("-", "--", ":")[place // 10 % 3], "linewidth": 1.5}


def _legend(figure: Figure, panel: Axes) -> Figure:
    handles, labels = panel.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside right upper", frameon=False, fontsize=8, ncols=len(labels) // 15 + 1)
    return figure


def _series(results: Sequence[Result], key: str) -> np.ndarray:
    """A row for each seed. What a method does not have is NaN."""
    return np.array([[point[key] for point in result["curve"]] for result in results], dtype=float)


def _over_steps(runs: Runs, measures: Mapping[str, str]) -> Figure:
    """The mean over seeds, in a band from the lowest to the highest."""
    figure, (panels,) = _panels(len(measures))
    for panel, (key, name) in zip(panels, measures.items(), strict=True):
        for place, (method, results) in enumerate(runs.items()):
            steps, values = _series(results, "step")[0], 100 * _series(results, key)
            values = 100 - values if key == "error" else values
            if np.isfinite(values).any():
                panel.plot(steps, values.mean(0), label=_plain(method), **_style(place))
                panel.fill_between(
                    steps, values.min(0), values.max(0), color=_style(place)["color"], alpha=0.12, linewidth=0
                )
        panel.set(xlabel="Step", ylabel=f"{name} (%)")
    return _legend(figure, panels[0])


def _quantity_and_quality(runs: Runs) -> Figure:
    figure, ((panel,),) = _panels(1)
    for place, (method, results) in enumerate(runs.items()):
        x, y = (100 * _series(results, key).mean(0) for key in ("quantity", "quality"))
        if np.isfinite(y).any():
            panel.plot(x, y, marker="o", markevery=[len(x) - 1], label=_plain(method), **_style(place))
    panel.set(xlabel="Quantity (%); the dot is the last step", ylabel="Quality (%)")
    return _legend(figure, panel)


def _data_maps(maps: Mapping[str, Sequence[Result]]) -> Figure:
    figure, panels = _panels(max(map(len, maps.values())), len(maps), legend=False, shared=True)
    highest = max(max(snapshot["count_gap"]) for snapshots in maps.values() for snapshot in snapshots)
    for row, (method, snapshots) in zip(panels, maps.items(), strict=True):
        for panel, snapshot in zip(row, snapshots, strict=False):
            dots = panel.scatter(
                snapshot["variability"], snapshot["confidence"], 7, snapshot["count_gap"], vmin=0, vmax=highest
            )
            panel.set_title(f"{_plain(method)}, step {snapshot['step']:,}", fontsize=10)
    figure.supxlabel("Variability", fontsize=10)
    figure.supylabel("Mean confidence", fontsize=10)
    figure.colorbar(dots, ax=panels, label="Count-Gap", aspect=20 * len(maps))
    return figure


def _weighting_functions(mean: float = 0.8, width: float = 0.1) -> Figure:
    figure, ((panel,),) = _panels(1)
    confidence = torch.linspace(0, 1, 401)
    weights = {name: shape(confidence, (mean - confidence) / width) for name, shape in SHAPES.items()}
    for place, (name, weight) in enumerate((weights | {"threshold of 0.95": (confidence >= 0.95).float()}).items()):
        panel.plot(confidence, weight, label=name, zorder=10 - place, **_style(place))
    panel.set(xlabel=f"Confidence, with mean {mean} and width {width}", ylabel="Weight")
    return _legend(figure, panel)


def _figures(results: Sequence[Result]) -> Iterator[tuple[str, str, Figure]]:
    problems: dict[str, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        if not result["diverged"]:
            problems[result["problem"]][result["method"]].append(result)
    for problem, runs in problems.items():
        yield (
            f"{problem}-accuracy",
            "Test accuracy and calibration",
            _over_steps(runs, {"error": "Accuracy", "ece": "ECE"}),
        )
        # A method that ignores the pool has no pseudo-labels to draw.
        if maps := {method: each[0]["maps"] for method, each in runs.items() if each[0].get("maps")}:
            sets = (
                {"easy": "Easy", "ambiguous": "Ambiguous"}
                if any(each[0]["curve"][-1]["easy"] for each in runs.values())
                else {}
            )
            yield f"{problem}-utilization", "Use of the pool", _over_steps(runs, {"quantity": "Utilization", **sets})
            yield f"{problem}-quality", "Quantity against quality of pseudo-labels", _quantity_and_quality(runs)
            yield f"{problem}-maps", "Data maps, first seed", _data_maps(dict(list(maps.items())[-MAX_MAPS:]))
    yield "weighting", "Weighting functions", _weighting_functions()


def write_figures(folder: Path, title: str, results: Sequence[Result], tables: Mapping[str, list[list[str]]]) -> None:
    (folder / "figures").mkdir(exist_ok=True)
    shown = []
    for name, caption, figure in _figures(results):
        figure.savefig(picture := folder / "figures" / f"{name}.png", dpi=200)
        figure.savefig(picture.with_suffix(".pdf"))
        shown.append(
            (name, caption, round(110 * figure.get_figwidth()), base64.b64encode(picture.read_bytes()).decode())
        )
    (folder / "results.html").write_bytes(render("bench.html", title=title, tables=tables, figures=shown))
