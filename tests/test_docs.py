"""The manual's examples run, and it names every setting."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np

from fewlabel.methods import METHODS
from fewlabel.modes import MODES, head

DOCS = Path(__file__).parents[1] / "docs"


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)[1]


def test_the_python_example(photos, encoder, monkeypatch, capsys):
    monkeypatch.setattr(head, "DEFAULT_ENCODER", encoder)
    shutil.copy("held_out/green/0.png", "new.jpg")
    exec(example("usage.md", "python"), {})
    assert capsys.readouterr().out.endswith("['green']\n")


def test_cgmatch_in_a_plain_loop():
    exec(example("methods.md", "python"), names := {})
    assert (names["net"](names["pool"]).argmax(1) == names["classes"]).float().mean() > 0.9


def test_the_published_recipe(command):
    np.savez("images.npz", x=np.random.default_rng(0).random((9, 8, 8, 3)), y=[0, 1] + [-1] * 7)
    recipe = example("settings.md", "sh").replace("\\\n", "").replace("DATA", "images.npz").replace("1048576", "2")
    assert command(*shlex.split(recipe)[1:])[0] == 0


def test_every_setting_is_documented():
    text = "".join(page.read_text(encoding="utf-8") for page in DOCS.glob("*.md"))
    groups = [mode.Settings for mode in MODES.values()] + [method.Options for method in METHODS.values()]
    assert [key for group in groups for key in group.model_fields if not re.search(f"[`-]{key}[` ]", text)] == []
