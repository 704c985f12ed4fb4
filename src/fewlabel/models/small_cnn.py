"""A network small enough to train from scratch on a CPU."""

from torch import nn

from fewlabel.models.network import GlobalAverage, Network


def _layer(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def small_cnn(channels: int, num_classes: int) -> Network:
    """Halves the image at once: at full size a CPU spends its time moving activations, not multiplying."""
    body = nn.Sequential(
        _layer(channels, 32, size=4, stride=2),
        _layer(32, 32),
        _layer(32, 64, stride=2),
        _layer(64, 64),
        _layer(64, 128, stride=2),
        _layer(128, 128),
        GlobalAverage(),
    )
    return Network(body, nn.Linear(128, num_classes))
