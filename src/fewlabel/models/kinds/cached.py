"""Working on items through the cache, in shares if there are several processes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import batched

import numpy as np
import torch
from torch import Tensor

from fewlabel.common.progress import Reporter
from fewlabel.data.cache import Cache, Rows
from fewlabel.data.items import Items
from fewlabel.device import processes

Transform = Callable[[np.ndarray], np.ndarray]
Blocks = Iterator[tuple[Sequence[int], np.ndarray]]
"""Rows of some items, with one array for each."""
Maker = Callable[[Items, list[int], dict[int, str]], Blocks]
"""Works on these rows of the items, and puts the reason for each that fails into the dictionary."""


def through_cache(
    items: Items, key: str, dtype: str, make: Maker, verb: str, reporter: Reporter, then: Transform = np.asarray
) -> tuple[Items, Tensor]:
    """The readable items, with one flat row for each. Only those that the cache lacks are decoded, each once.

    Memory holds only what `then` makes of the cached rows.
    """
    items = items.hashed()
    failures: dict[int, str] = {}
    table = Rows(len(items))
    missing: dict[bytes, list[int]] = defaultdict(list)
    with closing(Cache(key, dtype)) as cache:
        for block in batched(range(processes.rank(), len(items), processes.size()), 256, strict=False):
            found = {}
            for row in block:
                if (value := cache.get(items.digests[row])) is None:
                    missing[items.digests[row]].append(row)
                else:
                    found[row] = value
            if found:
                table.put(list(found), then(np.stack(list(found.values()))))
        if missing:
            with reporter.job(f"{verb} {len(missing):,} {items.kind.replace('audio', 'recordings')}") as report:
                done = 0
                for rows, values in make(items, [copies[0] for copies in missing.values()], failures):
                    table.put(rows, then(values := values.reshape(len(rows), -1)))
                    cache.put(zip((items.digests[row] for row in rows), values, strict=True))
                    report((done := done + len(rows)) / len(missing))
        if cache.fault:
            reporter.note(cache.fault)
    for first, *copies in (rows for rows in missing.values() if len(rows) > 1):
        if first in failures:
            failures |= dict.fromkeys(copies, failures[first])
        else:
            table.put(copies, table.values[[first]])
    if processes.size() > 1:
        _exchange(table, failures)
    return items.skip(failures), torch.from_numpy(table.without(failures))


def _exchange(table: Rows, failures: dict[int, str], block: int = 4096) -> None:
    """Give every process the rows that the others made, which may be on machines with a cache of their own."""
    for theirs in processes.from_everyone(dict(failures)):
        failures.update(theirs)
    for start in range(0, table.count, step := block * processes.size()):
        mine = range(start + processes.rank(), min(start + step, table.count), processes.size())
        rows = [row for row in mine if row not in failures]
        for their_rows, values in processes.from_everyone((rows, table.values[rows])):
            table.put(their_rows, values)
