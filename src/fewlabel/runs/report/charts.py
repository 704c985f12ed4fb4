"""The report's charts, as Plotly's data. Plotly reads text as markup, so users' names are escaped."""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np

from fewlabel.common.scores import calibration_error, reliability
from fewlabel.runs.record import STATUSES, Record

COLORS = {"easy": "#2a7ab0", "ambiguous": "#e6a117", "hard": "#c8453b"}
MAX_CONFUSED = 30
SHARE = {"tickformat": ".0%", "range": [0, 1.02]}
Trace = dict[str, Any]


class Chart(NamedTuple):
    name: str
    title: str
    caption: str
    traces: list[Trace]
    layout: dict[str, Any]


def _axes(x: str, y: str, x_more: Mapping[str, Any] = {}, y_more: Mapping[str, Any] = {}) -> dict[str, Any]:
    return {
        axis: {"title": {"text": title}, "automargin": True, "fixedrange": True, **more}
        for axis, title, more in (("xaxis", x, x_more), ("yaxis", y, y_more))
    }


def _rounded(values: np.ndarray) -> list[Any]:
    return np.asarray(values, dtype=float).round(4).tolist()


def data_map(record: Record, rows: Sequence[int]) -> Chart:
    gaps = [record.table["count_gap"][row] for row in rows]
    marker = {"color": gaps, "colorscale": "Viridis", "size": 7, "opacity": 0.8}
    marker["colorbar"] = {"title": {"text": "Count-Gap", "side": "right"}, "thickness": 10}
    x, y = (_rounded(record.arrays[name][list(rows)]) for name in ("variability", "mean_confidence"))
    trace = {"type": "scatter", "mode": "markers", "x": x, "y": y, "customdata": list(rows), "hoverinfo": "none"}
    caption = (
        f"{len(rows):,} random unlabeled items, by their confidence over training. Count-Gap is by how many votes an "
        "item's usual class led the runner-up. Point at an item to see it."
    )
    return Chart("map", "Data map", caption, [trace | {"marker": marker}], _axes("Variability", "Mean confidence"))


def over_time(record: Record) -> Iterator[Chart]:
    def line(key: str, name: str, **more: Any) -> Trace:
        points = [point for point in record.history if key in point]
        x, y = ([point[column] for point in points] for column in ("step", key))
        return {"type": "scatter", "mode": "lines", "name": escape(name), "x": x, "y": y, **more}

    keys = list(dict.fromkeys(key for point in record.history for key in point))
    if "easy" in keys:
        sets = [line(kind, kind, stackgroup="sets", line={"color": COLORS[kind], "width": 1}) for kind in STATUSES]
        caption = "Easy items are confident. Ambiguous ones are not, but keep their class. Hard ones change it."
        yield Chart("sets", "The three sets over time", caption, sets, _axes("Step", "Share of the batch", {}, SHARE))
        names = {"quantity": "quantity", "threshold": "threshold", "confidence": "mean confidence"}
        caption = "Quantity is the items' mean weight. The threshold is the lowest confidence that got full weight."
        lines = [line(key, name) for key, name in names.items()]
        yield Chart("use", "Pseudo-labels and thresholds", caption, lines, _axes("Step", "", {}, SHARE))
    losses = [line(key, key.removeprefix("loss/")) for key in keys if key.startswith("loss/")]
    yield Chart("losses", "Losses", "Each term, with its weight.", losses, _axes("Step", "Loss") | {"showlegend": True})


def against_truth(record: Record, checks: Mapping[int, str]) -> Iterator[Chart]:
    """From the test items, or failing those from the spot checks."""
    classes, arrays, table = record.metrics["classes"], record.arrays, record.table
    number = {name: index for index, name in enumerate(classes)}
    in_pool = {row: number.get(label, -1) for row, label in checks.items() if label}
    if "test_truth" in arrays:
        truth, label, confidence = (
            arrays[f"test_{name}"][arrays["test_counted"]] for name in ("truth", "label", "confidence")
        )
        in_pool |= {
            int(row): int(true) for row, true in zip(arrays["test_row"], arrays["test_truth"], strict=True) if row >= 0
        }
    elif in_pool:
        truth, label = np.array([*in_pool.values()]), np.array([number[table["label"][row]] for row in in_pool])
        confidence = np.array([table["confidence"][row] for row in in_pool])
    else:
        return
    right = truth == label
    yield _by_class(classes, truth, label)
    by_set: dict[str, Any] = {
        kind: [number[table["label"][row]] == true for row, true in in_pool.items() if table["status"][row] == kind]
        for kind in STATUSES
    }
    if sum(map(len, by_set.values())) >= min(len(truth), 30):
        yield _by_set(by_set, "On the unlabeled items whose true class is known.")
    else:
        easy = confidence >= min(
            (c for c, s in zip(table["confidence"], table["status"], strict=True) if s == "easy"), default=0
        )
        caption = "Test items have no Count-Gap, so only their confidence sorts them."
        yield _by_set({"easy": right[easy], "ambiguous or hard": right[~easy]}, caption)
    yield _reliability(confidence, right)
    yield _confusion(classes, truth, label)


