"""Items in a form that a browser can show or play."""

import base64
import io
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from fewlabel.common.progress import Reporter
from fewlabel.data import images
from fewlabel.data.audio import read_windows
from fewlabel.data.decoding import decode_many
from fewlabel.data.items import Items, Source
from fewlabel.data.texts import read_text
from fewlabel.models.kinds.images import read_pixels

THUMBNAIL, TEXT_LENGTH, FEATURES_SHOWN = 72, 240, 8
RATE, SECONDS = 16_000, 4


def _encoded(image: Image.Image, quality: int) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def picture(source: Source, side: int = 900) -> bytes:
    """A JPEG that keeps the image's proportions."""
    image = images.opened(source, side)
    image.thumbnail((side, side))
    return _encoded(image, 90)


def recording(source: Source, seconds: int = 30) -> bytes:
    """The beginning, as an MP3."""
    import soundfile

    wave = read_windows(source, RATE)[0][: seconds * RATE]
    soundfile.write(file := io.BytesIO(), wave.clip(-1, 1), RATE, format="MP3", compression_level=0.9)
    return file.getvalue()


def words(source: Source, length: int) -> str:
    """The beginning of a text, or the first of a row's features."""
    if isinstance(source, np.ndarray):
        return ", ".join(f"{value:.4g}" for value in source[:FEATURES_SHOWN]) + ", …" * (len(source) > FEATURES_SHOWN)
    text = read_text(source)
    return text if len(text) <= length else f"{text[:length]}…"


def _address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def small_previews(items: Items, rows: Sequence[int], reporter: Reporter) -> dict[int, str]:
    """For each of these rows that can be read, some words or a data address."""
    if items.kind == "images":
        shown, pixels = read_pixels(replace(items.take(rows), ids=list(map(str, rows))), THUMBNAIL, reporter)
        jpegs = (_encoded(Image.fromarray(image), 70) for image in pixels.numpy())
        return {int(row): _address("image/jpeg", jpeg) for row, jpeg in zip(shown.ids, jpegs, strict=True)}

    def preview(row: int) -> str:
        source = items.content[row]
        return (
            _address("audio/mpeg", recording(source, SECONDS)) if items.kind == "audio" else words(source, TEXT_LENGTH)
        )

    return {row: made for block in decode_many(preview, rows, {}, 64) for row, made in block.items()}
