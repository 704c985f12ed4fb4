"""What a text encoder's files say to do around its transformer, in the layout of sentence-transformers."""

from dataclasses import dataclass
from typing import Any, Self

from fewlabel.models.encoders.folder import Encoder
from fewlabel.models.encoders.pooling import LAYERS, POOLINGS

MAX_TOKENS = 256
POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
"""The older form of `pooling_mode`, in the order in which the results stand side by side."""
PLAIN_TRANSFORMER = {
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
}
EXTRA_ARGUMENTS = (
    *("model_args", "model_kwargs", "config_args", "config_kwargs"),
    *("tokenizer_args", "processor_kwargs", "processing_kwargs"),
)


@dataclass(frozen=True)
class TextRecipe:
    limit: int
    """The most tokens in a text, with its prompt."""
    poolings: tuple[str, ...]
    layers: tuple[tuple[str, str], ...] = ()
    """The kind and the subfolder of each layer after the pooling."""
    width: int | None = None
    """How many of a vector's entries are kept."""
    prompt: str = ""
    pools_prompt: bool = True
    lowercase: bool = False

    @classmethod
    def of(cls, encoder: Encoder) -> Self:
        with encoder.loading("texts", "Choose another with --encoder."):
            return cls._whole(encoder) if encoder.follows_library else cls._basic(encoder)

    @classmethod
    def _basic(cls, encoder: Encoder) -> Self:
        limit = encoder.json("sentence_bert_config.json").get("max_seq_length") or _positions(encoder) - 2
        first_token = encoder.json("1_Pooling/config.json").get("pooling_mode_cls_token")
        return cls(min(limit, MAX_TOKENS), ("cls" if first_token else "mean",))

    @classmethod
    def _whole(cls, encoder: Encoder) -> Self:
        model, transformer = encoder.json("config_sentence_transformers.json"), _transformer_settings(encoder)
        if (kind := model.get("model_type", "SentenceTransformer")) != "SentenceTransformer":
            raise ValueError(f"it is a {kind}, which does not give one dense vector for a text")
        pooling, layers = _modules(encoder)
        prompt = (model.get("prompts") or {}).get(model.get("default_prompt_name")) or ""
        return cls(
            min(transformer.get("max_seq_length") or _tokenizer_limit(encoder), MAX_TOKENS),
            _poolings(pooling),
            layers,
            model.get("truncate_dim"),
            prompt,
            pools_prompt=not prompt or pooling.get("include_prompt", True),
            lowercase=bool(transformer.get("do_lower_case")),
        )


def _positions(encoder: Encoder) -> int:
    return encoder.json("config.json").get("max_position_embeddings", 512)


def _tokenizer_limit(encoder: Encoder) -> int:
    stated = encoder.json("tokenizer_config.json").get("model_max_length")
    # Some models keep their first two positions for padding.
    return int(stated) if stated and stated <= _positions(encoder) else _positions(encoder) - 2


def _transformer_settings(encoder: Encoder) -> dict[str, Any]:
    names = ["sentence_bert_config.json", *sorted(file.name for file in encoder.folder.glob("sentence_*_config.json"))]
    settings: dict[str, Any] = next(filter(None, map(encoder.json, names)), {})
    if "message" in settings.get("modality_config", {}):
        raise ValueError("it puts texts into a chat template, which is not supported")
    changed = [key for key, plain in PLAIN_TRANSFORMER.items() if settings.get(key, plain) != plain]
    if changed := changed + [key for key in EXTRA_ARGUMENTS if settings.get(key)]:
        raise ValueError(f"its setting {changed[0]}={settings[changed[0]]} is not supported")
    return settings


def _modules(encoder: Encoder) -> tuple[dict[str, Any], tuple[tuple[str, str], ...]]:
    """The pooling's settings, and the layers after it."""
    listed = encoder.json("modules.json", list)
    if not listed:
        config = encoder.json("config.json")
        is_causal = (config.get("architectures") or [""])[0].endswith("ForCausalLM") and config.get("is_causal", True)
        return encoder.json("1_Pooling/config.json") or {"pooling_mode": "lasttoken" if is_causal else "mean"}, ()
    modules = []
    for position, module in enumerate(listed):
        package, _, kind = module["type"].rpartition(".")
        supported = [["Transformer"], ["Pooling"], LAYERS][min(position, 2)]
        if package.partition(".")[0] != "sentence_transformers" or kind not in supported:
            raise ValueError(f"its module {module['type']} is not supported")
        _require_module(encoder, kind, module["path"])
        modules.append((kind, module["path"]))
    if len(modules) < 2:
        raise ValueError("it has no pooling")
    if modules[-1][0] == "Normalize":  # Every vector gets unit length in the end.
        modules.pop()
    return encoder.json(f"{modules[1][1]}/config.json"), tuple(modules[2:])


def _require_module(encoder: Encoder, kind: str, path: str) -> None:
    def has(name: str) -> bool:
        return encoder.folder / path / name in encoder.files()

    if kind not in ("Normalize", "Dropout") and not has("config.json"):
        raise ValueError(f"it lacks {path}/config.json")
    if kind in ("Dense", "LayerNorm") and not has("model.safetensors"):
        raise ValueError(f"it lacks {path}/model.safetensors, and pickled weights are never loaded")
    settings = encoder.json(f"{path}/config.json") if kind in ("Dense", "Normalize") else {}
    if {settings.get("module_input_name"), settings.get("module_output_name")} - {None, "sentence_embedding"}:
        raise ValueError(f"its module {path} works on something other than a text's vector")


def _poolings(settings: dict[str, Any]) -> tuple[str, ...]:
    named = settings.get("pooling_mode") or [name for flag, name in POOLING_FLAGS.items() if settings.get(flag)]
    names = (named,) if isinstance(named, str) else tuple(named) or ("mean",)
    if others := [name for name in names if name not in POOLINGS]:
        raise ValueError(f"its pooling {others[0]!r} is not supported")
    return names
