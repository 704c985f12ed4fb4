"""What the modes that start from a pretrained encoder share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat

from fewlabel.config import Precision, Training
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
    encoder_precision: Precision = "auto"
    image_size: Annotated[int, Field(ge=8, le=2048)] | None = None


def find_adapter(kind: Kind, settings: PretrainedSettings) -> Adapter:
    if settings.image_size and kind != "images":
        raise InputError(f"image_size has no effect on {kind}. Leave it out.")
    return _adapter(kind, Encoder.find(settings.fill("encoder", ADAPTERS[kind].default_encoder)), settings)


def save_adapter(adapter: Adapter, settings: PretrainedSettings, folder: Path) -> dict[str, Any]:
    adapter.encoder.copy_to(folder / FOLDER)
    kept = settings.model_dump(include={"encoder", "encoder_precision"})
    return {"kind": adapter.kind, "image_size": adapter.side, **kept}


def restore_adapter(saved: Mapping[str, Any], settings: PretrainedSettings, folder: Path) -> Adapter:
    settings.encoder, settings.image_size = saved["encoder"], saved["image_size"]
    if saved["encoder_precision"] == "float32":
        settings.encoder_precision = "float32"
    return _adapter(saved["kind"], Encoder.at(folder / FOLDER), settings)


def _adapter(kind: Kind, encoder: Encoder, settings: PretrainedSettings) -> Adapter:
    hardware = Hardware.choose(settings.device, settings.encoder_precision)
    adapter = ADAPTERS[kind](encoder, hardware, settings.image_size)
    settings.encoder_precision, settings.image_size = hardware.precision, adapter.side
    return adapter
