"""What the review page shows and changes. It knows nothing of HTTP."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fewlabel.common import run_folder
from fewlabel.common.errors import InputError
from fewlabel.common.progress import Reporter
from fewlabel.data.classes import class_key, class_names, several_labels
from fewlabel.data.finding import Finder
from fewlabel.data.items import MARK, Source, Unreadable, digest, fingerprint_of, write_mark
from fewlabel.data.placeholders import could_be_class, is_ambiguous
from fewlabel.data.sources import Sources
from fewlabel.fitting.fit import fit
from fewlabel.models.kinds import previews
from fewlabel.runs.answers import Answer, checked_estimate, matching, read_answers, rows_of, write_answers
from fewlabel.runs.picks import Suggestion, for_run
from fewlabel.runs.record import FLAGGED, Record
from fewlabel.runs.report.page import write_report
from fewlabel.runs.settings_file import read_settings, saved_layout

BATCH, CHECKS, LONGEST_NAME = 20, 30, 200
FILES = {"label": run_folder.ANSWERS, "check": run_folder.CHECKS}
KEPT = ("method", "train", "steps", "encoder", "image_size", "text_windows", *Sources.__dataclass_fields__)
"""With what the user set, what a refit takes over. The other settings may depend on the labels."""


class Session:
    """There are two modes. Answers in `label` train the next model. Those in `check` only ever score one."""

    def __init__(self, folder: Path, reporter: Reporter, **own_code: str) -> None:
        """`own_code` is the `method` or `model` of a run that had the user's own."""
        self.folder, self._reporter, self._record = folder, reporter, Record.read(folder)
        self._settings = read_settings(folder / run_folder.RERUN, **own_code)
        if "data" not in self._settings:
            raise InputError(f"The run in {folder} was fitted on data in memory. Save the data, and fit it from there.")
        self._read_items()
        for mode, name in FILES.items():
            if lost := rows_of(self._record, self._answers(mode)).count(None):
                reporter.note(f"{lost:,} answers in {folder / name} are about items that this run does not have.")
        self._check_goal = CHECKS * max(-(-len(self._rows("check")) // CHECKS), 1)
        self._queue: list[Suggestion] = []
        self._earlier_estimate: dict[str, Any] | None = None

    def _read_items(self) -> None:
        """The data as it is now, whose rows may have moved since the run."""
        items = Sources.pick(self._settings).read_as(saved_layout(self.folder))
        self._items = items = items.hashed() if items.by_position or items.layout.inputs else items
        self._contents = dict(
            zip(items.fingerprints().tolist() if items.digests else items.ids, items.content, strict=True)
        )

    def _answers(self, mode: str) -> list[Answer]:
        """From the file each time, since a person may edit it while the page is open."""
        return read_answers(self.folder / FILES[mode])

    def _rows(self, mode: str) -> dict[int, str]:
        return matching(self._record, self._answers(mode))

    def _next(self, mode: str) -> Suggestion | None:
        table, answered, checked = self._record.table, self._rows("label"), self._rows("check")
        if mode == "check":
            # In the order of the ids' hashes, which no model and no answer can affect.
            rows = (row for row, label in enumerate(table["given_label"]) if label is None)
            waiting = [row for row in rows if row not in checked and not answered.get(row)]
            if len(checked) >= self._check_goal or not waiting:
                return None
            return Suggestion(min(waiting, key=lambda row: digest(table["id"][row])), "")
        self._queue = [entry for entry in self._queue if entry.row not in answered and entry.row not in checked]
        if not self._queue:
            suspects = (row for row, doubt in enumerate(table["label_doubt"]) if (doubt or 0) > FLAGGED)
            self._queue = [
                Suggestion(row, f"you gave it as {table['given_label'][row]}, which may be wrong")
                for row in suspects
                if row not in answered
            ]
            done, skipped = (
                [row for row, label in answered.items() if bool(label) == given] for given in (True, False)
            )
            self._queue += for_run(self._record, BATCH, done, [*skipped, *checked])
        return self._queue[0] if self._queue else None

    def classes(self) -> list[str]:
        given = (label for mode in FILES for label in self._rows(mode).values() if label)
        return list(dict.fromkeys([*self._record.metrics["classes"], *given]))

    def view(self, mode: str) -> dict[str, Any]:
        record, answered = self._record, self._rows("label")
        return {
            "name": self.folder.resolve().name,
            "kind": record.kind,
            "classes": self.classes(),
            "estimate": checked_estimate(record, self._rows("check")),
            "earlier_estimate": self._earlier_estimate,
            "answered": len(self._rows(mode)),
            "unused": sum(bool(label) and label != record.table["given_label"][row] for row, label in answered.items()),
            "check_goal": self._check_goal,
            "item": (suggestion := self._next(mode)) and self._describe(suggestion, blind=mode == "check"),
        }

    def _describe(self, suggestion: Suggestion, *, blind: bool) -> dict[str, Any]:
        """A check hides the model's guess, which would sway the answer."""
        row, table = suggestion.row, self._record.table
        item = {"id": table["id"][row], "row": row, "reason": suggestion.reason, "words": None}
        try:
            source = self._source(row)
            if self._record.kind in ("texts", "features"):
                item["words"] = previews.words(source, 5000)
        except Unreadable as error:
            item["words"] = f"This item cannot be shown: {error}. Skip it."
        return item | {
            "guess": None if blind else table["label"][row],
            "confidence": None if blind else table["confidence"][row],
        }

    def _source(self, row: int) -> Source:
        """The item, only if it is still what the run read."""
        try:
            fingerprint = int(self._record.arrays["fingerprint"][row])
            source = self._contents[fingerprint if self._items.digests else self._record.table["id"][row]]
            if fingerprint_of(digest(source)) == fingerprint:
                return source
        except LookupError, OSError, ValueError:
            pass
        raise Unreadable("it has changed or gone since the run")

    def media(self, row: int) -> tuple[str, bytes]:
        if self._record.kind == "images":
            return "image/jpeg", previews.picture(self._source(row))
        if self._record.kind == "audio":
            return "audio/mpeg", previews.recording(self._source(row))
        raise Unreadable("it is neither an image nor a recording")

    def answer(self, mode: str, name: str, label: str) -> None:
        """An empty label skips the item."""
        if name not in self._record.table["id"]:
            raise InputError("This run has no such item. Reload the page.")
        label, classes = class_names([label])[0] or "", self.classes()
        label = {class_key(known): known for known in classes}.get(class_key(label), label)
        is_name = len(label) <= LONGEST_NAME and label != "-1" and (could_be_class(label) or is_ambiguous(label))
        if label not in classes and (not is_name or several_labels([label], classes)):
            raise InputError("That cannot be the name of one class. Choose another.")
        row, answers = self._record.table["id"].index(name), self._answers(mode)
        rows = rows_of(self._record, answers)
        earlier = answers[rows.index(row)] if row in rows else {}
        answer = earlier | {"id": name, "label": label, MARK: write_mark(self._record.marks[row])}
        self._store(mode, [*(other for other, its in zip(answers, rows, strict=True) if its != row), answer])

    def undo(self, mode: str) -> None:
        if answers := self._answers(mode):
            (row,) = rows_of(self._record, [answers.pop()])
            self._store(mode, answers)
            if mode == "label" and row is not None:
                self._queue.insert(0, Suggestion(row, "you took back your answer"))

    def _store(self, mode: str, answers: list[Answer]) -> None:
        write_answers(self.folder / FILES[mode], answers)
        if mode == "check" and len(matching(self._record, answers)) == self._check_goal:
            write_report(self.folder / run_folder.REPORT, self._record, self.folder)

    def more_checks(self) -> None:
        self._check_goal = len(self._rows("check")) + CHECKS

    def refit(self) -> None:
        settings = {
            key: value for key, value in self._settings.items() if key in (*KEPT, *self._record.identity["given"])
        }
        path = (self.folder / FILES["label"]).absolute()
        settings["corrections"] = [it for it in settings.get("corrections", ()) if Path(it).resolve() != path.resolve()]
        # A name such as `unknown` that is on the page's buttons is meant as a class.
        settings["keep_class"] = sorted(
            {*Sources.pick(settings).layout.keep_class, *filter(is_ambiguous, self.classes())}
        )
        before, stored = checked_estimate(self._record, self._rows("check")), {it: self._answers(it) for it in FILES}
        renewed = self._renewed(stored, Sources.pick(settings))
        settings["corrections"] += [path] if path.exists() else []
        try:
            self._replace(stored, renewed)
            self._record = fit(out=self.folder, overwrite=True, reporter=self._reporter, **settings).record
        except BaseException:
            self._replace(renewed, stored)
            raise
        self._earlier_estimate, self._queue = before, []
        self._read_items()

    def _renewed(self, stored: Mapping[str, list[Answer]], sources: Sources) -> Mapping[str, list[Answer]]:
        """With the ids and marks that a table's rows will have in the next run, which may use other columns."""
        if not self._items.layout.inputs:
            return stored
        self._read_items()
        items, coming = self._items, sources.read().hashed()
        marks, finder = dict(zip(coming.ids, map(write_mark, coming.marks()), strict=True)), Finder(items)

        def renewed(answers: list[Answer]) -> Iterator[Answer]:
            found = finder.marked([it["id"] for it in answers], [it[MARK] for it in answers])
            for answer, ids in zip(answers, ([items.ids[row] for row in rows] for rows in found), strict=True):
                name = answer["id"] if answer["id"] in ids else next(iter(ids), None)
                yield answer | {"id": name, MARK: marks[name]} if name in marks else answer

        return {mode: list(renewed(answers)) for mode, answers in stored.items()}

    def _replace(self, old: Mapping[str, list[Answer]], new: Mapping[str, list[Answer]]) -> None:
        for mode, name in FILES.items():
            if old[mode] != new[mode]:
                write_answers(self.folder / name, new[mode])
