"""The papers' weak and strong augmentation of images."""

import numpy as np
import torch
from torch import Tensor, nn

from fewlabel.device.memory import has_room
from fewlabel.training.views.image_ops import OPERATIONS, cutout, on_device, shift_and_flip


class ImageViews:
    """Weak: a random shift and flip. Strong: those, then random operations and Cutout. Medium: one operation.

    `images` are uint8, shaped (N, H, W, C), and move to `device` if they fit. `scale` makes them the network's input.
    """

    def __init__(
        self,
        images: Tensor,
        scale: nn.Module,
        rng: np.random.Generator,
        *,
        device: torch.device | None = None,
        shift: float = 1 / 8,
        flip: bool = True,
        strong_operations: int = 3,
    ) -> None:
        self.device, self.scale, self.rng = device or images.device, scale, rng
        self.images = images.to(self.device) if has_room(self.device, images.numel()) else images
        self.shift, self.flip, self.strong_operations = shift, flip, strong_operations

    def __call__(self, name: str, indices: Tensor) -> Tensor:
        images = self.images.index_select(0, indices.to(self.images.device)).to(self.device)
        if name in ("weak", "weak2"):
            images = self.weak(images)
        elif name != "plain":
            images = self.strong(images, 1 if name == "medium" else self.strong_operations)
        return self.scale(images)

    def weak(self, images: Tensor) -> Tensor:
        count, reach = len(images), round(self.shift * min(images.shape[1:3]))
        down, right = self.rng.integers(-reach, reach + 1, (2, count))
        return shift_and_flip(images, down, right, (self.rng.random(count) < 0.5) & self.flip)

    def strong(self, images: Tensor, operations: int) -> Tensor:
        images = self.weak(images)
        for _ in range(operations):
            images = self._apply_random_operation(images)
        count, height, width, _ = images.shape
        side, centre_y, centre_x = self.rng.uniform(0, [width / 2, height, width], (count, 3)).T
        return cutout(images, side, centre_y, centre_x)

    def _apply_random_operation(self, images: Tensor) -> Tensor:
        """Group the images by the operation each drew, so that every operation runs once."""
        drawn = self.rng.integers(len(OPERATIONS), size=len(images))
        order = np.argsort(drawn, kind="stable")
        sizes = np.bincount(drawn, minlength=len(OPERATIONS)).tolist()
        groups = images.index_select(0, on_device(order, images, torch.long)).split(sizes)
        changed = [
            operation.apply(group, self.rng.uniform(operation.low, operation.high, len(group)))
            for operation, group in zip(OPERATIONS, groups, strict=True)
            if len(group)
        ]
        return torch.cat(changed).index_select(0, on_device(np.argsort(order), images, torch.long))
