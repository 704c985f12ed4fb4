"""The manual's examples run, and it names every setting."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import blobs, read_csv, save_benchmark

from fewlabel.kinds.images import Images
from fewlabel.methods import METHODS
from fewlabel.modes import MODES

DOCS = Path(__file__).parents[1] / "docs"


def example(page, language, position=0):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)[position]


def test_the_python_example(photos, encoder, monkeypatch, capsys):
    monkeypatch.setattr(Images, "default_encoder", encoder)
    shutil.copy("held_out/green/0.png", "new.jpg")
    exec(example("usage.md", "python"), {})
    assert capsys.readouterr().out.endswith("['green']\n")


def test_cgmatch_in_a_plain_loop():
    exec(example("extending.md", "python", -1), names := {})
    assert (names["net"](names["pool"]).argmax(1) == names["classes"]).float().mean() > 0.9


def test_a_new_method_and_network_run_in_fit_and_bench(command):
    Path("mine.py").write_text("\n".join(example("extending.md", "python", position) for position in range(3)))
    x, given, truth = blobs((60, 60, 60))
    np.savez("data.npz", x=x, y=given)
    save_benchmark("benchmarks")
    for line in (example("extending.md", "sh", 0) + example("extending.md", "sh", 1)).splitlines():
        arguments = shlex.split(line.replace("DATA", "data.npz").replace("FOLDER", "benchmarks"))[1:]
        status, _, errors = command(*arguments, *(["--steps", 40] if arguments[0] != "predict" else []))
        assert status == 0, errors
    assert json.loads(Path("run/settings.json").read_text())["margin"] == 0.6
    assert "| mine.py:LeadMatch " in Path("bench/results.md").read_text(encoding="utf-8")
    assert np.mean([int(row["label"]) for row in read_csv(Path("labels.csv"))] == truth) > 0.9

    status, _, errors = command("predict", "own", "data.npz", "--out", "labels.csv")
    assert (status, "never runs code unasked" in errors) == (2, True)


@pytest.mark.parametrize("name", METHODS)
def test_every_method_is_listed(name):
    rows = [line for line in (DOCS / "methods.md").read_text(encoding="utf-8").splitlines() if f"| `{name}` |" in line]
    assert len(rows) == 1


def test_every_setting_is_documented():
    text = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("*.md"))
    groups = [mode.Settings for mode in MODES.values()] + [method.Options for method in METHODS.values()]
    assert [key for group in groups for key in group.model_fields if not re.search(f"[`-]{key}[` ]", text)] == []
