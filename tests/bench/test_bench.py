import gzip
import hashlib
import json
import shutil
import tarfile
from dataclasses import replace
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
import torch
from conftest import read_csv, save_benchmark, save_photo
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.io import savemat

from fewlabel import InputError
from fewlabel.bench import datasets, presets, runner
from fewlabel.bench.curves import PseudoLabelTally
from fewlabel.bench.splits import Balanced, LongTailed
from fewlabel.bench.tables import published_errors
from fewlabel.common.scores import calibration_error
from fewlabel.methods import METHODS, Step, Task

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 96, 96, 3), dtype=np.uint8)
CLASSES = np.arange(12, dtype=np.uint8) % 2


@pytest.fixture(autouse=True)
def without_figures(monkeypatch):
    monkeypatch.setattr(runner, "write_figures", lambda *_: None)


def bench(command, *options, preset="cifar10-40-head"):
    return command("bench", preset, "--data", "data", "--out", "out", "--steps", 20, *options)


def runs():
    return {path: path.stat().st_mtime_ns for path in Path("out/runs").glob("*/*.json")}


def test_tables_and_curves(command):
    save_benchmark("data")
    methods = "supervised,cgmatch threshold_clamp=0.5,0.9"
    status, output, _ = bench(command, "--methods", methods, "--seeds", 2, "--set", "gce_q=0.5")
    cells, points = read_csv(Path("out/results.csv")), read_csv(Path("out/curves.csv"))
    assert (status, [cell["method"] for cell in cells]) == (0, methods.split(",", 1))

    ours = [point for point in points if point["method"].startswith("cgmatch")]
    errors = 100 * np.array([float(point["error"]) for point in ours]).reshape(2, 10)
    assert [float(cells[1][key]) for key in ("error", "error_std", "best_error")] == approx(
        [errors[:, -1].mean(), errors[:, -1].std(ddof=1), errors.min(1).mean()], abs=1e-3
    )
    assert 0 < errors.mean() < 30
    assert f"{errors[:, -1].mean():.2f} ± " in output
    last = {key: float(ours[-1][key]) for key in ("quantity", "easy", "ambiguous", "quality")}
    assert last["quantity"] == approx(last["easy"] + last["ambiguous"], abs=1e-4)
    assert last["quality"] > 0.7
    assert (points[0]["quantity"], cells[0]["published"]) == ("", "")
    assert r"cgmatch threshold\_clamp=0.5,0.9 & " in Path("out/results.tex").read_text()


def test_a_restart_makes_only_the_missing_runs_and_refuses_other_settings_or_data(command):
    save_benchmark("data")
    bench(command, "--methods", "fixmatch", "--seeds", 1)
    first = runs()
    bench(command, "--methods", "softmatch,FixMatch", "--seeds", 2)
    assert (len(runs()), first.items() <= runs().items()) == (4, True)
    assert "Repeat those settings" in bench(command, "--set", "learning_rate=0.1")[2]
    save_benchmark("data", seed=5)
    assert "other data" in bench(command)[2]
    assert len(runs()) == 4


def test_an_edited_method_runs_again_and_one_that_diverges_spoils_no_other(command):
    save_benchmark("data")
    source = "from fewlabel.methods import FixMatch\nclass Mine(FixMatch): pass\n"
    Path("mine.py").write_text(source)
    bench(command, "--methods", "mine.py:Mine,fixmatch", "--seeds", 1)
    first = runs()
    Path("mine.py").write_text(source.replace("pass", "\n def losses(self, z, *_): return {'x': z['weak'].sum() / 0}"))
    status, output, _ = bench(command, "--methods", "mine.py:Mine,fixmatch", "--seeds", 1)
    assert (status, output.count("diverged"), len(first.items() & runs().items())) == (0, 1, 1)


def test_true_labels_of_the_pool_and_test_set_do_not_reach_training(monkeypatch):
    save_benchmark("data")
    plan = runner.Row.parse("cgmatch").choices(presets.find("cifar10-40-head"), "cifar10-40", {"steps": 20}, 0)
    data = runner.Loaded.read(
        "cifar10", datasets.locate("cifar10", Path("data"), alone=True)(), None, plan, runner.Reporter()
    )
    labeled, pool = Balanced(4)(data.truth, 0)
    monkeypatch.setitem(presets.PROBLEMS, "fixed", presets.Problem("cifar10", lambda *_: (labeled, pool)))
    scrambled = np.zeros_like(data.truth)
    scrambled[labeled] = data.truth[labeled]
    ends = [
        runner._run(plan, "fixed", changed, "", runner.Reporter())["curve"][-1]
        for changed in (data, replace(data, truth=scrambled), replace(data, test_truth=data.test_truth.flip(0)))
    ]
    assert (ends[0]["ece"], ends[0]["quality"]) == (ends[1]["ece"], ends[2]["quality"])
    assert ends[0]["quality"] != ends[1]["quality"] and ends[0]["error"] != ends[2]["error"]


