"""The shape that all of our networks have."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor, nn

from fewlabel.device.processes import splitting_rows

type Layers = Callable[[Tensor], Tensor]
type Builder = Callable[[int, int], nn.Module]
"""Makes a network from the number of input channels or features, and the number of classes."""


class Outputs(NamedTuple):
    logits: Tensor
    features: Tensor
    feature_map: Tensor
    """The last activations that keep their positions, flattened. Without positions, the features."""


class Network(nn.Module):
    """`body` gives one feature vector per item, and `classifier` turns it into logits.

    If `body` is a `Sequential`, `map_layers` says after how many of its layers the last feature map stands.
    """

    def __init__(self, body: nn.Module, classifier: nn.Module, map_layers: int | None = None) -> None:
        super().__init__()
        self.body, self.classifier, self.map_layers = body, classifier, map_layers

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.body(x))

    def outputs(self, x: Tensor) -> Outputs:
        if self.map_layers is not None and isinstance(self.body, nn.Sequential):
            with splitting_rows(trunk := self.body[: self.map_layers]):
                feature_map = trunk(x)
            features = self.body[self.map_layers :](feature_map)
            feature_map = feature_map.movedim(1, -1)  # A channels-last map then flattens without a copy.
        else:
            feature_map = features = self.body(x)
        return Outputs(self.classifier(features).float(), features, feature_map.flatten(1))


def as_network(net: nn.Module) -> Network:
    """A module that only gives logits has those as its features."""
    return net if isinstance(net, Network) else Network(net, nn.Identity())


class GlobalAverage(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        # Pooling keeps a channels-last gradient channels-last, which a plain mean does not.
        return nn.functional.avg_pool2d(x, x.shape[2:]).flatten(1)
