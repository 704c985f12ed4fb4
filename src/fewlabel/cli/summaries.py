"""Runs and scores in plain words."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fewlabel.common import run_folder
from fewlabel.runs.grounds import grounds


def describe_run(metrics: Mapping[str, Any], unused_labels: int, out: Path) -> Iterator[str]:
    counts = metrics["counts"]
    yield (
        f"Learned {len(metrics['classes']):,} classes from {counts['labeled']:,} labeled and "
        f"{counts['unlabeled']:,} unlabeled items in {metrics['seconds']:,.0f} s."
    )
    if given := metrics.get("labels"):
        yield f"Your labels: {', '.join(f'{name} ({count:,})' for name, count in given.items())}."
    if line := grounds(metrics):
        yield line
    if counts["skipped"]:
        yield f"Skipped {counts['skipped']:,} that could not be read: see {out / run_folder.SKIPPED}"
    if unused_labels:
        yield f"Could not use {unused_labels:,} of the labels: see {out / run_folder.LABEL_PROBLEMS}"
    if "test" in metrics:
        yield from describe_score(metrics["test"], f" (labels alone: {metrics['labels_only']['accuracy']:.2%})")
    if estimate := metrics.get("estimate"):
        rough = "roughly" if estimate["basis"] == "rough" else "about"
        yield (
            f"Estimated accuracy on the unlabeled items: {rough} {estimate['accuracy']:.0%}, "
            f"probably {estimate['low']:.0%} to {estimate['high']:.0%}."
        )
    yield from metrics["warnings"]
    yield f"Labels for every item: {out / run_folder.PREDICTIONS}"
    yield f"Report: {out / run_folder.REPORT}"
    if counts["unlabeled"]:
        yield f"To improve it: fewlabel review {out}"


def describe_score(score: Mapping[str, Any], aside: str = "") -> Iterator[str]:
    kind = score["scored_on"]
    title = {"held_out": "Test accuracy", "pool": "Accuracy", "labeled": "Training accuracy"}[kind]
    yield f"{title}: {score['accuracy']:.2%} on {score['scored']:,} items{aside}."
    if kind == "labeled":
        yield "Every one of them was labeled in training, so this says nothing about new items."
    elif kind == "pool":
        yield "Training saw all of them, without their labels. New items may score lower."
        if left_out := score["labeled_in_training"]:
            yield f"Left out {left_out:,} that were labeled in training."
    elif left_out := score["labeled_in_training"] + score["unlabeled_in_training"]:
        yield f"Left out {left_out:,} that were in the training data."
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
