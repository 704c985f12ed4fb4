"""One adapter for each kind of data that needs an encoder. Features need none."""

from fewlabel.data.items import Kind
from fewlabel.kinds.audio import Audio
from fewlabel.kinds.base import Adapter, TunableAdapter
from fewlabel.kinds.images import Images
from fewlabel.kinds.texts import Texts

ADAPTERS: dict[Kind, type[Adapter]] = {adapter.kind: adapter for adapter in (Images, Texts, Audio)}
__all__ = ["ADAPTERS", "Adapter", "TunableAdapter"]
