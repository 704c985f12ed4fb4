"""From what the user asked for to checked settings, before any data is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from fewlabel.config import Training, refuse_unknown
from fewlabel.device import Hardware
from fewlabel.errors import InputError, unknown
from fewlabel.methods import METHODS, Method
from fewlabel.modes import MODES, Mode

AUTO = "cgmatch"
MODE_FLAGS = {"encoder": "head", "model": "scratch"}


@dataclass(frozen=True)
class Plan:
    method_name: str
    method: type[Method]
    options: dict[str, Any]
    mode: type[Mode]
    settings: Training
    hardware: Hardware

    @classmethod
    def check(cls, method: str, train: str, given: Mapping[str, Any]) -> Self:
        name = AUTO if method.lower() == "auto" else method.lower()
        if name not in METHODS:
            raise unknown("method", method, ["auto", *METHODS])
        if train not in MODES:
            raise unknown("--train mode", train, MODES)
        given = {key: value for key, value in given.items() if value is not None}
        for flag, owner in MODE_FLAGS.items():
            if flag in given and train != owner:
                raise InputError(f"--{flag} has no effect with --train {train}. Leave it out, or use --train {owner}.")
        if "steps" in given and "time" in given:
            raise InputError("--steps and --time both set the run's length. Give only one.")

        mode, method_class = MODES[train], METHODS[name]
        refuse_unknown(given, [mode.Settings, method_class.Options])
        settings = mode.Settings.pick(given)
        options = method_class.Options.pick({**mode.method_defaults, **given}).model_dump()
        hardware = Hardware.choose(settings.device, settings.precision)
        settings.device, settings.precision = str(hardware.device), hardware.precision
        return cls(name, method_class, options, mode, settings, hardware)