def _short(names: Sequence[str]) -> list[str]:
    return [escape(name if len(name) <= 20 else f"{name[:19]}…") for name in names]


def _named_ticks(names: Sequence[str]) -> dict[str, Any]:
    return {
        "tickvals": list(range(len(names))),
        "ticktext": _short(names),
        "tickfont": {"size": 10},
        "ticklabeloverflow": "allow",
        "showgrid": False,
        "zeroline": False,
    }


def _by_class(classes: Sequence[str], truth: np.ndarray, label: np.ndarray) -> Chart:
    hits, members, claimed = (
        np.bincount(rows, minlength=len(classes)) for rows in (truth[truth == label], truth[truth >= 0], label)
    )
    recall, precision = hits / members.clip(min=1), hits / claimed.clip(min=1)
    worst = [index for index in np.argsort(recall + precision, kind="stable") if members[index]][:20]
    traces = [
        {"type": "bar", "name": name, "y": _rounded(values[worst])}
        for name, values in (("found (recall)", recall), ("right (precision)", precision))
    ]
    caption = "The weakest first" + (f", 20 of {len(classes):,}." if len(classes) > 20 else ".")
    return Chart(
        "classes",
        "Quality by class",
        caption,
        traces,
        _axes("", "", _named_ticks([classes[int(i)] for i in worst]) | {"tickangle": -50}, SHARE),
    )


def _by_set(groups: Mapping[str, Any], caption: str) -> Chart:
    groups = {name: right for name, right in groups.items() if len(right)}
    trace = {
        "type": "bar",
        "x": [f"{name}<br>{len(right):,} items" for name, right in groups.items()],
        "y": [float(np.mean(right)) for right in groups.values()],
        "texttemplate": "%{y:.1%}",
        "marker": {"color": [COLORS[name.split()[0]] for name in groups]},
    }
    return Chart("by-set", "Accuracy within each set", caption, [trace], _axes("", "Accuracy", {}, SHARE))


def _reliability(confidence: np.ndarray, right: np.ndarray) -> Chart:
    counts, claimed, actual = reliability(confidence, right)
    diagonal = {
        "x": [0, 1],
        "y": [0, 1],
        "mode": "lines",
        "line": {"dash": "dot", "color": "#999"},
        "hoverinfo": "skip",
    }
    bins = {"x": _rounded(claimed), "y": _rounded(actual), "mode": "lines+markers", "line": {"color": COLORS["easy"]}}
    bins |= {"marker": {"size": _rounded(5 + 18 * np.sqrt(counts / counts.max()))}, "customdata": counts.tolist()}
    bins["hovertemplate"] = "%{customdata} items: %{y:.1%} right<extra></extra>"
    caption = f"On the diagonal, confidence means what it says. ECE: {calibration_error(confidence, right):.3f}."
    layout = _axes("Confidence", "Accuracy", SHARE, SHARE) | {"showlegend": False}
    return Chart("reliability", "Reliability", caption, [diagonal, bins], layout)


def _confusion(classes: Sequence[str], truth: np.ndarray, label: np.ndarray) -> Chart:
    truth, label = truth[truth >= 0], label[truth >= 0]
    errors = sum(np.bincount(side[truth != label], minlength=len(classes)) for side in (truth, label))
    shown = np.sort(np.argsort(-np.asarray(errors), kind="stable")[:MAX_CONFUSED])
    counts = np.array([np.bincount(label[truth == index], minlength=len(classes)) for index in shown])
    names = [classes[index] for index in shown]
    trace = {
        "type": "heatmap",
        "z": _rounded(counts[:, shown] / counts.sum(1, keepdims=True).clip(min=1)),
        "zmin": 0,
        "zmax": 1,
    }
    trace |= {"colorscale": [[0, "#ffffff"], [0.1, "#c9e0f0"], [1, "#14507a"]], "showscale": False}
    trace |= {"text": counts[:, shown].tolist(), "hovertemplate": "%{y} as %{x}: %{text}<extra></extra>"}
    trace |= {"texttemplate": "%{text}"} if len(shown) <= 10 else {}
    caption = "A row is a true class, and a column a predicted one." + f" The {MAX_CONFUSED} with most errors." * (
        len(classes) > MAX_CONFUSED
    )
    layout = _axes(
        "",
        "",
        _named_ticks(names) | {"tickangle": -50 if len(shown) <= 10 else -90},
        _named_ticks(names) | {"autorange": "reversed"},
    )
    return Chart(
        "confusion", "Confusion matrix", caption, [trace], layout | {"height": 360 if len(shown) <= 10 else 540}
    )
