"""Image encoders from timm or transformers."""

from collections.abc import Sequence
from math import isqrt
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn

from fewlabel.models.encoders.depths import layer_at, tapped
from fewlabel.models.encoders.folder import Encoder
from fewlabel.models.scaling import PixelScale

USUAL_SIDE = 224
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def is_timm(encoder: Encoder) -> bool:
    return "architecture" in encoder.json("config.json")


def default_side(encoder: Encoder) -> int:
    """The side it was trained at. timm's models are capped at 224, since cost grows with the area."""
    config, processor = encoder.json("config.json"), encoder.processor("image_processor")
    if is_timm(encoder):
        return min(config.get("pretrained_cfg", config).get("input_size", [USUAL_SIDE])[-1], USUAL_SIDE)
    crop = processor.get("do_center_crop") is not False and processor.get("crop_size")
    size = crop or processor.get("size") or USUAL_SIDE
    return size if isinstance(size, int) else size.get("height") or size.get("shortest_edge", USUAL_SIDE)


def pixel_scale(encoder: Encoder) -> PixelScale:
    config, processor = encoder.json("config.json"), encoder.processor("image_processor")
    if processor and encoder.follows_library and not is_timm(encoder):
        with encoder.loading("images", "Choose another with --encoder."):
            return _measured_scale(encoder)
    config = config.get("pretrained_cfg", config)
    mean, std = processor.get("image_mean", IMAGENET_MEAN), processor.get("image_std", IMAGENET_STD)
    return PixelScale(3).set(config.get("mean", mean), config.get("std", std))


class _BlueFirst(PixelScale):
    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images).flip(1)


def _measured_scale(encoder: Encoder) -> PixelScale:
    """What the model's own processor does to plain colors, since its class decides much that its file leaves out."""
    from transformers import AutoImageProcessor

    processor, side = AutoImageProcessor.from_pretrained(encoder.folder, trust_remote_code=False), default_side(encoder)

    def processed(color: tuple[int, int, int]) -> Tensor:
        pixels = processor(Image.new("RGB", (side, side), color), return_tensors="pt")["pixel_values"]
        if pixels.shape[:-2] != (1, 3):
            raise ValueError("its processor does not give one color image")
        return pixels[0, :, pixels.shape[2] // 2, pixels.shape[3] // 2].float()

    black, white, found = processed((0, 0, 0)), processed((255, 255, 255)), processed(sample := (200, 120, 40))
    mean, std = black / (black - white), 1 / (white - black)
    for scale in (
        PixelScale(3).set(mean.tolist(), std.tolist()),
        _BlueFirst(3).set(mean.flip(0).tolist(), std.flip(0).tolist()),
    ):
        if torch.allclose(scale(torch.tensor([[[sample]]])).flatten(), found, rtol=1e-3, atol=1e-3):
            return scale
    raise ValueError("its processor does more to colors than scale them")


def image_network(encoder: Encoder, side: int) -> nn.Module:
    """From scaled images to one vector each."""
    with encoder.loading(f"{side}-pixel images", "Choose an image model, or set image_size to the size it takes."):
        network = (_from_timm(encoder, side) if is_timm(encoder) else _from_transformers(encoder)).eval()
        with torch.no_grad():
            network(torch.zeros(1, 3, side, side))
    return network


def _from_transformers(encoder: Encoder) -> nn.Module:
    model, has_pooler = encoder.transformers_model()
    model = getattr(model, "vision_model", model)
    if not encoder.follows_library:
        return _Pooled(model, has_pooler, first_token=True)
    if model.config.model_type == "vit_mae":
        return _Unmasked(model)
    has_class_token = any(name.endswith(("cls_token", "class_embedding")) for name, _ in model.named_parameters())
    return _Pooled(model, has_pooler, has_class_token)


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
        return self._vector(self.model.forward_features(x))

    def _vector(self, tokens: Tensor) -> Tensor:
        return torch.cat([tokens[:, 0], tokens[:, self.model.num_prefix_tokens :].mean(1)], dim=1)

    def with_patches(self, x: Tensor, depths: Sequence[float]) -> tuple[Tensor, list[Tensor]]:
        if not hasattr(self.model, "forward_intermediates"):
            return self(x), []
        blocks = [layer_at(depth, len(self.model.blocks)) for depth in depths]
        tokens, patches = self.model.forward_intermediates(
            x, distinct := sorted({*blocks}), norm=True, output_fmt="NLC"
        )
        return self._vector(tokens), [patches[distinct.index(block)] for block in blocks]


class _Unmasked(nn.Module):
    """The class token of a masked autoencoder, which left to itself hides most patches at random."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model, model.config.mask_ratio = model, 0.0

    def forward(self, x: Tensor) -> Tensor:
        order = torch.arange(self.model.embeddings.patch_embeddings.num_patches, device=x.device).float()
        return self.model(pixel_values=x, noise=order.expand(x.shape[0], -1))["last_hidden_state"][:, 0]


class _Pooled(nn.Module):
    """One vector per image: the pooled output, or without a trained pooler the first token or the patches' mean."""

    def __init__(self, model: nn.Module, use_pooler: bool, first_token: bool) -> None:
        super().__init__()
        self.model, self.use_pooler, self.first_token = model, use_pooler, first_token

    def forward(self, x: Tensor) -> Tensor:
        output = self.model(pixel_values=x)
        if self.use_pooler and output.get("pooler_output") is not None:
            return output["pooler_output"].flatten(1)
        hidden = output["last_hidden_state"]
        if hidden.ndim != 3:
            return hidden.mean((2, 3))
        return hidden[:, 0] if self.first_token else hidden.mean(1)

    def with_patches(self, x: Tensor, depths: Sequence[float]) -> tuple[Tensor, list[Tensor]]:
        """Only a transformer whose layers all have one shape has patches to give."""
        with tapped(self.model, depths) as inner:
            vector = self(x)
        if len({layer.shape[1:] for layer in inner.values()}) != 1 or inner[depths[0]].ndim != 3:
            return vector, []
        patches = (inner[depth][:, -(isqrt(inner[depth].shape[1]) ** 2) :] for depth in depths)
        return vector, [F.layer_norm(layer, layer.shape[-1:]) for layer in patches]
