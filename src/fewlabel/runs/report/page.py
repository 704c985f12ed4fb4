"""report.html."""

from collections import Counter
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from fewlabel.common import run_folder
from fewlabel.common.storage import write_atomically
from fewlabel.runs.answers import checked_estimate, matching, read_answers
from fewlabel.runs.grounds import grounds
from fewlabel.runs.record import Record
from fewlabel.runs.report import charts
from fewlabel.runs.report.examples import Examples


@cache
def _templates() -> Environment:
    loader, escaping = PackageLoader(__package__, "assets"), select_autoescape(["html"])
    templates = Environment(loader=loader, autoescape=escaping, undefined=StrictUndefined, trim_blocks=True)
    templates.filters |= {"percent": "{:.1%}".format, "whole_percent": "{:.0%}".format, "number": "{:,}".format}
    return templates


def render(template: str, **values: Any) -> bytes:
    return _templates().get_template(template).render(**values).encode(errors="backslashreplace")


def write_report(path: Path, record: Record, run: Path, examples: Examples | None = None) -> None:
    """`run` is the run's folder, which may hold spot checks."""
    examples, table = examples or Examples.choose(record), record.table
    checks = matching(record, read_answers(run / run_folder.CHECKS))
    pool_charts = [charts.data_map(record, examples.on_map)] if examples.on_map else []
    groups = {
        "What happened in training": [*pool_charts, *charts.over_time(record)],
        "Against true labels": list(charts.against_truth(record, checks)),
    }
    columns = ("id", "label", "confidence", "status", "given_label", "none_of_these")
    items = {
        row: {name: table[name][row] for name in columns} | {"preview": record.previews.get(row)}
        for row in {*examples.rows(), *examples.on_map}
    }
    page = render(
        "report.html",
        name=run.resolve().name,
        record=record,
        metrics=record.metrics,
        grounds=grounds(record.metrics),
        estimate=checked_estimate(record, checks),
        examples=examples,
        sizes=Counter(zip(table["label"], table["status"], strict=True)),
        sets=Counter(table["status"]),
        given=Counter(table["given_label"]),
        groups=groups,
        items=items,
        data={
            "kind": record.kind,
            "items": items,
            "charts": [chart._asdict() for group in groups.values() for chart in group],
        },
        plotly=files("plotly").joinpath("package_data/plotly.min.js").read_text(encoding="utf-8"),
    )
    write_atomically(path, page)
