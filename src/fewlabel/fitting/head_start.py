"""Where fine-tuning starts: the result of `--train head` on the same data."""

import time
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from fewlabel.common.progress import Reporter
from fewlabel.data.selection import Selection
from fewlabel.fitting.embed import Embedded
from fewlabel.methods import Supervised
from fewlabel.methods.auto.revising import Revised
from fewlabel.methods.auto.survey import Survey
from fewlabel.models.network import Network
from fewlabel.predicting.classifier import probabilities
from fewlabel.training.batches import TrainingSet
from fewlabel.training.modes import Finetune, Head
from fewlabel.training.plan import Choices, Plan, resolve
from fewlabel.training.trainer import Trainer
from fewlabel.training.views import Substituted

SHARED_SETTINGS = {"seed", "device", "encoder", "encoder_precision", "text_windows", "class_mix"}
TAUGHT_SHARE, TEACHING_TIME = 0.7, 0.3


class Prior(NamedTuple):
    """The survey of the frozen encoder's embeddings, and the head's guesses for its pool items."""

    survey: Survey
    revised: Revised
    guesses: Tensor


def start_from_head(
    tuner: Trainer, embedded: Embedded, end: float | None, reporter: Reporter
) -> tuple[Network | None, Prior | None]:
    """The network to start from, and what the head found. Other modes start from nothing."""
    if not isinstance(tuner.mode, Finetune):
        return None, None
    pipeline = tuner.mode.pipeline
    fits = pipeline.adapter.side == pipeline.adapter.own_side
    if not fits and tuner.plan.method is Supervised:
        return None, None  # Learning the head's labels would be a use of the pool.
    choices, (rows, numbers) = _head_choices(tuner.plan), embedded.selection.in_order()
    mode = choices.mode(embedded.items, choices.settings)
    items, vectors = mode.pipeline.read(embedded.items.take(rows.tolist()), reporter)
    found = Embedded(mode, items, vectors, selection := Selection.of(numbers)).scaled(choices).survey(choices)
    plan = resolve(choices, mode, selection, found.preferred_settings(choices.method))
    trainer = Trainer.on(vectors, selection, plan, mode, found)
    head = trainer.run(trainer.prepare(None, 0, reporter)[0], "Training the head", reporter).learner.average
    probs = probabilities(head, mode.pipeline, vectors, plan.hardware)

    if fits:
        start = pipeline.under(mode.pipeline.scale, head.classifier.requires_grad_())
    else:
        start = _taught(tuner, probs[selection.pool], end, reporter)
    guesses = probs.argmax(1).cpu()[found.sample.pool]
    return start, Prior(found.survey, found.revised, guesses) if found.survey and len(guesses) else None


def _head_choices(plan: Plan) -> Choices:
    """Options that follow from the mode or the run's length would not suit the head."""
    options = {
        key: plan.options[key]
        for key, field in plan.method.Options.model_fields.items()
        if field.default not in (None, plan.options.get(key, field.default)) and key not in plan.mode.method_defaults
    }
    return Choices.check(plan.method, Head.name, plan.settings.model_dump(include=SHARED_SETTINGS) | options)


def _taught(tuner: Trainer, probs: Tensor, end: float | None, reporter: Reporter) -> Network:
    """The head does not fit the vectors of smaller images, so it teaches a network its surest labels."""
    data, settings = tuner.data, tuner.plan.settings
    confidence, guesses = probs.max(1)
    order = confidence.argsort(descending=True)
    members = (order[guesses[order] == label] for label in range(data.num_classes))
    sure = torch.cat([rows[: round(TAUGHT_SHARE * len(rows))] for rows in members])
    rows, labels = torch.cat([data.labeled, data.pool[sure]]), torch.cat([data.labels, guesses[sure]])
    lessons = TrainingSet(Substituted(data.views, {"weak": "medium"}), rows, labels, data.pool[:0], data.num_classes)

    batch = settings.model_copy(update={"labeled_batch": settings.unlabeled_batch})
    teacher = replace(tuner, data=lessons, plan=replace(tuner.plan, method=Supervised, options={}, settings=batch))
    if end is not None:
        end -= (1 - TEACHING_TIME) * (end - time.monotonic())
    learner, deadline = teacher.prepare(end, 0, Reporter())
    return teacher.run(learner, "Learning the head's labels", reporter, deadline).learner.average.requires_grad_()
