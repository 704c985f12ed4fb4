"""One adapter for each kind of data that needs an encoder. Features need none."""

import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fewlabel.common.config import Pretrained
from fewlabel.common.errors import InputError
from fewlabel.data.items import Items, Kind
from fewlabel.device import Hardware
from fewlabel.models.encoders.folder import Encoder
from fewlabel.models.kinds.audio import Audio
from fewlabel.models.kinds.base import Adapter, TunableAdapter
from fewlabel.models.kinds.images import Images
from fewlabel.models.kinds.texts import Texts

ADAPTERS: dict[Kind, type[Adapter]] = {adapter.kind: adapter for adapter in (Images, Texts, Audio)}
LARGE = "large"
EXTENTS = {"image_size": "images", "text_windows": "texts"}
__all__ = ["ADAPTERS", "Adapter", "TunableAdapter", "find_adapter", "restore_adapter"]


def find_adapter(items: Items, settings: Pretrained) -> Adapter:
    kind, name, note = items.kind, settings.encoder or "", None
    for key, its_kind in EXTENTS.items():
        if getattr(settings, key) and kind != its_kind:
            raise InputError(f"{key} has no effect on {kind}. Leave it out.")
    if name in ("", LARGE):
        name, note = ADAPTERS[kind].choose_encoder(items, large=name == LARGE)
    extent = settings.image_size or settings.text_windows
    adapter = _adapter(kind, name, Encoder.find(name), settings.device, settings.encoder_precision, extent)
    adapter.note = note
    return adapter


def restore_adapter(saved: Mapping[str, Any], folder: Path, hardware: Hardware) -> Adapter:
    """`folder` holds the encoder's files."""
    device, precision = str(hardware.device), saved["encoder_precision"]
    if precision != "float32" and (precision, device) != ("int8", "cpu"):
        precision = Hardware.choose(device).precision
    encoder = Encoder.at(folder, saved.get("follows_library", False))
    extent = saved["image_size"] or saved.get("text_windows", 1)
    return _adapter(saved["kind"], saved["encoder"], encoder, device, precision, extent)


def _adapter(kind: Kind, name: str, encoder: Encoder, device: str, precision: str, extent: int | None) -> Adapter:
    hardware = Hardware.choose(device, "float32" if precision == "int8" else precision)
    adapter = ADAPTERS[kind](name, encoder, hardware, extent)
    may_be_int8 = kind == "images" and hardware.device.type == "cpu"
    if precision == "int8" and not may_be_int8:
        raise InputError("encoder_precision=int8 is for images on a CPU. Leave it out.")
    # Unasked only where it is measured to be faster and as accurate.
    is_known = name == adapter.default_encoder and platform.machine().lower() in ("x86_64", "amd64")
    if precision == "int8" or (may_be_int8 and is_known and (precision, hardware.precision) == ("auto", "float32")):
        adapter.precision = "int8"
    return adapter
