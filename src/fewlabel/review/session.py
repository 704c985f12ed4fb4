"""What the review page shows and changes. It knows nothing of HTTP."""

from pathlib import Path
from typing import Any

import numpy as np

from fewlabel import api, run_folder
from fewlabel.answers import Answer, checked_estimate, mark, matching, read_answers, write_answers
from fewlabel.data.classes import class_key, class_names, several_labels
from fewlabel.data.items import Source, Unreadable, digest
from fewlabel.errors import InputError
from fewlabel.job import Sources, read_settings
from fewlabel.kinds import previews
from fewlabel.progress import Reporter
from fewlabel.record import FLAGGED, Record
from fewlabel.report.page import write_report
from fewlabel.suggestions import Suggestion, for_run

BATCH, CHECKS, LONGEST_NAME = 20, 30, 200
FILES = {"label": run_folder.ANSWERS, "check": run_folder.CHECKS}
KEPT = ("method", "train", "steps", "encoder", "image_size", *Sources.__dataclass_fields__)
"""With what the user set, what a refit takes over. The other settings may depend on the labels."""


class Session:
    """There are two modes. Answers in `label` train the next model. Those in `check` only ever score one."""

    def __init__(self, folder: Path, reporter: Reporter, **own_code: str) -> None:
        """`own_code` is the `method` or `model` of a run that had the user's own."""
        self.folder, self._reporter, self._record = folder, reporter, Record.read(folder)
        self._settings = read_settings(folder / run_folder.RERUN, **own_code)
        if "data" not in self._settings:
            raise InputError(f"The run in {folder} was fitted on data in memory. Save the data, and fit it from there.")
        self._items = Sources.pick(self._settings | {"corrections": ()}).read()
        self._item_rows = {name: row for row, name in enumerate(self._items.ids)}
        self._answers = {mode: read_answers(folder / name) for mode, name in FILES.items()}
        ids = set(self._record.table["id"])
        for mode, answers in self._answers.items():
            if len(matching(self._record, answers)) < len(answers.keys() & ids):
                raise InputError(f"{folder / FILES[mode]} has answers about other data. Move that file elsewhere.")
        self._check_goal = CHECKS * max(-(-len(self._answers["check"]) // CHECKS), 1)
        self._queue: list[Suggestion] = []
        self._earlier_estimate: dict[str, Any] | None = None

    def _rows(self, mode: str) -> dict[int, str]:
        return matching(self._record, self._answers[mode])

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
        given = (answer.label for answers in self._answers.values() for answer in answers.values() if answer.label)
        return list(dict.fromkeys([*self._record.metrics["classes"], *given]))

    def view(self, mode: str) -> dict[str, Any]:
        record, answered = self._record, self._rows("label")
        return {
            "name": self.folder.resolve().name,
            "kind": record.kind,
            "classes": self.classes(),
            "estimate": checked_estimate(record, self._rows("check")),
            "earlier_estimate": self._earlier_estimate,
            "answered": len(self._answers[mode]),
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
            source = self._items.content[self._item_rows[self._record.table["id"][row]]]
            if np.frombuffer(digest(source)[:8], "<i8")[0] == self._record.arrays["fingerprint"][row]:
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
        if label not in classes and (len(label) > LONGEST_NAME or label == "-1" or several_labels([label], classes)):
            raise InputError("That cannot be the name of one class. Choose another.")
        answer = Answer(label, mark(self._record, self._record.table["id"].index(name)))
        self._store(mode, {key: value for key, value in self._answers[mode].items() if key != name} | {name: answer})

    def undo(self, mode: str) -> None:
        if answers := dict(self._answers[mode]):
            name, _ = answers.popitem()
            self._store(mode, answers)
            if mode == "label" and name in self._record.table["id"]:
                self._queue.insert(0, Suggestion(self._record.table["id"].index(name), "you took back your answer"))

    def _store(self, mode: str, answers: dict[str, Answer]) -> None:
        write_answers(self.folder / FILES[mode], answers)
        self._answers[mode] = answers
        if mode == "check" and len(answers) == self._check_goal:
            write_report(self.folder / run_folder.REPORT, self._record, self.folder)

    def more_checks(self) -> None:
        self._check_goal = len(self._answers["check"]) + CHECKS

    def refit(self) -> None:
        answers = (self.folder / FILES["label"]).absolute()
        settings = {
            key: value for key, value in self._settings.items() if key in (*KEPT, *self._record.identity["given"])
        }
        if answers.exists():
            earlier = [Path(path) for path in settings.get("corrections", ())]
            settings["corrections"] = [*(path for path in earlier if path.resolve() != answers.resolve()), answers]
        before = checked_estimate(self._record, self._rows("check"))
        self._record = api.fit(out=self.folder, overwrite=True, reporter=self._reporter, **settings).record
        self._earlier_estimate, self._queue = before, []
