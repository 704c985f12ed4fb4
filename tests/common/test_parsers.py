from pathlib import Path

import pytest
from conftest import read_csv
from hypothesis import given
from hypothesis import strategies as st

from fewlabel import InputError
from fewlabel.common import sheets
from fewlabel.common.config import Training, parse_assignments, parse_duration


@given(st.integers(0, 99), st.integers(0, 999), st.integers(0, 9999), st.sampled_from(["", " "]), st.booleans())
def test_a_duration_adds_up_its_parts(hours, minutes, tenths, space, upper):
    text = f"{hours}{space}h{space}{minutes}min{space}{tenths / 10}s"
    assert parse_duration(text.upper() if upper else text) == pytest.approx(3600 * hours + 60 * minutes + tenths / 10)


@given(st.text("0123456789.hms -e"))
def test_any_text_is_a_positive_time_or_a_clear_refusal(text):
    try:
        assert Training.pick({"time": text}).time > 0
    except InputError as error:
        assert str(error).startswith("Cannot use time=")


@pytest.mark.parametrize("text", ["10", "10ms", "-1m", "0s", ""])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(InputError):
        Training.pick({"time": text})


@given(st.dictionaries(st.from_regex("[a-z_]+", fullmatch=True), st.text().map(str.strip)))
def test_assignments_read_back(settings):
    assert parse_assignments(f"{key} = {value}" for key, value in settings.items()) == settings


@given(st.lists(st.text("=+-@\t\r\n',\" a1é", min_size=1)))
def test_no_cell_is_a_formula_and_no_text_is_lost(texts):
    sheets.write_csv(Path("t.csv"), {"id": texts})
    for text, row in zip(texts, read_csv(Path("t.csv")), strict=True):
        cell = row["id"]
        assert cell in (text, f"'{text}")
        assert not cell.lstrip(" ").startswith(tuple("=+-@")) or cell[1:].isdigit()


def test_ordinary_cells_are_unchanged():
    assert all(sheets.as_text(cell) == cell for cell in ("cat/a-1.jpg", "-1", "+1", "007", "'tis"))
