"""One vector for an item, from the aspects that suit its classes."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from fewlabel.models.fitted import Fitted
from fewlabel.models.readers import Rarest, Rarity, Topics
from fewlabel.models.scaling import FeatureScale

MAIN, CAPTION, COLUMNS = "main", "caption", "columns"
"""Where aspects come from: the item's own file or text, a text beside a file, and a table's other columns."""
READERS = {"words": Topics, "rarity": Rarity, "rarest": Rarest}
LENGTH = 3
"""Of a mixed vector. A `FeatureScale` that was not fitted then changes next to nothing."""


class Place(NamedTuple):
    """An aspect's name, and which of its source's numbers it reads."""

    source: str
    name: str
    start: int
    stop: int


class Aspect(Fitted):
    """Gives a vector whose squared length is about `weight`, or zeros for an item that lacks this aspect."""

    weight: Tensor
    basis: Tensor
    """The leading components, or empty to keep all."""

    def __init__(self, place: Place) -> None:
        super().__init__("basis")
        self.register_buffer("weight", torch.ones(()))
        self.place, self.scale = place, FeatureScale(0)
        self.reader: Any = READERS.get(place.name, nn.Identity)()

    def fit(self, source: Tensor, labels: Tensor) -> Tensor:
        """The first rows have `labels`. Returns the unit vectors of all."""
        numbers = source[:, self.place.start : self.place.stop]
        if self.place.name in READERS:
            self.reader.fit(numbers)
        read = torch.cat([self.reader(block) for block in numbers.split(256)])
        few = torch.cat([read[: len(labels)], read[len(labels) :: len(read) // 1024 + 1]])
        self.scale = FeatureScale(read.shape[1]).fit(
            few, nn.functional.pad(labels, (0, len(few) - len(labels)), value=-1)
        )
        return self._unit(read)

    def _unit(self, read: Tensor) -> Tensor:
        return self.scale(read).masked_fill(read.isnan().all(1, keepdim=True), 0)

    def forward(self, source: Tensor) -> Tensor:
        unit = self._unit(self.reader(source[:, self.place.start : self.place.stop]))
        return self.weight.sqrt() * (unit @ self.basis if len(self.basis) else unit)


class Mixer(nn.ModuleList):
    if TYPE_CHECKING:

        def __iter__(self) -> Iterator[Aspect]: ...

    @classmethod
    def at(cls, places: Iterable[list[Any]]) -> Self:
        return cls(Aspect(Place(*place)) for place in places)

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(aspect.place.source for aspect in self))

    def weights(self) -> dict[str, float]:
        prefixes = {CAPTION: f"{CAPTION}_"}
        return {prefixes.get(it.place.source, "") + it.place.name: round(float(it.weight), 3) for it in self}

    def forward(self, source: str, numbers: Tensor) -> Tensor:
        """This source's part of the vector. The parts stand in the order of `sources`."""
        return LENGTH * torch.cat([aspect(numbers) for aspect in self if aspect.place.source == source], dim=1)
