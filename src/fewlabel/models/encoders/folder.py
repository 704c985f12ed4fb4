"""An encoder is a folder in the Hugging Face Hub's layout, of which only JSON and safetensors files are read.

Finding and identifying one imports neither timm nor transformers, so a run on cached embeddings starts quickly.
"""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file

from fewlabel.errors import InputError, first_line

FILES = (
    *("config.json", "preprocessor_config.json", "model.safetensors", "model-*.safetensors"),
    *("tokenizer.json", "sentence_bert_config.json", "1_Pooling/config.json"),
)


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
        for file in self.files():
            (copy := folder / file.relative_to(self.folder)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)

    @cached_property
    def fingerprint(self) -> str:
        whole = hashlib.sha256()
        for path in self.files():
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()[:24]

    def json(self, name: str) -> dict[str, Any]:
        path = self.folder / name
        try:
            return dict(json.loads(path.read_bytes())) if path.exists() else {}
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged: {first_line(error)}. Fetch the encoder again.") from None

    @contextmanager
    def loading(self, role: str, fix: str) -> Iterator[None]:
        """Around building and first trying the network, which leaves the random stream alone."""
        try:
            with torch.random.fork_rng(devices=[]):
                yield
        except Exception as error:  # The libraries raise many kinds of error on a model that does not fit.
            raise InputError(f"Cannot use {self.folder} as an encoder of {role}: {first_line(error)}. {fix}") from None

    def transformers_model(self) -> tuple[Any, bool]:
        """The model, and whether its pooler has trained weights."""
        from transformers import MODEL_MAPPING, AutoConfig
        from transformers.utils import logging

        # A config can name weight files and attention kernels to fetch, so we choose both ourselves.
        config = AutoConfig.from_pretrained(self.folder, trust_remote_code=False)
        config._attn_implementation = None
        weights = {}
        for file in self.folder.glob("model*.safetensors"):
            weights.update(load_file(file))
        verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            model, report = MODEL_MAPPING[type(config)].from_pretrained(
                None, config=config, state_dict=weights, output_loading_info=True, dtype=torch.float32
            )
        finally:
            logging.set_verbosity(verbosity)
            if bars:
                logging.enable_progress_bar()
        missing = report["missing_keys"]
        if untrained := [key for key in missing if "pooler" not in key and "mask" not in key]:
            raise ValueError(f"its weights lack {untrained[0]}")
        return model.eval(), not any("pooler" in key for key in missing)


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
            "give a local folder with --encoder, or for images use --train scratch."
        ) from None
