"""Typed settings, and the parsing of what users type for them."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from fewlabel.common.errors import InputError, unknown

_SECONDS = {"h": 3600, "m": 60, "s": 1}
_SHARE = r"([^=]+)=\s*([\d.]+)%?\s*(?:,|$)"
_DURATION_PART = r"(\d+(?:\.\d+)?)\s*(h(?:ours?|rs?)?|m(?:inutes?|ins?)?|s(?:econds?|ecs?)?)\s*"


def parse_duration(value: Any) -> Any:
    """Seconds from text such as `90s`, `10m` or `1h30m`. A number from Python is already seconds."""
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise ValueError("give a length with its unit, such as 90s, 10m or 1h30m")
    return sum(float(number) * _SECONDS[unit[0]] for number, unit in re.findall(_DURATION_PART, text))


def parse_assignments(assignments: Iterable[str]) -> dict[str, str]:
    """The `KEY=VALUE` pairs of `--set`."""
    settings = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment!r} has no value. Write it as KEY=VALUE.")
        settings[key.strip().replace("-", "_")] = value.strip()
    return settings


def parse_row(text: str) -> tuple[str, dict[str, str]]:
    """A method and its own settings, as in `cgmatch thresholds=flexmatch`."""
    name, *assignments = re.split(r"\s+(?=[\w-]+=)", text.strip())
    return name if ":" in name else name.lower(), parse_assignments(assignments)


def _split_commas(value: Any) -> Any:
    return value.strip("[]()").split(",") if isinstance(value, str) else value


def _parse_mix(value: Any) -> Any:
    """`cat=3,dog=1`, or `even`, which names no class."""
    if not isinstance(value, str):
        return {str(name): share for name, share in value.items()} if isinstance(value, Mapping) else value
    if not re.fullmatch(rf"even|(?:{_SHARE})+", value):
        raise ValueError("give each class's share or count, as in cat=3,dog=1, or the word even")
    return {name.strip(): share for name, share in re.findall(_SHARE, value)}


def _ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("give the lower bound first")
    return bounds


Fraction = Annotated[float, Field(ge=0, le=1)]
Momentum = Annotated[float, Field(ge=0, lt=1)]
Interval = Annotated[tuple[Fraction, Fraction], BeforeValidator(_split_commas), AfterValidator(_ascending)]
PerChannel = Annotated[tuple[PositiveFloat, PositiveFloat, PositiveFloat], BeforeValidator(_split_commas)]
BatchSize = Annotated[int, Field(ge=1, le=65536)]
Precision = Literal["auto", "float32", "bfloat16"]
EncoderPrecision = Literal[Precision, "int8"]
SurveyPart = Literal["smoothing", "refining", "mix", "doubts", "fallback", "aspects", "trees"]
ClassMix = Annotated[dict[str, PositiveFloat], BeforeValidator(_parse_mix)]
Duration = Annotated[PositiveFloat, BeforeValidator(parse_duration)]


class Validated(BaseModel):
    """A group of settings that refuses unknown names and values out of range."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def pick(cls, given: Mapping[str, Any]) -> Self:
        """Build from those entries of `given` that belong to this group."""
        try:
            return cls(**{key: value for key, value in given.items() if key in cls.model_fields})
        except ValidationError as error:
            problem = error.errors()[0]
            key, reason = str(problem["loc"][0]), problem["msg"].removeprefix("Value error, ")
            raise InputError(f"Cannot use {key}={given[key]!r}: {reason[0].lower()}{reason[1:]}.") from None

    def fill[T](self, key: str, default: T) -> T:
        """The value of `key`, which becomes `default` if it was left open."""
        if getattr(self, key) is None:
            setattr(self, key, default)
        return getattr(self, key)


def refuse_unknown(given: Iterable[str], groups: Iterable[type[Validated]]) -> None:
    known = {key for group in groups for key in group.model_fields}
    for key in given:
        if key not in known:
            raise unknown("setting", key, known)


class ImageAugmentation(Validated):
    shift: Annotated[float, Field(ge=0, le=0.5)] = 0.04
    flip: bool = True
    strong_operations: NonNegativeInt = 3

    @property
    def augmentation(self) -> dict[str, Any]:
        return self.model_dump(include={*ImageAugmentation.model_fields})


class Training(Validated):
    """The engine's settings. Each `--train` mode extends them and gives its own defaults."""

    model_config = ConfigDict(frozen=True)

    steps: PositiveInt | None = None
    time: Duration | None = None
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    labeled_batch: BatchSize = 64
    unlabeled_batch: BatchSize = 448
    optimizer: Literal["sgd", "adamw"] = "sgd"
    learning_rate: PositiveFloat = 0.03
    weight_decay: NonNegativeFloat = 5e-4
    schedule: Literal["linear", "cosine"] = "linear"
    weight_momentum: Momentum | None = None
    batchnorm_momentum: Momentum = 0.9
    average_batchnorm: bool = True
    model: str | None = None
    device: str = "auto"
    precision: Precision = "auto"
    class_mix: ClassMix | None = None
    max_pool: PositiveInt | None = None
    checkpoint_every: PositiveInt | None = None
    cuda_graph: bool | None = None
    compile: bool | None = None

    def with_defaults(self, defaults: Mapping[str, Any]) -> Self:
        """A copy with these values for the keys that have not been set."""
        return self.model_copy(update={key: defaults[key] for key in defaults.keys() - self.model_fields_set})


class Pretrained(Training):
    """What the modes that start from a pretrained encoder share."""

    optimizer: Literal["sgd", "adamw"] = "adamw"
    weight_decay: NonNegativeFloat = 0.0
    encoder: str | None = None
    encoder_precision: EncoderPrecision = "auto"
    image_size: Annotated[int, Field(ge=8, le=2048)] | None = None
    text_windows: Annotated[int, Field(ge=1, le=256)] | None = None
