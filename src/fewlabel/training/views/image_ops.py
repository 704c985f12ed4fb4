"""Pillow's image operations on batches, with one magnitude per image.

Images are uint8 tensors shaped (N, H, W, C), with 1 or 3 channels. Magnitudes are drawn on the host and
stay NumPy arrays until needed, so nothing is ever read back from the device.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fewlabel.device import to_device

CUTOUT_FILL = (125, 123, 114)


def on_device(values: np.ndarray, images: Tensor, dtype: torch.dtype) -> Tensor:
    return to_device(values, images.device, dtype)


def _per_image(values: np.ndarray, images: Tensor, dtype: torch.dtype) -> Tensor:
    return on_device(values, images, dtype).view(-1, 1, 1, 1)


def identity(images: Tensor, _: np.ndarray) -> Tensor:
    return images


def _channels(images: Tensor) -> Tensor:
    """One row of levels for each channel of each image."""
    return images.permute(0, 3, 1, 2).flatten(2).flatten(0, 1).contiguous()


def _look_up(images: Tensor, levels: Tensor, table: Tensor) -> Tensor:
    count, height, width, channels = images.shape
    mapped = table.clamp(0, 255).to(torch.uint8).gather(1, levels)
    return mapped.view(count, channels, height, width).permute(0, 2, 3, 1)


def autocontrast(images: Tensor, _: np.ndarray) -> Tensor:
    levels = _channels(images)
    low, high = levels.amin(1, keepdim=True).int(), levels.amax(1, keepdim=True).int()
    ramp = torch.arange(256, device=images.device, dtype=torch.int32)
    stretched = (ramp - low) * 255 // (high - low).clamp(min=1)
    return _look_up(images, levels.long(), torch.where(high > low, stretched, ramp))


def equalize(images: Tensor, _: np.ndarray) -> Tensor:
    levels = _channels(images).long()
    histogram = levels.new_zeros(len(levels), 256).scatter_add_(1, levels, torch.ones_like(levels))
    step = (levels.shape[1] - histogram.gather(1, levels.amax(1, keepdim=True))) // 255
    spread = (histogram.cumsum(1) - histogram + step // 2) // step.clamp(min=1)
    return _look_up(images, levels, torch.where(step > 0, spread, torch.arange(256, device=images.device)))


def _blend(base: Tensor, images: Tensor, share: np.ndarray) -> Tensor:
    return (images.float() - base).mul_(_per_image(share, images, torch.float32)).add_(base).to(torch.uint8)


def _grey(images: Tensor) -> Tensor:
    if images.shape[-1] == 1:
        return images.float()
    red, green, blue = images.int().split(1, dim=-1)
    return ((red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16).float()


def brightness(images: Tensor, share: np.ndarray) -> Tensor:
    return (images * _per_image(share, images, torch.float32)).to(torch.uint8)


def color(images: Tensor, share: np.ndarray) -> Tensor:
    return _blend(_grey(images), images, share)


def contrast(images: Tensor, share: np.ndarray) -> Tensor:
    return _blend((_grey(images).mean((1, 2), keepdim=True) + 0.5).floor(), images, share)


def sharpness(images: Tensor, share: np.ndarray) -> Tensor:
    smooth = images.float()
    rows = smooth[:, :-2] + smooth[:, 1:-1] + smooth[:, 2:]
    box = rows[:, :, :-2] + rows[:, :, 1:-1] + rows[:, :, 2:]
    smooth[:, 1:-1, 1:-1] = ((box + 4 * smooth[:, 1:-1, 1:-1]) / 13).round()
    return _blend(smooth, images, share)


def posterize(images: Tensor, bits: np.ndarray) -> Tensor:
    return images & _per_image(256 - 2 ** (8 - bits.astype(np.int64)), images, torch.uint8)


def solarize(images: Tensor, threshold: np.ndarray) -> Tensor:
    return torch.where(images >= _per_image(np.ceil(threshold), images, torch.int16), ~images, images)


def _read_pixels(images: Tensor, positions: Tensor) -> Tensor:
    """For each image, the pixels at row-major `positions`, which are shaped (N, H, W)."""
    index = positions.flatten(1).long()[..., None].expand(-1, -1, images.shape[-1])
    return images.flatten(1, 2).gather(1, index).view(images.shape)


def _affine(images: Tensor, *coefficients: np.ndarray | float) -> Tensor:
    """Output (x, y) reads input (a x + b y + c, d x + e y + f), in Pillow's 16.16 fixed point."""
    _, height, width, _ = images.shape
    a, b, c, d, e, f = np.broadcast_arrays(*coefficients)
    matrix = np.stack([a, b, c + (a + b) / 2, d, e, f + (d + e) / 2])
    fixed = on_device(np.floor(matrix * 65536 + 0.5), images, torch.int32).view(2, 3, -1, 1, 1)
    x = torch.arange(width, device=images.device, dtype=torch.int32)
    y = torch.arange(height, device=images.device, dtype=torch.int32)[:, None]
    column, row = ((fixed[:, 0] * x + fixed[:, 2]) + fixed[:, 1] * y) >> 16
    near_column, near_row = column.clamp(0, width - 1), row.clamp(0, height - 1)
    inside = (column == near_column) & (row == near_row)
    return _read_pixels(images, near_row * width + near_column) * inside[..., None]


