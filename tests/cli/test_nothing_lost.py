"""Nothing of the user's is lost, hidden or sent away."""

import io
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from conftest import blobs, fruit, read_csv, write_csv
from openpyxl import load_workbook

import fewlabel
from fewlabel import cli
from fewlabel.common import outputs
from fewlabel.data.items import Layout
from fewlabel.data.tables.columns import strings
from fewlabel.data.tables.formats import read_table


@pytest.fixture
def run():
    write_csv("t.csv", fruit(labels=6)[0])
    fewlabel.fit("t.csv", "run", steps=5)


@pytest.mark.parametrize("arguments", ["predict run t.csv", "suggest run"])
def test_an_output_is_replaced_unasked_only_while_it_is_unedited(command, run, arguments):
    arguments = [*arguments.split(), "--out", "out.csv"]
    assert [command(*arguments)[0] for _ in range(2)] == [0, 0]
    rows = read_csv(Path("out.csv"))
    write_csv("out.csv", edited := [rows[0] | {"label": "quince"}, *rows[1:]])
    assert "--overwrite" in command(*arguments)[2]
    assert read_csv(Path("out.csv")) == edited
    assert (command(*arguments, "--overwrite")[0], read_csv(Path("out.csv"))) == (0, rows)


def test_corrected_predictions_outlive_their_run(run):
    fewlabel.fit("t.csv", "run", steps=5, overwrite=True)
    assert not list(Path("run").glob("predictions.*.csv"))
    write_csv(
        "run/predictions.csv", edited := [row | {"label": "pear"} for row in read_csv(Path("run/predictions.csv"))]
    )
    fewlabel.fit("t.csv", "run", steps=5, overwrite=True)
    assert read_csv(Path("run/predictions.earlier-1.csv")) == edited


def test_the_list_of_skipped_items_goes_once_they_are_mended(command, run):
    for weight, listed in (("", True), ("9", False)):
        Path("new.csv").write_text(f"id,weight,width,sugar\na,1,2,3\nb,{weight},,\n")
        command("predict", "run", "new.csv", "--out", "out.csv")
        assert Path("out.skipped.csv").exists() == listed


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".XLSX", ".parquet", ".jsonl", ".json"])
def test_an_output_has_the_format_of_its_name_and_its_text_stays_text(suffix):
    columns = {"id": ["007", "=1+1", "文"], "label": ["a", "b", "@c"]}
    outputs.write(path := Path(f"out{suffix}"), columns)
    table = read_table([path], Layout())
    assert {name: strings(table[name]) for name in table.column_names} == columns
    if suffix == ".XLSX":
        assert {cell.data_type for row in load_workbook(path).active for cell in row} == {"s"}


@pytest.mark.parametrize(
    "arguments", ["predict run t.csv --out a.xls", "suggest run --out a.pdf", "export run --out a.pt"]
)
def test_a_format_that_we_do_not_write_is_refused(command, run, arguments):
    status, _, errors = command(*arguments.split())
    assert (status, "End --out with" in errors, list(Path().glob("a.*"))) == (2, True, [])


def test_a_run_never_hides_a_class(command, photos, encoder):
    options = "--encoder", encoder, "--steps", 2
    for out in (photos / "red", photos):
        assert "holds items of the data" in command("fit", photos, "--out", out, *options)[2]
    assert command("fit", photos, "--out", photos / "teal", *options)[0] == 0
    shutil.copy(photos / "red/0.jpg", photos / "teal")
    assert "holds both a run and images" in command("fit", photos, "--out", "run", *options)[2]


@pytest.mark.parametrize("fault", ["blocked", "damaged"])
def test_an_unusable_cache_changes_no_result(command, photos, encoder, monkeypatch, fault):
    expected = fewlabel.fit(photos, "run", encoder=encoder, encoder_precision="int8", steps=5).table["confidence"]
    if fault == "blocked":
        monkeypatch.setenv("FEWLABEL_CACHE", "run/metrics.json/cache")
    for file in Path("cache").glob("*.sqlite"):
        file.write_bytes(b"not a database" * 99)
    status, _, errors = command("predict", "run", photos, "--out", "out.csv")
    assert (status, "without the cache" in errors) == (0, True)
    assert [float(row["confidence"]) for row in read_csv(Path("out.csv"))] == expected


def test_auto_keeps_the_users_settings_without_a_pool():
    x, _, truth = blobs([10, 10])
    settings = fewlabel.fit((x, truth), steps=2, learning_rate=0.123, prototypes=3).settings
    assert (settings["learning_rate"], settings["prototypes"]) == (0.123, 3)


def test_saved_settings_name_only_the_hardware_that_the_user_did(photos, encoder):
    fewlabel.fit(photos, "run", encoder=encoder, steps=2, precision="float32")
    saved = tomllib.loads(Path("run/settings.toml").read_text())
    assert saved.keys() & {"device", "precision", "encoder_precision", "cuda_graph", "compile"} == {"precision"}


def test_telemetry_is_off_before_any_library_loads():
    clean = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    script = (
        "import os, sys, fewlabel; loaded = {'onnxruntime', 'huggingface_hub'} & {*sys.modules};"
        "from huggingface_hub import constants;"
        "print(loaded or None, os.environ['ORT_DISABLE_TELEMETRY'], constants.HF_HUB_DISABLE_TELEMETRY)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], env=clean).split() == [b"None", b"1", b"True"]


def test_any_script_is_printed_where_the_code_page_is_western(monkeypatch):
    x, given, _ = blobs([9, 9])
    np.savez("data.npz", x=x, y=np.array(["猫", "собака", ""])[given])
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), "cp1252"))
    monkeypatch.setattr(sys, "argv", ["fewlabel", "fit", "data.npz", "--out", "run", "--steps", "2"])
    with pytest.raises(SystemExit, match="0"):
        cli.main()
    assert "собака (4), 猫 (4)" in printed.getvalue().decode()


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux to list what is mapped")
def test_a_loaded_model_maps_no_file_which_windows_could_not_replace(photos, encoder, text_encoder):
    fewlabel.fit(photos, "run", encoder=encoder, steps=2)
    fewlabel.fit((["cat dog", "soup"], ["a", "b"]), "run-texts", encoder=text_encoder, steps=2)
    images, texts = fewlabel.load("run"), fewlabel.load("run-texts")
    assert [len(images.predict("held_out")), len(texts.predict(["paw"]))] == [9, 1]
    assert str(Path("run").absolute()) not in Path("/proc/self/maps").read_text()


def test_heic_photos_are_not_skipped_for_want_of_their_reader(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    for name in ("a", "b"):
        Path("data", name).mkdir(parents=True)
        Path("data", name, "1.heic").write_bytes(b"\0\0\0\x18ftypheic" + name.encode())
    with pytest.raises(fewlabel.InputError, match=r"\.\[heic\]"):
        fewlabel.fit("data", train="scratch")
