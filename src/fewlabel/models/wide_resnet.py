"""The Wide ResNets of the semi-supervised benchmarks."""

from collections.abc import Sequence

from torch import Tensor, nn

from fewlabel.models.network import GlobalAverage, Network

BLOCKS_PER_STAGE = 4


def _activation(width: int, eps: float = 1e-5) -> nn.Module:
    return nn.Sequential(nn.BatchNorm2d(width, eps=eps), nn.LeakyReLU(0.1, inplace=True))


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1, *, bias: bool = False) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=bias)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out")
    return layer


class Block(nn.Module):
    """A residual block. One that changes the width has no leading activation, as in the benchmarks."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        same = inputs == outputs
        self.shortcut = nn.Identity() if same else _convolution(inputs, outputs, 1, stride)
        self.residual = nn.Sequential(
            _activation(inputs) if same else nn.Identity(),
            _convolution(inputs, outputs, 3, stride),
            _activation(outputs),
            _convolution(outputs, outputs, 3),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.residual(x).add_(self.shortcut(x))


def wide_resnet(channels: int, num_classes: int, *, widths: Sequence[int], strides: Sequence[int]) -> Network:
    width = 16
    layers = [_convolution(channels, width, 3, bias=True), _activation(width)]
    for stage_width, stride in zip(widths, strides, strict=True):
        layers.append(Block(width, stage_width, stride))
        layers += [Block(stage_width, stage_width, 1) for _ in range(BLOCKS_PER_STAGE - 1)]
        width = stage_width
    classifier = nn.Linear(width, num_classes)
    nn.init.xavier_normal_(classifier.weight)
    nn.init.zeros_(classifier.bias)
    return Network(nn.Sequential(*layers, _activation(width, eps=1e-3), GlobalAverage()), classifier, map_layers=-1)