def rotate(images: Tensor, degrees: np.ndarray) -> Tensor:
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    y, x = images.shape[1] / 2, images.shape[2] / 2
    return _affine(images, cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y)


def shear_x(images: Tensor, slope: np.ndarray) -> Tensor:
    return _affine(images, 1, slope, 0, 0, 1, 0)


def shear_y(images: Tensor, slope: np.ndarray) -> Tensor:
    return _affine(images, 1, 0, 0, slope, 1, 0)


def translate_x(images: Tensor, share: np.ndarray) -> Tensor:
    return _affine(images, 1, 0, share * images.shape[2], 0, 1, 0)


def translate_y(images: Tensor, share: np.ndarray) -> Tensor:
    return _affine(images, 1, 0, 0, 0, 1, share * images.shape[1])


def shift_and_flip(images: Tensor, down: np.ndarray, right: np.ndarray, flip: np.ndarray) -> Tensor:
    """A crop at this offset from the reflected image, mirrored where `flip` is set."""

    def reflected(size: int, offset: np.ndarray) -> np.ndarray:
        return size - 1 - np.abs(size - 1 - np.abs(np.arange(size) + offset[:, None]))

    _, height, width, _ = images.shape
    forwards = reflected(width, right)
    columns = on_device(np.where(flip[:, None], forwards[:, ::-1], forwards), images, torch.long)
    starts = on_device(reflected(height, down) * width, images, torch.long)
    return _read_pixels(images, starts[:, :, None] + columns[:, None, :])


def cutout(images: Tensor, side: np.ndarray, centre_y: np.ndarray, centre_x: np.ndarray) -> Tensor:
    """Paint a grey square, pushed inwards at the top and left edges and cropped at the other two."""

    def covered(size: int, centre: np.ndarray) -> Tensor:
        past_corner = np.arange(size) - np.floor(np.maximum(centre - side / 2, 0))[:, None]
        return on_device((past_corner >= 0) & (past_corner <= side[:, None]), images, torch.bool)

    _, height, width, channels = images.shape
    square = covered(height, centre_y)[:, :, None, None] & covered(width, centre_x)[:, None, :, None]
    fill = np.array(CUTOUT_FILL if channels == 3 else CUTOUT_FILL[1:2])
    return torch.where(square, on_device(fill, images, torch.uint8), images)


class Operation(NamedTuple):
    apply: Callable[[Tensor, np.ndarray], Tensor]
    low: float = 0
    high: float = 0


OPERATIONS = (
    Operation(identity),
    Operation(autocontrast),
    Operation(equalize),
    Operation(brightness, 0.05, 0.95),
    Operation(color, 0.05, 0.95),
    Operation(contrast, 0.05, 0.95),
    Operation(sharpness, 0.05, 0.95),
    Operation(posterize, 4, 8),
    Operation(solarize, 0, 256),
    Operation(rotate, -30, 30),
    Operation(shear_x, -0.3, 0.3),
    Operation(shear_y, -0.3, 0.3),
    Operation(translate_x, -0.3, 0.3),
    Operation(translate_y, -0.3, 0.3),
)
