"""What `fit` and a saved model need from a mode."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor, nn

from fewlabel.config import Training
from fewlabel.data.items import Items
from fewlabel.device import Hardware
from fewlabel.engine.batches import TrainingSet
from fewlabel.network import Builder, Network, as_network
from fewlabel.progress import Reporter
from fewlabel.views import Views


class Mode(ABC):
    name: ClassVar[str]
    Settings: ClassVar[type[Training]]
    method_defaults: ClassVar[Mapping[str, Any]] = {}
    """Options that suit this mode, for each method that has them."""
    models: ClassVar[Collection[str]] = ()
    """The names that `--model` takes."""
    fixed_shapes: ClassVar[bool] = True
    """Whether every step runs the same kernels, so that it can be recorded."""
    guided_defaults: ClassVar[Mapping[str, Any]] = {}
    """Settings that suit a method that follows the survey."""
    fixed_features: ClassVar[bool] = False
    survey_at: ClassVar[float] = 0
    """The share of the run after which the features are good enough to estimate the class mix."""
    labeling_noise: ClassVar[float] = 0.65
    """How uneven an even pool looks through the errors of these features."""
    default_steps: ClassVar[int]
    fewest_steps: ClassVar[int]
    """What runs when `--time` is spent before training starts."""
    labels_only_steps: ClassVar[int]
    """Enough steps for the labeled items alone."""

    scale: nn.Module
    """Turns what `read` returns into the network's input. It is saved with the network."""

    @classmethod
    @abstractmethod
    def start(cls, items: Items, settings: Any) -> Self:
        """Prepare to train on `items`, and fill in the settings that depend on them."""

    @classmethod
    @abstractmethod
    def restore(cls, saved: Mapping[str, Any], folder: Path, hardware: Hardware) -> Self:
        """Rebuild from what `save` returned and wrote. The caller loads the weights."""

    @abstractmethod
    def save(self, folder: Path) -> dict[str, Any]: ...

    def fit_into(self, seconds: float, parts: Sequence[Items], reporter: Reporter) -> None:  # noqa: B027
        """Choose settings under which `read` takes at most so long for these items, or say that it cannot."""

    @abstractmethod
    def read(self, items: Items, reporter: Reporter) -> tuple[Items, Tensor]:
        """The readable items, and a tensor with one row for each."""

    @abstractmethod
    def training_views(self, inputs: Tensor, labels: Tensor, rng: np.random.Generator) -> Views:
        """Fit `scale` to the training inputs and put them on the device. `labels` is -1 for the pool."""

    @property
    @abstractmethod
    def input_size(self) -> int:
        """The number of channels or features that the network gets."""

    @abstractmethod
    def standard_network(self, num_classes: int, data: TrainingSet | None) -> Network: ...

    def network(self, num_classes: int, own: Builder | None, data: TrainingSet | None = None) -> Network:
        """A new network, from the user's `own` function if there is one. Without `data`, only its shape matters."""
        return as_network(own(self.input_size, num_classes)) if own else self.standard_network(num_classes, data)
