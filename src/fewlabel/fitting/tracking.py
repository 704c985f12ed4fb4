"""Passing a run's figures to a callback and to TensorBoard."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fewlabel.common.errors import needs_extra
from fewlabel.common.progress import Point, Reporter, Tracking
from fewlabel.data.sources import PathLike


@contextmanager
def tracking(
    reporter: Reporter | None, callback: Callable[[Point], None] | None, tensorboard: PathLike | None
) -> Iterator[Reporter]:
    reporter = reporter or Reporter()
    callbacks = [reporter.point, *filter(None, [callback])]
    if tensorboard is None:
        yield Tracking(reporter, callbacks)
        return
    with needs_extra("tensorboard", "Logging for TensorBoard"):
        from torch.utils.tensorboard import SummaryWriter

    def log(figures: Point) -> None:
        step = int(figures.pop("step"))
        for name, value in figures.items():
            writer.add_scalar(name if "/" in name else f"pool/{name}", value, step)

    with SummaryWriter(str(Path(tensorboard).expanduser())) as writer:
        yield Tracking(reporter, [*callbacks, log])
