"""The model card."""

import json
import platform
from importlib.metadata import version
from pathlib import Path

from fewlabel.runs.record import Record
from fewlabel.runs.report.page import render


def write_card(model: Path, record: Record) -> None:
    versions = {
        "python": platform.python_version(),
        **{name: version(name) for name in ("torch", "timm", "transformers")},
    }
    # Users' names stand in code blocks, where Markdown leaves them as text.
    classes = [json.dumps(name, ensure_ascii=False) for name in record.metrics["classes"]]
    settings = {
        key: json.dumps(value, ensure_ascii=False) for key, value in record.settings.items() if value is not None
    }
    card = render("card.md", kind=record.kind, metrics=record.metrics, classes=classes, settings=settings | versions)
    (model / "README.md").write_bytes(card)
