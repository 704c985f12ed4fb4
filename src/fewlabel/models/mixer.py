"""One vector for an item, from the aspects that suit its classes."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from fewlabel.models.aspects import MEANING
from fewlabel.models.fitted import Fitted, in_blocks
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
    offset: Tensor
    gain: Tensor
    basis: Tensor
    """The leading components, or empty to keep all."""

    def __init__(self, place: Place) -> None:
        super().__init__("basis", "offset", "gain")
        self.register_buffer("weight", torch.ones(()))
        self.place, self.scale = place, FeatureScale(0)
        self.reader: Any = READERS.get(place.name, nn.Identity)()

    def fit(self, source: Tensor, labels: Tensor) -> Tensor:
        """The first rows have `labels`. Returns the unit vectors of all."""
        numbers = source[:, self.place.start : self.place.stop]
        if self.place.name in READERS:
            self.reader.fit(numbers)
        read = in_blocks(self.reader, numbers)
        few = torch.cat([read[: len(labels)], read[len(labels) :: len(read) // 1024 + 1]])
        self.scale = FeatureScale(read.shape[1]).fit(
            few, nn.functional.pad(labels, (0, len(few) - len(labels)), value=-1)
        )
        if self.place.name not in (*READERS, MEANING, COLUMNS):
            # What varies less than this is half precision's rounding.
            self.scale.spread[self.scale.spread < 0.03 * self.scale.center.abs()] = torch.inf
        unit = self.scale(few)
        # Among few numbers, the scale's constant is most of a unit vector, and would make the aspect count for little.
        self.offset = unit.mean(0) * (torch.arange(unit.shape[1]) == read.shape[1])
        self.gain = 1 / (unit - self.offset).square().sum(1).mean().sqrt().clamp(min=0.1)
        return self._unit(read)

    def _unit(self, read: Tensor) -> Tensor:
        return (self.gain * (self.scale(read) - self.offset)).masked_fill(read.isnan().all(1, keepdim=True), 0)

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
