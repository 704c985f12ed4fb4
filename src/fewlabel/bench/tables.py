"""Finished runs as Markdown, LaTeX and CSV tables."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from fewlabel.bench.results import Result
from fewlabel.common import sheets

Cell = dict[str, Any]
MEASURES = {
    "error": "Test error of the final model, %",
    "best_error": "Test error of the best checkpoint, %, chosen on the test set as the papers do",
    "published": "Published test error under the same protocol, %",
    "ece": "Expected calibration error of the final model, %",
    "seconds": "Seconds of training",
}
LONG_TAILED_NOTE = "The long-tailed figures are the SoftMatch paper's, whose optimizer may differ from this recipe's."


def published_errors() -> dict[tuple[str, str], tuple[float, float]]:
    """The mean and standard deviation for each problem and method that the papers report."""
    lines = files(__package__).joinpath("published.csv").read_text(encoding="utf-8").splitlines()
    return {(row["problem"], row["method"]): (float(row["error"]), float(row["std"])) for row in csv.DictReader(lines)}


def summarize(results: Sequence[Result]) -> dict[tuple[str, str], Cell]:
    """The mean and sample standard deviation over seeds, for each problem and method."""
    groups, published = defaultdict(list), published_errors()
    for result in results:
        groups[result["problem"], result["method"]].append(result)
    cells = {}
    for key, runs in groups.items():
        curves = [run["curve"] for run in runs if not run["diverged"]]
        measured = {
            "error": [100 * curve[-1]["error"] for curve in curves],
            "best_error": [100 * min(point["error"] for point in curve) for curve in curves],
            "ece": [100 * curve[-1]["ece"] for curve in curves],
            "seconds": [run["seconds"] for run in runs if not run["diverged"]],
        }
        cell: Cell = {"problem": key[0], "method": key[1], "seeds": len(curves), "diverged": len(runs) - len(curves)}
        for name, values in measured.items():
            cell[name] = round(mean(values), 3) if values else None
            cell[f"{name}_std"] = round(stdev(values), 3) if len(values) > 1 else None
        comparable = key in published and all(run["published_protocol"] for run in runs)
        cell["published"], cell["published_std"] = published[key] if comparable else (None, None)
        cells[key] = cell
    return cells


def as_grids(cells: Mapping[tuple[str, str], Cell]) -> dict[str, list[list[str]]]:
    """Each table's rows of text, by its caption."""
    return {
        caption: _grid(cells, measure)
        for measure, caption in MEASURES.items()
        if measure == "error" or any(cell[measure] is not None for cell in cells.values())
    }


def write_tables(folder: Path, title: str, results: Sequence[Result]) -> str:
    """Write the tables and curves, in the order of `results`. Returns the first table."""
    cells = summarize(results)
    write_rows(folder / "results.csv", list(cells.values()))
    points = [
        {key: result[key] for key in ("problem", "method", "seed")} | point
        for result in results
        for point in result["curve"]
    ]
    write_rows(folder / "curves.csv", points)

    grids = as_grids(cells)
    sections = [f"{caption}\n\n{markdown(grid)}" for caption, grid in grids.items()]
    seeds = max(cell["seeds"] + cell["diverged"] for cell in cells.values())
    notes = [f"Mean ± sample standard deviation over {seeds} seed{'s' * (seeds > 1)}, unless a cell says otherwise."]
    if any("-lt-" in cell["problem"] and cell["published"] for cell in cells.values()):
        notes.append(LONG_TAILED_NOTE)
    page = "\n\n".join([f"# {title}", " ".join(notes), *(f"## {section}" for section in sections)])
    (folder / "results.md").write_text(page + "\n", encoding="utf-8")
    latex = ["% Needs the booktabs package.", *(line for entry in grids.items() for line in _latex(*entry))]
    (folder / "results.tex").write_text("\n".join(latex) + "\n", encoding="utf-8")
    return sections[0]


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    sheets.write_csv(path, {key: [row[key] for row in rows] for key in (rows[0] if rows else ())})


def _grid(cells: Mapping[tuple[str, str], Cell], measure: str) -> list[list[str]]:
    problems, methods = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    seeds = max(cell["seeds"] + cell["diverged"] for cell in cells.values())

    def text(cell: Cell | None) -> str:
        if cell is None:
            return ""
        digits = 1 if measure == "seconds" else 2
        figure = " ± ".join(f"{cell[key]:.{digits}f}" for key in (measure, f"{measure}_std") if cell[key] is not None)
        if measure == "published" or cell["seeds"] == seeds:
            return figure
        return f"{figure} (n={cell['seeds']}{', the rest diverged' if cell['diverged'] else ''})".strip()

    body = [[method, *(text(cells.get((problem, method))) for problem in problems)] for method in methods]
    return [["Method", *problems], *body]


def markdown(grid: list[list[str]]) -> str:
    header, *body = [[re.sub(r"[|<\\]", r"\\\g<0>", text) for text in row] for row in grid]
    widths = [max(map(len, column)) for column in zip(header, *body, strict=True)]
    rows = [header, ["-" * width for width in widths], *body]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |" for row in rows)


def _latex(caption: str, grid: list[list[str]]) -> Iterator[str]:
    symbols = {"±": r"$\pm$", "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    escapes = str.maketrans(symbols | {sign: f"\\{sign}" for sign in "&%$#_{}"})
    header, *body = [" & ".join(text.translate(escapes) for text in row) + r" \\" for row in grid]
    yield rf"\begin{{table}}\centering\caption{{{caption.translate(escapes)}}}"
    yield rf"\begin{{tabular}}{{l{'r' * (len(grid[0]) - 1)}}}"
    yield from (r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}", r"\end{table}")
