from dataclasses import replace
from pathlib import Path

import numpy as np
from conftest import read_csv
from hypothesis import given
from hypothesis import strategies as st

from fewlabel.bench.yardstick.conditions import CONDITIONS, FOREIGN
from fewlabel.bench.yardstick.tasks import TASKS

TRUTH = np.arange(5000) % 10


@given(st.sampled_from(sorted(CONDITIONS)), st.integers(0, 99))
def test_a_draw_is_what_its_condition_says(name, seed):
    condition = CONDITIONS[name]
    rows, given, truth = condition.draw(TRUTH, seed)
    labeled, sizes = given >= 0, np.bincount(truth[(given < 0) & (truth != FOREIGN)])
    assert len(set(rows)) == len(rows)
    assert set(given[labeled & (given == truth)]) == set(truth) - {FOREIGN}
    assert (given != truth)[labeled].mean() == condition.wrong
    assert abs((truth == FOREIGN).mean() - condition.foreign) < 0.02
    assert condition.pool_skew == 1 or 0.9 < sizes.max() / sizes.min() / condition.pool_skew < 1.1
    assert (~labeled).sum() <= condition.pool


def test_it_runs_on_what_is_at_hand_and_says_what_it_left_out(command, monkeypatch):
    monkeypatch.setitem(TASKS, "digits", replace(TASKS["digits"], conditions="pool100"))
    monkeypatch.setitem(TASKS, "cancer", replace(TASKS["cancer"], conditions="wrong"))
    status, output, errors = command("bench", "yardstick", "--out", "out", "--seeds", 2, "--steps", 30)
    rows = read_csv(Path("out/results.csv"))
    assert (status, len(rows), "Leaving out cifar10" in errors) == (0, 28, True)
    accuracy = {
        name: np.mean([float(row["accuracy"]) for row in rows if row["method"] == name])
        for name in ("auto", "logistic")
    }
    assert f"{100 * (accuracy['auto'] - accuracy['logistic']):+.1f}" in output.splitlines()[-2]
