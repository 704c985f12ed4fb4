"""The batched augmentation against Pillow."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from fewlabel.training.views import image_ops
from fewlabel.training.views.images import ImageViews


def affine(image, *matrix):
    return image.transform(image.size, Image.Transform.AFFINE, matrix)


PILLOW = {
    "identity": lambda image, v: image,
    "autocontrast": lambda image, v: ImageOps.autocontrast(image),
    "equalize": lambda image, v: ImageOps.equalize(image),
    "brightness": lambda image, v: ImageEnhance.Brightness(image).enhance(v),
    "color": lambda image, v: ImageEnhance.Color(image).enhance(v),
    "contrast": lambda image, v: ImageEnhance.Contrast(image).enhance(v),
    "sharpness": lambda image, v: ImageEnhance.Sharpness(image).enhance(v),
    "posterize": lambda image, v: ImageOps.posterize(image, int(v)),
    "solarize": lambda image, v: ImageOps.solarize(image, v),
    "rotate": lambda image, v: image.rotate(v),
    "shear_x": lambda image, v: affine(image, 1, v, 0, 0, 1, 0),
    "shear_y": lambda image, v: affine(image, 1, 0, 0, v, 1, 0),
    "translate_x": lambda image, v: affine(image, 1, 0, v * image.width, 0, 1, 0),
    "translate_y": lambda image, v: affine(image, 1, 0, 0, 0, 1, v * image.height),
}
BLENDS = {"brightness", "color", "contrast", "sharpness"}
PILLOW_ROUNDS = Image.blend(Image.new("L", (1, 1), 0), Image.new("L", (1, 1), 1), 0.9).getpixel((0, 0))


@pytest.fixture(params=[(32, 32, 3), (28, 28, 1), (20, 45, 3)], ids=str)
def images(request):
    """Noise of many contrasts, one image of it flat."""
    rng = np.random.default_rng(0)
    low = rng.integers(0, 128, (24, 1, 1, request.param[-1]))
    spread = np.linspace(1, 128, 24).astype(int)[:, None, None, None]
    return rng.integers(low, low + spread, (24, *request.param)).astype(np.uint8)


def with_pillow(images, change, *parameters):
    changed = [change(Image.fromarray(x.squeeze()), *values) for x, *values in zip(images, *parameters, strict=True)]
    return np.stack(changed).reshape(images.shape)


def test_there_are_fourteen_operations():
    assert [operation.apply.__name__ for operation in image_ops.OPERATIONS] == list(PILLOW)


@pytest.mark.parametrize("operation", image_ops.OPERATIONS, ids=PILLOW)
def test_operation_matches_pillow(operation, images):
    name = operation.apply.__name__
    magnitudes = np.random.default_rng(1).uniform(operation.low, operation.high, len(images))
    ours = operation.apply(torch.tensor(images), magnitudes)
    assert ours.dtype == torch.uint8
    difference = ours.numpy().astype(int) - with_pillow(images, PILLOW[name], magnitudes)
    assert np.abs(difference).max() <= (name in {*BLENDS, "autocontrast"})
    # Blends are cut to whole levels, as by the Pillow of the papers. A newer one rounds, and may be a level higher.
    expected = (-1, 0) if name in BLENDS and PILLOW_ROUNDS else (0,)
    assert np.isin(difference, expected).mean() > 0.98


def test_cutout_matches_pillow(images):
    def draw(image, side, y, x):
        left, top = int(max(0, x - side / 2)), int(max(0, y - side / 2))
        fill = (125, 123, 114) if image.mode == "RGB" else 123
        image = image.copy()
        ImageDraw.Draw(image).rectangle((left, top, left + side, top + side), fill)
        return image

    _, height, width, _ = images.shape
    squares = np.random.default_rng(2).uniform(0, [width / 2, height, width], (len(images), 3)).T
    assert np.array_equal(image_ops.cutout(torch.tensor(images), *squares), with_pillow(images, draw, *squares))


def test_shift_and_flip_matches_reflect_padding_and_cropping(images):
    def crop(image, down, right, flip):
        padded = np.pad(image, [(4, 4), (4, 4), (0, 0)][: np.ndim(image)], mode="reflect")
        left, top = 4 + int(right), 4 + int(down)
        cropped = Image.fromarray(padded).crop((left, top, left + image.width, top + image.height))
        return ImageOps.mirror(cropped) if flip else cropped

    rng = np.random.default_rng(3)
    moves = (*rng.integers(-4, 5, (2, len(images))), rng.random(len(images)) < 0.5)
    assert np.array_equal(image_ops.shift_and_flip(torch.tensor(images), *moves), with_pillow(images, crop, *moves))


def views_of(images, **options):
    return ImageViews(images, torch.nn.Identity(), np.random.default_rng(0), **options)


def test_each_copy_of_an_image_gets_its_own_strong_view(images):
    strong = views_of(torch.tensor(images))("strong", torch.full((200,), 23))
    assert len(strong.flatten(1).unique(dim=0)) > 195


def test_strong_views_keep_their_rows():
    """Green and blue stay equal in a red image under every operation, and likewise for the other colors."""
    images = (200 * torch.eye(3, dtype=torch.uint8))[:, None, None, :].repeat(1, 16, 16, 1)
    colors = torch.arange(300) % 3
    strong = views_of(images)("strong", colors).flatten(1, 2).int()
    others = strong.gather(2, ((colors[:, None] + torch.tensor([1, 2])) % 3)[:, None].expand(-1, 256, -1))
    assert (others[..., 0] == others[..., 1]).float().mean(1).min() > 0.6


@pytest.mark.parametrize(("flip", "low", "high"), [(True, 0.4, 0.6), (False, 0, 0)])
def test_flips_can_be_turned_off(flip, low, high):
    image = torch.zeros(1, 16, 16, 1, dtype=torch.uint8)
    image[:, :, 8:] = 255
    weak = views_of(image, flip=flip)("weak", torch.zeros(400, dtype=torch.long))
    assert low <= (weak[:, 0, 0] == 255).float().mean() <= high


def test_views_read_nothing_back_from_the_device():
    images = torch.empty(50, 32, 32, 3, dtype=torch.uint8, device="meta")
    assert views_of(images)("strong", torch.arange(200, device="meta") % 50).shape == (200, 32, 32, 3)
