"""Logging a run for TensorBoard."""

from pathlib import Path

from fewlabel.errors import needs_extra
from fewlabel.progress import Point


class TensorBoard:
    def __init__(self, folder: Path) -> None:
        with needs_extra("tensorboard", "Logging for TensorBoard"):
            from torch.utils.tensorboard import SummaryWriter
        self._writer = SummaryWriter(str(folder))

    def __call__(self, figures: Point) -> None:
        step = int(figures.pop("step"))
        for name, value in figures.items():
            self._writer.add_scalar(name if "/" in name else f"pool/{name}", value, step)

    def close(self) -> None:
        self._writer.close()