@pytest.mark.parametrize(
    ("options", "preset", "message"),
    [
        ([], "cifar10-41", "Did you mean"),
        (["--methods", "fixmach"], "cifar10-40-head", "Did you mean fixmatch"),
        (["--methods", "fixmatch", "--set", "gce_q=1"], "cifar10-40-head", "Unknown setting"),
        (["--methods", "fixmatch gce_q=1"], "cifar10-40-head", "Unknown setting"),
        (["--methods", "nowhere.py:Mine"], "cifar10-40-head", "Cannot load"),
        (["--methods", "json:loads"], "cifar10-40-head", "is not a method"),
        (["--set", "seed=3"], "cifar10-40-head", "Use --steps and --seeds"),
        ([], "cifar10-lt-50-head", "needs 4,500 training items"),
        ([], "sampler-head", "Found no cifar10"),
    ],
)
def test_mistakes(command, options, preset, message):
    save_benchmark("data")
    status, _, errors = bench(command, *options, preset=preset)
    assert (status, message in errors, Path("out").exists()) == (2, True, False)


def test_a_folder_of_other_files_is_left_alone(command):
    Path("out").mkdir()
    Path("out/results.md").write_text("mine")
    assert "did not write" in bench(command)[2]


def published(problem, method):
    plan = runner.Row.parse(method).choices(presets.find(problem), problem, {}, 0)
    task = Task(10, 50_000, plan.settings.steps, plan.settings.unlabeled_batch, range(10), 8, 8)
    return plan.settings.model_dump() | plan.method(task, **plan.options).options.model_dump()


@pytest.mark.parametrize(
    ("problem", "method", "expected"),
    [
        ("cifar10-40", "cgmatch", {"steps": 2**20, "warmup_steps": 2048, "window": 1000, "momentum": 0.999}),
        ("cifar10-40", "cgmatch", {"align": "uniform", "joint_pass": True, "threshold_clamp": None, "steering": 0}),
        ("cifar10-250", "softmatch", {"n_sigma": 2, "unlabeled_batch": 448, "precision": "float32"}),
        ("svhn-40", "cgmatch", {"threshold_clamp": (0.9, 0.95), "flip": True}),
        ("svhn-40", "freematch", {"threshold_clamp": None, "clip": 0.95, "fairness_weight": 0.001}),
        ("cifar100-400", "mixmatch", {"weight_decay": 1e-3, "unlabeled_weight": 150, "unlabeled_batch": 64}),
        ("stl10-100", "comatch", {"model": "wrn-var-37-2", "similarity_weight": 5, "smoothing_start": 1024}),
        ("cifar100-lt-20", "softmatch", {"steps": 2**18, "unlabeled_batch": 128, "weight_decay": 5e-4}),
        ("cifar10-40", "dash", {"warmup_steps": 2048, "decay_every": 10240}),
        ("cifar10-40", "vat", {"probe": 1e-6, "radius": 6}),
        ("cifar10-40", "adamatch", {"align": "labeled"}),
    ],
)
def test_the_published_recipe(problem, method, expected):
    assert published(problem, method).items() >= expected.items()


def test_every_row_and_published_figure_names_something_real():
    for row in [*METHODS, *(row for rows in presets.STUDIES.values() for row in rows)]:
        assert published("cifar10-40", row)["steps"] == 2**20
    for problem, method in published_errors():
        assert problem in presets.PROBLEMS and runner.Row.parse(method).title == method


def save_cifar(folder, names, label_bytes):
    folder.mkdir(parents=True)
    rows = np.hstack(
        [np.full((12, label_bytes - 1), 7), CLASSES[:, None], PIXELS[:, :32, :32].transpose(0, 3, 1, 2).reshape(12, -1)]
    )
    for name in names:
        rows.astype(np.uint8).tofile(folder / name)


