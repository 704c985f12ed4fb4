"""The shape that all of our networks have."""

from torch import Tensor, nn


class Network(nn.Module):
    """`body` gives one feature vector per item, and `classifier` turns it into logits."""

    def __init__(self, body: nn.Module, classifier: nn.Module) -> None:
        super().__init__()
        self.body, self.classifier = body, classifier

    def forward(self, x: Tensor) -> Tensor:
        return self.classifier(self.body(x))


class GlobalAverage(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        # Pooling keeps a channels-last gradient channels-last, which a plain mean does not.
        return nn.functional.avg_pool2d(x, x.shape[2:]).flatten(1)
