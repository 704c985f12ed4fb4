"""Image encoders from timm or transformers."""

from typing import Any

import torch
from torch import Tensor, nn

from fewlabel.models.encoders.folder import Encoder
from fewlabel.models.scaling import PixelScale

USUAL_SIDE = 224
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def default_side(encoder: Encoder) -> int:
    """The side it was trained at. timm's models are capped at 224, since cost grows with the area."""
    config, processor = encoder.json("config.json"), encoder.json("preprocessor_config.json")
    if "architecture" in config:
        return min(config.get("pretrained_cfg", config).get("input_size", [USUAL_SIDE])[-1], USUAL_SIDE)
    size = processor.get("crop_size") or processor.get("size") or USUAL_SIDE
    return size if isinstance(size, int) else size.get("height") or size.get("shortest_edge", USUAL_SIDE)


def pixel_scale(encoder: Encoder) -> PixelScale:
    config, processor = encoder.json("config.json"), encoder.json("preprocessor_config.json")
    config = config.get("pretrained_cfg", config)
    mean, std = processor.get("image_mean", IMAGENET_MEAN), processor.get("image_std", IMAGENET_STD)
    return PixelScale(3).set(config.get("mean", mean), config.get("std", std))


def image_network(encoder: Encoder, side: int) -> nn.Module:
    """From scaled images to one vector each."""
    with encoder.loading(f"{side}-pixel images", "Choose an image model, or set image_size to the size it takes."):
        if "architecture" in encoder.json("config.json"):
            network = _from_timm(encoder, side).eval()
        else:
            model, has_pooler = encoder.transformers_model()
            network = _Pooled(getattr(model, "vision_model", model), has_pooler).eval()
        with torch.no_grad():
            network(torch.zeros(1, 3, side, side))
    return network


def _from_timm(encoder: Encoder, side: int) -> nn.Module:
    import timm

    # Without this file timm would look for pickled weights.
    (encoder.folder / "model.safetensors").stat()
    model = timm.create_model(f"local-dir:{encoder.folder}", pretrained=True, num_classes=0)
    if hasattr(model, "set_input_size") and model.pretrained_cfg["input_size"][-1] != side:
        model.set_input_size(img_size=(side, side))
    has_class_token = getattr(model, "global_pool", None) == "token" and hasattr(model, "num_prefix_tokens")
    return _TokenAndPatches(model) if has_class_token else model


class _TokenAndPatches(nn.Module):
    """A timm transformer's class token beside the mean of its patches, which together classify better."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.model.forward_features(x)
        return torch.cat([tokens[:, 0], tokens[:, self.model.num_prefix_tokens :].mean(1)], dim=1)


class _Pooled(nn.Module):
    """One vector per image: the pooled output, or the first token where the pooler has no trained weights."""

    def __init__(self, model: nn.Module, use_pooler: bool) -> None:
        super().__init__()
        self.model, self.use_pooler = model, use_pooler

    def forward(self, x: Tensor) -> Tensor:
        output = self.model(pixel_values=x)
        if self.use_pooler and output.get("pooler_output") is not None:
            return output["pooler_output"].flatten(1)
        hidden = output["last_hidden_state"]
        return hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))
