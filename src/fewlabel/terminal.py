"""What the command prints. Results go to standard output, and progress to standard error."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from fewlabel import record
from fewlabel.progress import Reporter


class Terminal(Reporter):
    def __init__(self) -> None:
        # Users' names are never read as markup.
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False)

    def note(self, message: str) -> None:
        self.console.print(message, soft_wrap=True)

    def settings(self, resolved: Mapping[str, Any]) -> None:
        pairs = (f"{key}={_short(value)}" for key, value in resolved.items() if value is not None)
        self.console.print("Settings:", *pairs, style="dim")

    @contextmanager
    def job(self, name: str) -> Iterator[Callable[[float], None]]:
        columns = TextColumn(name, markup=False), BarColumn(), TaskProgressColumn()
        left = TimeRemainingColumn(elapsed_when_finished=True)
        with Progress(*columns, left, console=self.console, refresh_per_second=4) as progress:
            task = progress.add_task(name, total=1)
            yield lambda share: progress.update(task, completed=share)
            progress.update(task, completed=1)


def _short(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_short, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def describe_run(metrics: Mapping[str, Any], statuses: list[str], unused_labels: int, out: Path) -> Iterator[str]:
    counts, sets = metrics["counts"], Counter(statuses)
    yield (
        f"Trained {metrics['method']} on {counts['labeled']:,} labeled and {counts['unlabeled']:,} unlabeled items "
        f"of {len(metrics['classes']):,} classes in {metrics['seconds']:,.0f} s."
    )
    if counts["unlabeled"]:
        yield f"Unlabeled items: {sets['easy']:,} easy, {sets['ambiguous']:,} ambiguous, {sets['hard']:,} hard."
    if counts["skipped"]:
        yield f"Skipped {counts['skipped']:,} that could not be read: see {out / record.SKIPPED}"
    if unused_labels:
        yield f"Could not use {unused_labels:,} of the labels: see {out / record.LABEL_PROBLEMS}"
    if "test" in metrics:
        yield from describe_score(metrics["test"], f" (labels alone: {metrics['labels_only']['accuracy']:.2%})")
    yield f"Labels for every item: {out / record.PREDICTIONS}"


def describe_score(score: Mapping[str, Any], aside: str = "") -> Iterator[str]:
    kind = {"held_out": "Test", "pool": "Pool", "labeled": "Training"}[score["scored_on"]]
    yield f"{kind} accuracy: {score['accuracy']:.2%} on {score['scored']:,} items{aside}."
    left_out = score["labeled_in_training"] + score["unlabeled_in_training"] * (kind == "Test")
    if kind == "Training":
        yield "Every one of them was labeled in training, so this says nothing about new items."
    elif left_out:
        yield f"Left out {left_out:,} that were {'in the training data' if kind == 'Test' else 'labeled in training'}."
    if kind == "Pool":
        yield "Training saw all of them, without their labels. New items may score lower."
    for name, label, problem in (entry.values() for entry in score["label_problems"][:1]):
        yield f"Could not use {len(score['label_problems']):,} labels, such as {label!r} of {name!r}: {problem}."
    if score["unknown_classes"]:
        yield f"Counted as errors, since the model lacks their classes: {', '.join(score['unknown_classes'])}."
    for name, reason in list(score["skipped"].items())[:1]:
        yield f"Left out {len(score['skipped']):,} that could not be read, such as {name!r}: {reason}."


def describe_classes(score: Mapping[str, Any]) -> Iterator[str]:
    yield f"Mean over classes: {score['balanced_accuracy']:.2%}"
    for name, accuracy in sorted(score["per_class"].items(), key=lambda entry: entry[1]):
        yield f"  {accuracy:7.2%}  {name}"
