"""Decoding images as a viewer would show them."""

import io
import re
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageFilter, ImageOps, UnidentifiedImageError

from fewlabel.common.errors import InputError, first_line, needs_extra
from fewlabel.data.items import Source, Unreadable

FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "PPM", "JPEG2000")
"""Not all that Pillow knows: some, such as EPS, are programs."""
HEIC = re.compile(rb"....ftyp(he[iv][cxms]|m[is]f1)", re.DOTALL)


def upright_rgb(image: Image.Image) -> Image.Image:
    """Turned as its EXIF data says, with 8 bits per channel, and on white where it is transparent."""
    image = ImageOps.exif_transpose(image)
    if image.mode in ("I", "F") or image.mode.startswith("I;"):
        # Deep images seldom fill their range, and converting them directly would clip at 255.
        levels = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0)
        levels = levels - levels.min(initial=0)
        image = Image.fromarray(np.rint(levels * (255 / (levels.max() or 1))).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _open(source: Source) -> Image.Image:
    if isinstance(source, np.ndarray):
        return Image.fromarray(source[..., 0] if source.shape[-1] == 1 else source)
    try:
        return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=FORMATS)
    except UnidentifiedImageError:
        if not HEIC.match(source if isinstance(source, bytes) else np.fromfile(source, "u1", 12).tobytes()):
            raise
    with needs_extra("heic", "Reading HEIC photos"):
        from pillow_heif import register_heif_opener
    register_heif_opener()
    return Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=["HEIF"])


def _reason(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "not an image in a format that we read"
    return error.strerror if isinstance(error, OSError) and error.strerror else first_line(error)


def opened(source: Source, side: int) -> Image.Image:
    """Upright and in color. A large JPEG decodes at a fraction of its size, but no smaller than `side`."""
    try:
        with _open(source) as image:
            if image.format != "HEIF":  # Its draft is a stored thumbnail, which is another picture.
                image.draft(None, (side, side))
            return upright_rgb(image)
    except InputError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds of error on a damaged file.
        raise Unreadable(_reason(error)) from None


def decode(source: Source, side: int) -> np.ndarray:
    """The whole image squeezed into a square, as uint8 shaped (side, side, 3)."""
    if isinstance(source, np.ndarray) and source.shape in ((side, side, 1), (side, side, 3)):
        return np.broadcast_to(source, (side, side, 3))
    upright = opened(source, side)
    if 2 * max(upright.size) <= side:
        # Encoders learned from sharp photos, and do worse on the blur of a plain enlargement.
        upright = upright.filter(ImageFilter.UnsharpMask(radius=1, percent=60, threshold=0))
    return np.asarray(upright.resize((side, side), Image.Resampling.LANCZOS))


def typical_side(sources: Sequence[Source]) -> int:
    """The median longer side of some of the images, or 0 if none of them opens."""
    sides = []
    for source in sources[:: max(len(sources) // 100, 1)]:
        try:
            with _open(source) as image:
                sides.append(max(image.size))
        except Exception:  # Decoding reports it.
            continue
    return int(np.median(sides)) if sides else 0
