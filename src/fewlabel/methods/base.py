"""What a training loop needs from any method."""

from collections.abc import Collection
from typing import Any

from torch import nn

from fewlabel.common.config import Validated
from fewlabel.methods.interface import Batch, Session, Step, Task


class Method(nn.Module):
    """Turns a network and a batch into named losses. It knows nothing of optimizers, files or kinds of data.

    Keyword arguments are checked against the nested `Options` class, which `--set` also reaches.
    """

    class Options(Validated):
        pass

    views: tuple[str, ...] = ()
    """What `Batch.views` must hold: `weak`, `weak2`, `medium`, `strong` or `strong2` of the batch's pool items,
    `labeled_strong` of its labeled items, or `further`: as many other pool items as there are labeled ones."""
    warmup_steps: int = 0
    """The loop gives only labeled items for this many steps."""
    milestones: Collection[int] = ()
    """The loop calls `pause` when each of these numbers of steps is done."""

    def __init__(self, task: Task, **options: Any) -> None:
        super().__init__()
        self.task = task
        self.options = self.Options(**options)
        self.setup(task)

    def setup(self, task: Task) -> None:
        """Build the method's parts, and fill in the options that scale with the run."""

    def forward(self, net: nn.Module, batch: Batch) -> Step:
        raise NotImplementedError

    def pause(self, step: int, session: Session) -> None:
        """Do work between steps, such as a pass over the pool."""

    def schedule_progress(self, progress: float) -> float:
        """How far the learning rate's schedule is when this share of the run is done."""
        return progress
