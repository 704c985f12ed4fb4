"""Which items a report shows."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np

from fewlabel.runs.picks import Suggestion, for_run
from fewlabel.runs.record import FLAGGED, STATUSES, Record

FLAGGED_SHOWN, SUGGESTED = 12, 8
IN_GALLERIES = {"audio": 180}
"""Fewer than the usual 600, since recordings are large."""
ON_THE_MAP = {"images": 800}


@dataclass(frozen=True)
class Examples:
    by_class: dict[str, dict[str, list[int]]]
    """For the largest classes, some rows of each set."""
    suspect: list[int]
    foreign: list[int]
    suggested: list[Suggestion]
    on_map: list[int]
    map_has_previews: bool

    @classmethod
    def choose(cls, record: Record) -> Self:
        table, members = record.table, defaultdict(list)
        pool = np.flatnonzero([status != "labeled" for status in table["status"]])
        pool = pool[np.argsort(record.arrays["fingerprint"][pool])][:50_000]  # A random order that refits share.
        for row in pool.tolist():
            members[table["label"][row], table["status"][row]].append(row)
        classes = sorted(
            record.metrics["classes"], key=lambda name: -sum(len(members[name, kind]) for kind in STATUSES)
        )
        rows_of_three = IN_GALLERIES.get(record.kind, 600) // 3
        classes = classes[:rows_of_three]
        each = min(max(rows_of_three // len(classes), 1), 4 if record.kind == "images" else 2)

        def highest(column: str, rows: list[int], count: int, floor: float = -1) -> list[int]:
            return sorted(
                (row for row in rows if (table[column][row] or 0) > floor), key=lambda row: -table[column][row]
            )[:count]

        by_class = {
            name: {"typical": highest("confidence", members[name, "easy"], each)}
            | {kind: members[name, kind][:each] for kind in STATUSES[1:]}
            for name in classes
        }
        suspect = highest("label_doubt", record.arrays["sample"].tolist(), FLAGGED_SHOWN, FLAGGED)
        foreign = highest("none_of_these", pool.tolist(), FLAGGED_SHOWN, FLAGGED)
        on_map = [row for row in pool.tolist() if table["count_gap"][row] != 1 or record.arrays["variability"][row]]
        on_map = (on_map or pool.tolist())[: ON_THE_MAP.get(record.kind, 2000)]
        return cls(by_class, suspect, foreign, for_run(record, SUGGESTED), on_map, record.kind != "audio")

    def rows(self) -> list[int]:
        """Those that need a preview."""
        galleries = [row for sets in self.by_class.values() for rows in sets.values() for row in rows]
        others = [*self.suspect, *self.foreign, *(suggestion.row for suggestion in self.suggested)]
        return sorted({*galleries, *others, *(self.on_map if self.map_has_previews else ())})
