"""An encoder is a folder in the Hugging Face Hub's layout, of which only JSON and safetensors files are read.

Finding and identifying one imports neither timm nor transformers, so a run on cached embeddings starts quickly.
"""

import hashlib
import json
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file

from fewlabel.common.errors import InputError, first_line
from fewlabel.models.encoders.hub import fetch

WEIGHTS = "model.safetensors", "model-*.safetensors"
BASIC_FILES = (
    *("config.json", "preprocessor_config.json", *WEIGHTS),
    *("tokenizer.json", "sentence_bert_config.json", "1_Pooling/config.json"),
)
FILES = (
    *BASIC_FILES,
    *("processor_config.json", "tokenizer_config.json", "modules.json", "config_sentence_transformers.json"),
    *("sentence_*_config.json", "[1-9]_*/config.json", "[1-9]_*/model.safetensors"),
)
T5_FAMILY = "t5", "mt5", "umt5"
"""Of these, only the encoder half is loaded."""


@dataclass(frozen=True)
class Encoder:
    folder: Path
    follows_library: bool = True
    """If not, it gets the basic reading, on which saved models of formats 1 and 2 were trained."""

    @classmethod
    def find(cls, name: str) -> Self:
        """A local folder, a timm model's name, or a repository on the Hub, which is fetched only once."""
        local = Path(name).expanduser()
        encoder = cls.at(local if local.is_dir() else fetch(name, FILES))
        for file in encoder.files(WEIGHTS):
            if shard := re.fullmatch(r"model-\d+-of-(\d+)\.safetensors", file.name):
                found = len(encoder.files([f"model-*-of-{shard[1]}.safetensors"]))
                if found < int(shard[1]):
                    raise InputError(
                        f"The encoder in {encoder.folder} has {found} of its {int(shard[1])} weight files. "
                        "Copy it again."
                    )
        return encoder

    @classmethod
    def at(cls, folder: Path, follows_library: bool = True) -> Self:
        encoder = cls(folder, follows_library)
        if not (folder / "config.json").is_file() or not encoder.files(WEIGHTS):
            raise InputError(
                f"The encoder in {folder} lacks config.json or safetensors weights. "
                "Choose another, or save it again as safetensors; pickled weights are never loaded."
            )
        return encoder

    @cached_property
    def basic(self) -> Self:
        return replace(self, follows_library=False)

    def files(self, patterns: Sequence[str] = ()) -> list[Path]:
        patterns = patterns or (FILES if self.follows_library else BASIC_FILES)
        return sorted({file for pattern in patterns for file in self.folder.glob(pattern)})

    def copy_to(self, folder: Path) -> None:
        for file in self.files():
            (copy := folder / file.relative_to(self.folder)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)

    @cached_property
    def fingerprint(self) -> str:
        whole = hashlib.sha256(b"follows_library" if self.follows_library else b"")
        for path in self.files():
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()[:24]

    def json(self, name: str, form: type = dict) -> Any:
        path = self.folder / name
        try:
            return form(json.loads(path.read_bytes())) if path.exists() else form()
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged: {first_line(error)}. Fetch the encoder again.") from None

    def processor(self, *parts: str) -> dict[str, Any]:
        """The settings that prepare images or sound: one of these parts of a whole processor's, or their own file."""
        whole = self.json("processor_config.json") if self.follows_library else {}
        return next((whole[part] for part in parts if part in whole), None) or self.json("preprocessor_config.json")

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
        from transformers import MODEL_FOR_TEXT_ENCODING_MAPPING, MODEL_MAPPING, AutoConfig
        from transformers.utils import logging

        # A config can name weight files and attention kernels to fetch, so we choose both ourselves.
        config = AutoConfig.from_pretrained(self.folder, trust_remote_code=False)
        config._attn_implementation = None
        models = MODEL_FOR_TEXT_ENCODING_MAPPING if config.model_type in T5_FAMILY else MODEL_MAPPING
        weights = {}
        for file in self.files(WEIGHTS):
            weights.update(load_file(file, backend="pread"))  # Windows cannot replace a mapped file.
        verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            model, report = models[type(config)].from_pretrained(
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
