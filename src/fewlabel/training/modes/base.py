"""What training needs from a mode."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from fewlabel.common.config import Training
from fewlabel.data.items import Items
from fewlabel.data.selection import Selection
from fewlabel.models.network import Network
from fewlabel.predicting.pipelines import Pipeline
from fewlabel.training.batches import TrainingSet
from fewlabel.training.views import Views


class Mode(ABC):
    """Its methods take `settings` of its own `Settings` class."""

    name: ClassVar[str]
    Settings: ClassVar[type[Training]]
    accelerator_defaults: ClassVar[Mapping[str, Any]] = {}
    method_defaults: ClassVar[Mapping[str, Any]] = {}
    """Options that suit this mode, for each method that has them."""
    models: ClassVar[Collection[str]] = ()
    """The names that `--model` takes."""
    fixed_shapes: ClassVar[bool] = True
    """Whether every step runs the same kernels, so that it can be recorded."""
    fixed_features: ClassVar[bool] = False
    survey_at: ClassVar[float] = 0
    """The share of the run after which the features are good enough to estimate the class mix."""
    labeling_noise: ClassVar[float] = 0.65
    """How uneven an even pool looks through the errors of these features."""
    default_steps: ClassVar[int]
    fewest_steps: ClassVar[int] = 5
    """What runs when `--time` is spent before training starts."""
    labels_only_steps: ClassVar[int]
    """Enough steps for the labeled items alone."""

    pipeline: Pipeline

    @abstractmethod
    def __init__(self, items: Items, settings: Any) -> None:
        """Open the pipeline for these items."""

    def fit_scale(self, inputs: Tensor, selection: Selection, settings: Any) -> None:  # noqa: B027
        """Measure the inputs for the pipeline's `scale`, unless that is fixed."""

    def defaults(self, settings: Any, selection: Selection, preferred: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that follow from the data. `preferred` are those that the method would like."""
        return {}

    @abstractmethod
    def views(self, inputs: Tensor, rows: np.ndarray, settings: Any, rng: np.random.Generator) -> Views:
        """Of at least these rows, on the device."""

    def network(self, data: TrainingSet, settings: Any) -> Network:
        """The standard network, ready to train."""
        return self.pipeline.standard_network(data.num_classes)
