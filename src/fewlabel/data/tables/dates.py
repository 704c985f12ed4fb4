"""Dates as features: the number of days since 1970."""

import re
from datetime import datetime

import numpy as np
import pyarrow as pa

from fewlabel.common.errors import InputError
from fewlabel.data.tables import cells

FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y"),
    *("%m-%d-%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%Y", "%d-%b-%y"),
)
DATE_AND_TIME = re.compile(r"(.+?)(?:,?[ t](\d\d?):(\d\d)(?::[\d.]+)? ?([ap]m)?(?:z|[+-][\d:]+)?)?")
EPOCH = datetime(1970, 1, 1)


def _days(cell: str, form: str) -> float | None:
    if not (parts := DATE_AND_TIME.fullmatch(cell)):
        return None
    date, hour, minute, half = parts.groups()
    hours = (int(hour) % 12 + 12 * (half == "pm") if half else int(hour)) + int(minute) / 60 if hour else 0
    try:
        return (datetime.strptime(date, form) - EPOCH).days + hours / 24
    except ValueError:
        return None


def date_format(name: str, column: pa.ChunkedArray, preferred: str | None = None) -> str | None:
    """The one format that all of a column's values have, if there is one."""
    if not (cells.is_text(column.type) or pa.types.is_temporal(column.type)):
        return None
    values = cells.present(cells.sample(column)).drop_null().unique().to_pylist()
    fitting = [form for form in FORMATS if all(_days(value, form) is not None for value in values)]
    if preferred in fitting or not values:
        return preferred
    for value in values:
        if len({_days(value, form) for form in fitting}) > 1:
            raise InputError(
                f"The date {value!r} in the column {name!r} may have its day or its month first. "
                "Write the dates like 2024-01-31."
            )
    return fitting[0] if fitting else None


def days(column: pa.ChunkedArray, form: str) -> tuple[np.ndarray, np.ndarray]:
    """The values with NaN where there is none, and the rows that hold something else."""
    values = cells.present(column).to_pylist()
    known = {value: _days(value, form) if value else np.nan for value in set(values)}
    odd = np.flatnonzero([known[value] is None for value in values])
    return np.array([known[value] for value in values], dtype=float), odd
