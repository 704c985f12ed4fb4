"""The manual's examples run, and it names every setting."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import blobs, read_csv, save_benchmark, sentences

from fewlabel.methods import METHODS
from fewlabel.models.kinds.images import Images
from fewlabel.models.kinds.texts import Texts
from fewlabel.training.modes import MODES

DOCS = Path(__file__).parents[1] / "docs"


def example(page, language, position=0):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)[position]


def run_commands(command, page, *extra, **names):
    for line in example(page, "sh").splitlines():
        arguments = [names.get(word, word) for word in shlex.split(line, comments=True)[1:]]
        status, _, errors = command(*arguments, *(extra if arguments[0] in ("fit", "bench") else ()))
        assert status == 0, errors


@pytest.fixture
def new_photo(photos, encoder, monkeypatch):
    monkeypatch.setattr(Images, "default_encoder", encoder)
    shutil.copy("held_out/green/0.png", "new.jpg")


def test_the_python_page(new_photo, capsys):
    exec(example("python.md", "python"), {})
    assert capsys.readouterr().out.endswith("['green']\n")
    exec(example("python.md", "python", 1), {})
    assert float(capsys.readouterr().out.split()[-1]) > 0.85


def test_the_photos_page(command, new_photo, capsys):
    run_commands(command, "photos.md", new_photos="held_out", checked_photos="held_out")
    exec(example("photos.md", "python"), {})
    assert capsys.readouterr().out == "green\n"


def test_the_labeling_page(command, new_photo):
    run_commands(command, "labeling.md", "--steps", 5)
    assert len(read_csv(Path("second.csv"))) == 20


def test_the_texts_page(command, text_encoder, monkeypatch, capsys):
    monkeypatch.setattr(Texts, "default_encoder", text_encoder)
    rows = [f"{text},{topic * (row < 4)}" for row, (text, topic) in enumerate(zip(*sentences(30), strict=True))]
    Path("reviews.csv").write_text(example("texts.md", "csv") + "\n".join(rows))
    run_commands(command, "texts.md", **{"new_reviews.csv": "reviews.csv"})
    exec(example("texts.md", "python"), {})
    assert capsys.readouterr().out == "['food', 'pets']\n"


def test_the_research_page(command, features):
    save_benchmark("benchmarks")
    run_commands(command, "research.md", "--steps", 20, DATA=features, FOLDER="benchmarks")
    assert json.loads(Path("again/settings.json").read_text())["gce_q"] == 0.5


def test_every_link_leads_somewhere():
    for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]:
        for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text(encoding="utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), page
            headings = re.findall("^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
            assert anchor in ["", *(re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings)], (
                page
            )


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
