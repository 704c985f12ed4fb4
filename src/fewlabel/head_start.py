"""Where fine-tuning starts: the result of `--train head` on the same data."""

import time
from dataclasses import replace

import torch
from torch import Tensor

from fewlabel.assessment import Prior
from fewlabel.classifier import probabilities
from fewlabel.data.items import Items
from fewlabel.engine.batches import TrainingSet
from fewlabel.methods import Supervised
from fewlabel.modes.finetune import Finetune
from fewlabel.modes.head import Head
from fewlabel.network import Network
from fewlabel.plan import Plan
from fewlabel.progress import Reporter
from fewlabel.trainer import Trainer
from fewlabel.views import Substituted

SHARED_SETTINGS = ("seed", "device", "encoder", "encoder_precision", "class_mix")
TAUGHT_SHARE, TEACHING_TIME = 0.7, 0.3


def start_from_head(
    tuner: Trainer, mode: Finetune, items: Items, end: float | None, reporter: Reporter
) -> Prior | None:
    """Train a head on the cached embeddings, and make it the start of the mode's networks. Returns what it found."""
    plan = tuner.plan
    fits = mode.adapter.side == mode.adapter.own_side
    if not fits and plan.method is Supervised:
        return None  # Learning the head's labels would be a use of the pool.
    # Options that follow from the mode or the run's length would not suit the head.
    fields = plan.method.Options.model_fields.items()
    shared = {
        key: field.default for key, field in fields if field.default is not None and key not in mode.method_defaults
    }
    options = {key: plan.options[key] for key in shared if plan.options[key] != shared[key]}
    head_plan = Plan.check(plan.method, Head.name, plan.settings.model_dump(include={*SHARED_SETTINGS}) | options)
    head_mode = Head.start(items, head_plan.settings)  # type: ignore[arg-type]
    _, vectors = head_mode.read(items, reporter)
    trainer = Trainer.on(vectors, items.class_numbers(items.classes), items.classes, head_plan, head_mode)
    head = trainer.run(trainer.prepare(None, 0, reporter)[0], "Training the head", reporter).learner.average
    probs = probabilities(head, head_mode, vectors, head_plan.hardware)[tuner.data.pool]
    guesses = probs.argmax(1).cpu()[trainer.sample.pool]

    if fits:
        mode.start_from = mode.under(head_mode.scale, head.classifier.requires_grad_())
    else:
        mode.start_from = _taught(tuner, probs, end, reporter)
    return Prior(trainer.survey, guesses) if len(guesses) else None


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
