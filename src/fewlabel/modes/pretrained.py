"""What the modes that start from a pretrained encoder share."""

import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat

from fewlabel.config import EncoderPrecision, Training
from fewlabel.data.items import Kind
from fewlabel.device import Hardware
from fewlabel.errors import InputError
from fewlabel.kinds import ADAPTERS, Adapter
from fewlabel.models.encoders.folder import Encoder

FOLDER = "encoder"


class PretrainedSettings(Training):
    optimizer: Literal["sgd", "adamw"] = "adamw"
    weight_decay: NonNegativeFloat = 0.0
    encoder: str | None = None
    encoder_precision: EncoderPrecision = "auto"
    image_size: Annotated[int, Field(ge=8, le=2048)] | None = None


def find_adapter(kind: Kind, settings: PretrainedSettings) -> Adapter:
    if settings.image_size and kind != "images":
        raise InputError(f"image_size has no effect on {kind}. Leave it out.")
    return _adapter(kind, Encoder.find(settings.fill("encoder", ADAPTERS[kind].default_encoder)), settings)


def save_adapter(adapter: Adapter, settings: PretrainedSettings, folder: Path) -> dict[str, Any]:
    adapter.encoder.copy_to(folder / FOLDER)
    kept = settings.model_dump(include={"encoder", "encoder_precision"})
    return {
        "kind": adapter.kind,
        "image_size": adapter.side,
        "follows_library": adapter.encoder.follows_library,
        **kept,
    }


def restore_adapter(saved: Mapping[str, Any], settings: PretrainedSettings, folder: Path) -> Adapter:
    settings.encoder, settings.image_size = saved["encoder"], saved["image_size"]
    if (precision := saved["encoder_precision"]) == "float32" or (precision, settings.device) == ("int8", "cpu"):
        settings.encoder_precision = precision
    else:
        settings.encoder_precision = Hardware.choose(settings.device).precision
    return _adapter(saved["kind"], Encoder.at(folder / FOLDER, saved.get("follows_library", False)), settings)


def _adapter(kind: Kind, encoder: Encoder, settings: PretrainedSettings) -> Adapter:
    asked = settings.encoder_precision
    hardware = Hardware.choose(settings.device, "float32" if asked == "int8" else asked)
    adapter = ADAPTERS[kind](encoder, hardware, settings.image_size)
    may_be_int8 = kind == "images" and hardware.device.type == "cpu"
    if asked == "int8" and not may_be_int8:
        raise InputError("encoder_precision=int8 is for images on a CPU. Leave it out.")
    # Unasked only where it is measured to be faster and as accurate.
    is_known = settings.encoder == adapter.default_encoder and platform.machine().lower() in ("x86_64", "amd64")
    if asked == "int8" or (may_be_int8 and is_known and (asked, hardware.precision) == ("auto", "float32")):
        adapter.precision = "int8"
    settings.encoder_precision, settings.image_size = adapter.precision, adapter.side
    return adapter
