"""One adapter for each kind of data that needs an encoder. Features need none."""

import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fewlabel.common.errors import InputError
from fewlabel.data.items import Kind
from fewlabel.device import Hardware
from fewlabel.models.encoders.folder import Encoder
from fewlabel.models.kinds.audio import Audio
from fewlabel.models.kinds.base import FOLDER, Adapter, TunableAdapter
from fewlabel.models.kinds.images import Images
from fewlabel.models.kinds.texts import Texts

ADAPTERS: dict[Kind, type[Adapter]] = {adapter.kind: adapter for adapter in (Images, Texts, Audio)}
__all__ = ["ADAPTERS", "Adapter", "TunableAdapter", "find_adapter", "restore_adapter"]


def find_adapter(
    kind: Kind, name: str | None, device: str = "auto", precision: str = "auto", side: int | None = None
) -> Adapter:
    if side and kind != "images":
        raise InputError(f"image_size has no effect on {kind}. Leave it out.")
    name = name or ADAPTERS[kind].default_encoder
    return _adapter(kind, name, Encoder.find(name), device, precision, side)


def restore_adapter(saved: Mapping[str, Any], folder: Path, hardware: Hardware) -> Adapter:
    device, precision = str(hardware.device), saved["encoder_precision"]
    if precision != "float32" and (precision, device) != ("int8", "cpu"):
        precision = Hardware.choose(device).precision
    encoder = Encoder.at(folder / FOLDER, saved.get("follows_library", False))
    return _adapter(saved["kind"], saved["encoder"], encoder, device, precision, saved["image_size"])


def _adapter(kind: Kind, name: str, encoder: Encoder, device: str, precision: str, side: int | None) -> Adapter:
    hardware = Hardware.choose(device, "float32" if precision == "int8" else precision)
    adapter = ADAPTERS[kind](name, encoder, hardware, side)
    may_be_int8 = kind == "images" and hardware.device.type == "cpu"
    if precision == "int8" and not may_be_int8:
        raise InputError("encoder_precision=int8 is for images on a CPU. Leave it out.")
    # Unasked only where it is measured to be faster and as accurate.
    is_known = name == adapter.default_encoder and platform.machine().lower() in ("x86_64", "amd64")
    if precision == "int8" or (may_be_int8 and is_known and (precision, hardware.precision) == ("auto", "float32")):
        adapter.precision = "int8"
    return adapter
