"""Columns that only tell where a row stands: row numbers, keys, and times of entry or export.

They look like evidence wherever a table is sorted by class or only its top rows have labels.
"""

import re
from collections.abc import Mapping

import numpy as np

from fewlabel.data.tables.names import plain

FEWEST_ROWS = 12
"""In a shorter table, any column may be in order by chance."""
COUNTER = re.compile(r"(.*_)?(#|row|rownum|line|record|n[or]\.?|num|number|serial|seq|sequence|key|id|idx|index)")
CLOCK = re.compile(r".*(stamp|epoch|unix|created|updated|modified|entered|elapsed|batch|page).*|.*_at|ts|time|date")
EXPORT = re.compile(r".*(export|extract|download|scrape|import).*")


def is_mostly_distinct(values: np.ndarray, share: float) -> bool:
    """Whether these are whole numbers, of which this share differ from all others."""
    present = values[np.isfinite(values)]
    return not (present % 1).any() and len(np.unique(present)) >= share * len(values)


def _is_sorted(values: np.ndarray) -> bool:
    """But for a few inserted rows, or a new start for each class."""
    signs = np.sign(np.diff(values[np.isfinite(values)]))
    return abs(signs.sum()) >= 0.8 * np.count_nonzero(signs)


def _counts_rows(name: str, values: np.ndarray) -> bool:
    """A measurement that the table is sorted by must not pass, so being in order is not enough."""
    present = values[np.isfinite(values)]
    if len(present) < 0.9 * len(values):
        return False
    if not is_mostly_distinct(values, 0.95):
        steps = np.diff(present)
        return bool(steps[0] and np.allclose(steps, steps[0], rtol=1e-3, atol=0))
    steps = np.diff(np.unique(present))
    is_dense = steps.sum() < 1.25 * steps.min() * len(steps)
    is_straight = _is_sorted(present) and abs(np.corrcoef(present, np.arange(len(present)))[0, 1]) > 0.995
    return bool(is_dense or is_straight or COUNTER.fullmatch(plain(name)))


def order_columns(numbers: Mapping[str, np.ndarray], dates: Mapping[str, np.ndarray]) -> list[str]:
    """Both map a column's name to its values, with NaN for a gap."""
    if min(map(len, [*numbers.values(), *dates.values()]), default=0) < FEWEST_ROWS:
        return []
    counters = [name for name, values in numbers.items() if _counts_rows(name, values)]
    # A row number remembers the order that the table had before it was sorted.
    orders: list[slice | np.ndarray] = [slice(None), *(numbers[name].argsort() for name in counters)]
    clocks = {name: values for name, values in numbers.items() if CLOCK.fullmatch(plain(name))} | dict(dates)
    return counters + [
        name
        for name, values in clocks.items()
        if name not in counters
        and ((name in dates and EXPORT.fullmatch(plain(name))) or any(_is_sorted(values[order]) for order in orders))
    ]