def save_published(name):
    """Twelve items in each file of the published form. Returns the side, and the training items' number."""
    folder = Path("data", "as-published")
    if name.startswith("cifar"):
        names = ["data_batch_1.bin", "test_batch.bin"] if name == "cifar10" else ["train.bin", "test.bin"]
        save_cifar(folder, names, 1 if name == "cifar10" else 2)
        return 32, 12
    folder.mkdir(parents=True)
    if name == "svhn":
        for split in ("train", "extra", "test"):
            arrays = {"X": PIXELS[:, :32, :32].transpose(1, 2, 3, 0), "y": np.where(CLASSES, 1, 10)[:, None]}
            savemat(folder / f"{split}_32x32.mat", arrays)
        return 32, 24
    if name == "stl10":
        for split in ("train", "unlabeled", "test"):
            PIXELS.transpose(0, 3, 2, 1).tofile(folder / f"{split}_X.bin")
            (CLASSES + 1).tofile(folder / f"{split}_y.bin")
        return 96, 24
    for split in ("train", "t10k"):
        (folder / f"{split}-images-idx3-ubyte.gz").write_bytes(
            gzip.compress(bytes(16) + PIXELS[:, :28, :28, 0].tobytes())
        )
        (folder / f"{split}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8) + CLASSES.tobytes()))
    return 28, 12


@pytest.mark.parametrize("name", ["cifar10", "cifar100", "svhn", "stl10", "fashion"])
def test_published_formats(name):
    side, count = save_published(name)
    train, test = datasets.locate(name, Path("data"), alone=True)()
    assert (len(train), test.labels) == (count, ["0", "1"] * 6)
    assert train.labels[-1] == (None if name == "stl10" else "1")
    assert np.array_equal(train.content[-1], PIXELS[-1, :side, :side, : 1 if name == "fashion" else 3])


def test_eurosat_gets_a_fixed_test_split():
    for number in range(10):
        save_photo(
            Path("data/2750", ("AnnualCrop", "Forest")[number % 2], f"{number}.jpg"), "red", np.random.default_rng(0)
        )
    train, test = datasets.locate("eurosat", Path("data"), alone=True)()
    assert (len(train), len(test), len({*train.ids, *test.ids})) == (8, 2, 10)


@pytest.fixture
def server():
    """The address at which the working folder is served."""
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as running:
        Thread(target=running.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def test_a_download_is_checked_and_made_once(server, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    save_published("cifar10")
    with tarfile.open("cifar.tar.gz", "w:gz") as archive:
        archive.add("data")
    url, md5 = f"{server}/cifar.tar.gz", hashlib.md5(Path("cifar.tar.gz").read_bytes()).hexdigest()
    monkeypatch.setitem(datasets.DATASETS, "cifar10", replace(datasets.DATASETS["cifar10"], downloads={url: "0" * 32}))
    with pytest.raises(InputError, match="Cannot download"):
        datasets.locate("cifar10", None, alone=True)
    datasets.DATASETS["cifar10"].downloads[url] = md5
    for _ in range(2):
        assert len(datasets.locate("cifar10", None, alone=True)()[0]) == 12
        Path("cifar.tar.gz").unlink(missing_ok=True)


def test_the_published_figure_stands_only_beside_the_published_protocol(command, monkeypatch):
    save_published("stl10")
    monkeypatch.setitem(presets.PUBLISHED, "steps", 2)
    for key in ("labeled_batch", "unlabeled_batch"):
        monkeypatch.setitem(presets.PUBLISHED, key, 2)

    def figure(*options):
        shutil.rmtree("out", ignore_errors=True)
        command("bench", "stl10-40", "--data", "data", "--out", "out", "--seeds", 1, "--methods", "cgmatch", *options)
        return read_csv(Path("out/results.csv"))[0]["published"]

    assert figure() == ""
    monkeypatch.setitem(datasets.DATASETS, "stl10", replace(datasets.DATASETS["stl10"], sizes=(24, 12)))
    assert (figure("--steps", 1), figure()) == ("", "22.19")
    assert json.loads(next(iter(runs())).read_text())["counts"] == {"labeled": 8, "unlabeled": 32, "test": 12}


@given(st.integers(0, 99))
def test_splits_follow_the_legacy_generator(seed):
    truth, expected = np.arange(90) % 3, []
    np.random.seed(seed)
    for label in range(3):
        np.random.shuffle(rows := np.flatnonzero(truth == label))
        expected += rows[:4].tolist()
    labeled, pool = Balanced(4)(truth, seed)
    assert (labeled.tolist(), pool.tolist()) == (expected, list(range(90)))
    labeled, pool = LongTailed(8, 20, 4)(truth, seed)
    assert (np.bincount(truth[labeled]).tolist(), np.bincount(truth[pool]).tolist()) == ([8, 4, 2], [20, 10, 5])
    assert not set(labeled) & set(pool)


def test_long_tailed_sizes():
    assert LongTailed(1500, 3000, 100).sizes(1500, 10) == [1500, 899, 539, 323, 193, 116, 69, 41, 25, 15]


def test_calibration_error():
    probs = torch.tensor([[1.0, 0], [0.95, 0.05], [0.55, 0.45], [0.42, 0.58]])
    assert calibration_error(probs.amax(1).numpy(), probs.argmax(1).numpy() == [0, 1, 0, 1]) == approx(
        (0.95 + 0.87) / 4
    )


def test_quantity_and_quality_leave_items_of_unknown_class_out_of_quality():
    tally = PseudoLabelTally(torch.tensor([0, 0, 1, -1]), 2)
    tally.add(torch.arange(4), Step({}, None, torch.tensor([0, 1, 1, 0]), {"x": torch.tensor([1, 0.5, 0.25, 1])}))
    assert tally.take() == approx(
        {"quantity": 2.75 / 4, "quantity_best_class": 0.75, "quantity_worst_class": 0.25, "easy": None}
        | {"quality": 1.25 / 1.75, "quality_best_class": 1, "quality_worst_class": 1 / 1.5, "ambiguous": None},
        abs=1e-5,
    )
    assert set(tally.take().values()) == {None}
