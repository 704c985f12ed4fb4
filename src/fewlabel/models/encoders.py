"""Pretrained image encoders from timm or transformers.

An encoder is a folder in the Hugging Face Hub's layout, of which only JSON and safetensors files are read.
Finding and identifying one imports neither library, so a run on cached embeddings starts quickly.
"""

import hashlib
import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from fewlabel.device import Hardware
from fewlabel.errors import InputError, first_line
from fewlabel.models.scaling import PixelScale

DEFAULT_ENCODER = "timm/vit_small_patch14_dinov2.lvd142m"
FILES = ("config.json", "preprocessor_config.json", "model.safetensors", "model-*.safetensors")
USUAL_SIDE = 224
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Encoder:
    folder: Path

    @classmethod
    def find(cls, name: str) -> Self:
        """A local folder, a timm model's name, or a repository on the Hub, which is fetched only once."""
        local = Path(name).expanduser()
        return cls.at(local if local.is_dir() else _fetch(name))

    @classmethod
    def at(cls, folder: Path) -> Self:
        if not _is_complete(folder):
            raise InputError(
                f"The encoder in {folder} lacks config.json or safetensors weights. "
                "Choose another, or save it again as safetensors; pickled weights are never loaded."
            )
        return cls(folder)

    def files(self) -> list[Path]:
        return sorted(file for pattern in FILES for file in self.folder.glob(pattern))

    def copy_to(self, folder: Path) -> None:
        folder.mkdir()
        for file in self.files():
            shutil.copyfile(file, folder / file.name)

    @cached_property
    def fingerprint(self) -> str:
        whole = hashlib.sha256()
        for path in self.files():
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()[:24]

    @property
    def default_side(self) -> int:
        """The side it was trained at. timm's models are capped at 224, since cost grows with the area."""
        config, processor = self._json("config.json"), self._json("preprocessor_config.json")
        if "architecture" in config:
            return min(config.get("pretrained_cfg", config).get("input_size", [USUAL_SIDE])[-1], USUAL_SIDE)
        size = processor.get("crop_size") or processor.get("size") or USUAL_SIDE
        return size if isinstance(size, int) else size.get("height") or size.get("shortest_edge", USUAL_SIDE)

    def load(self, side: int, hardware: Hardware) -> Callable[[Tensor], Tensor]:
        """A function from uint8 images shaped (N, side, side, 3) to float32 vectors on the CPU."""
        try:
            with torch.random.fork_rng(devices=[]):
                is_timm = "architecture" in self._json("config.json")
                network, mean, std = self._from_timm(side) if is_timm else self._from_transformers()
            network = nn.Sequential(PixelScale(3).set(mean, std), network).eval().to(hardware.device)
            # Casting the matrices once spares autocast from doing it for every batch.
            for layer in network.modules():
                if isinstance(layer, nn.Linear | nn.Conv2d):
                    layer.to(hardware.dtype)

            @torch.no_grad()
            def embed(images: Tensor) -> Tensor:
                with hardware.autocast():
                    return network(images.to(hardware.device)).float().cpu()

            embed(torch.zeros(1, side, side, 3, dtype=torch.uint8))
        except Exception as error:  # The libraries raise many kinds of error on a model that does not fit.
            raise InputError(
                f"Cannot use {self.folder} as an encoder of {side}-pixel images: {first_line(error)}. "
                "Choose an image model, or set image_size to the size it takes."
            ) from None
        return embed

    def _json(self, name: str) -> dict[str, Any]:
        path = self.folder / name
        try:
            return dict(json.loads(path.read_bytes())) if path.exists() else {}
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged: {first_line(error)}. Fetch the encoder again.") from None

    def _from_timm(self, side: int) -> tuple[nn.Module, Any, Any]:
        import timm

        # Without this file timm would look for pickled weights.
        (self.folder / "model.safetensors").stat()
        model = timm.create_model(f"local-dir:{self.folder}", pretrained=True, num_classes=0)
        if hasattr(model, "set_input_size") and model.pretrained_cfg["input_size"][-1] != side:
            model.set_input_size(img_size=(side, side))
        has_class_token = getattr(model, "global_pool", None) == "token" and hasattr(model, "num_prefix_tokens")
        return (
            _TokenAndPatches(model) if has_class_token else model,
            model.pretrained_cfg["mean"],
            model.pretrained_cfg["std"],
        )

    def _from_transformers(self) -> tuple[nn.Module, Any, Any]:
        from transformers import MODEL_MAPPING, AutoConfig

        # A config can name weight files and attention kernels to fetch, so we choose both ourselves.
        config = AutoConfig.from_pretrained(self.folder, trust_remote_code=False)
        config._attn_implementation = None
        weights = {}
        for file in self.folder.glob("model*.safetensors"):
            weights.update(load_file(file))
        model, report = MODEL_MAPPING[type(config)].from_pretrained(
            None, config=config, state_dict=weights, output_loading_info=True, dtype=torch.float32
        )
        missing = report["missing_keys"]
        if untrained := [key for key in missing if "pooler" not in key and "mask_token" not in key]:
            raise ValueError(f"its weights lack {untrained[0]}")
        processor = self._json("preprocessor_config.json")
        network = _Pooled(getattr(model, "vision_model", model), not any("pooler" in key for key in missing))
        return network, processor.get("image_mean", IMAGENET_MEAN), processor.get("image_std", IMAGENET_STD)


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


def _is_complete(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("model*.safetensors"))


def _fetch(name: str) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        repository = name.removeprefix("hf-hub:").removeprefix("hf_hub:")
        if "/" not in repository:
            import timm

            known = timm.is_model(repository) and timm.get_pretrained_cfg(repository)
            repository = (known and known.hf_hub_id) or repository
        config = try_to_load_from_cache(repository, "config.json")
        if isinstance(config, str) and _is_complete(Path(config).parent):
            return Path(config).parent
        return Path(snapshot_download(repository, allow_patterns=list(FILES)))
    except Exception as error:  # The hub's client raises many kinds of error, by cause and by version.
        raise InputError(
            f"Cannot fetch the encoder {name!r} ({type(error).__name__}). Check the name and the network, "
            "give a local folder with --encoder, or use --train scratch."
        ) from None
