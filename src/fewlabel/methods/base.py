"""What a training loop needs from any method."""

from collections.abc import Collection
from typing import Any, ClassVar

from torch import Tensor, nn

from fewlabel.config import Validated
from fewlabel.types import Batch, Step, Task


class Method(nn.Module):
    """Turns a network and a batch into named losses. It knows nothing of optimizers, files or kinds of data.

    Keyword arguments are checked against the nested `Options` class, which `--set` also reaches.
    """

    class Options(Validated):
        pass

    views: ClassVar[tuple[str, ...]] = ()
    """The views of pool items that `Batch.views` must hold."""
    warmup_steps: int = 0
    """The loop gives only labeled items for this many steps."""
    survey_steps: Collection[int] = ()
    """After each of these steps, the loop shows `survey` the averaged network's view of the whole pool."""

    def __init__(self, task: Task, **options: Any) -> None:
        super().__init__()
        self.task = task
        self.options = self.Options(**options)

    def forward(self, net: nn.Module, batch: Batch) -> Step:
        raise NotImplementedError

    def survey(self, ids: Tensor, probs: Tensor) -> None:
        """Take in the class probabilities of some pool items, weakly augmented."""
