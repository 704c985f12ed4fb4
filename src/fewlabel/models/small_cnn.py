"""A network small enough to train from scratch on a CPU."""

from torch import nn

from fewlabel.models.network import Network

GRID = 3


def _stage(inputs: int, outputs: int) -> nn.Module:
    # Pooling first leaves BatchNorm and ReLU a quarter of the work.
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(convolution, nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def small_cnn(channels: int, num_classes: int) -> Network:
    """Keeps a coarse grid of positions to the end: from few labels it learns faster than with a global average."""
    body = nn.Sequential(
        _stage(channels, 32),
        _stage(32, 64),
        _stage(64, 128),
        nn.AdaptiveAvgPool2d(GRID),
        nn.Flatten(),
        nn.Linear(128 * GRID**2, 128, bias=False),
        nn.BatchNorm1d(128),
        nn.ReLU(inplace=True),
    )
    return Network(body, nn.Linear(128, num_classes), map_layers=4)
