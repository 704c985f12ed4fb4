"""From what the user asked for to checked settings, before any data is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from fewlabel import __version__, distributed
from fewlabel.config import Training, refuse_unknown
from fewlabel.data.classes import class_key
from fewlabel.device import Hardware, can_compile
from fewlabel.engine.learner import Learner
from fewlabel.errors import InputError, unknown
from fewlabel.methods import METHODS, Method
from fewlabel.modes import MODES, Mode
from fewlabel.network import Builder
from fewlabel.own_code import find_own

COMPILE_STEPS, COMPILE_SECONDS = 10_000, 180
"""A shorter run on a GPU does not repay the time that compiling takes."""


@dataclass(frozen=True)
class Plan:
    method_name: str
    method: type[Method]
    options: dict[str, Any]
    mode: type[Mode]
    settings: Training
    hardware: Hardware
    own_network: Builder | None
    given: Mapping[str, Any]
    """The settings as the user gave them."""

    @classmethod
    def check(cls, method: str | type[Method], train: str, given: Mapping[str, Any]) -> Self:
        method_class = find_method(method)
        if train not in MODES:
            raise unknown("--train mode", train, MODES)
        mode, given = MODES[train], {key: value for key, value in given.items() if value is not None}
        if "encoder" in given and "encoder" not in mode.Settings.model_fields:
            raise InputError(f"--encoder has no effect with --train {train}. Leave it out, or use --train head.")
        if "steps" in given and "time" in given:
            raise InputError("--steps and --time both set the run's length. Give only one.")
        own_network = None
        if "model" in given:
            given["model"], own_network = _find_network(given["model"], mode)

        refuse_unknown(given, [mode.Settings, method_class.Options])
        suited = dict(mode.guided_defaults if method_class.guided else {})
        if "time" in given:
            suited.pop("steps", None)
        settings = mode.Settings.pick(suited | given)
        options = method_class.Options.pick({**mode.method_defaults, **given}).model_dump()
        hardware = Hardware.choose(settings.device, settings.precision)
        settings.device, settings.precision = str(hardware.device), hardware.precision
        _choose_speedups(settings, mode, hardware, ours=method_class in METHODS.values() and not own_network)
        return cls(method_class.__name__.lower(), method_class, options, mode, settings, hardware, own_network, given)

    @property
    def method_reference(self) -> str:
        """The method's name, or for the user's own where its code is."""
        return (
            self.method_name if self.method in METHODS.values() else f"{self.method.__module__}:{self.method.__name__}"
        )

    def class_mix(self, classes: Sequence[str]) -> Tensor | None:
        """Each class's share of the pool, if the settings say."""
        named = self.settings.class_mix
        if named is None and not (self.method.guided and self.options.get("align") == "uniform"):
            return None
        shares = {class_key(name): share for name, share in (named or dict.fromkeys(classes, 1.0)).items()}
        for name in (name for name in named or () if class_key(name) not in map(class_key, classes)):
            raise unknown("class in class_mix", name, classes)
        for name in (name for name in classes if class_key(name) not in shares):
            raise InputError(f"class_mix has no share for {name!r}. Give one for every class.")
        mix = torch.tensor([shares[class_key(name)] for name in classes])
        return mix / mix.sum()

    def resolved(self, learner: Learner) -> dict[str, Any]:
        """Every setting, with those that scale with the run filled in."""
        scaled = {"steps": learner.method.task.steps, "weight_momentum": learner.weight_momentum}
        return {
            "fewlabel": __version__,
            "method": self.method_name,
            "train": self.mode.name,
            **self.settings.model_dump() | scaled,
            **learner.method.options.model_dump(),
        }


def find_method(method: str | type[Method]) -> type[Method]:
    if isinstance(method, str) and ":" not in method:
        if method.lower() not in METHODS:
            raise unknown("method", method, METHODS)
        return METHODS[method.lower()]
    found = find_own(method) if isinstance(method, str) else method
    if not (isinstance(found, type) and issubclass(found, Method)):
        raise InputError(f"{method} is not a method. Give a subclass of fewlabel.methods.Method.")
    return found


def _choose_speedups(settings: Training, mode: type[Mode], hardware: Hardware, *, ours: bool) -> None:
    """A recording would freeze any Python state in a user's own code, so that is captured only on request."""
    on_cuda = hardware.device.type == "cuda"
    if settings.cuda_graph and not on_cuda:
        raise InputError(f"cuda_graph needs a CUDA device, and the device is {hardware.device}. Leave it out.")
    automatic = on_cuda and ours and mode.fixed_shapes and distributed.size() == 1
    settings.fill("cuda_graph", automatic)
    is_long = (settings.steps or 0) >= COMPILE_STEPS or (settings.time or 0) >= COMPILE_SECONDS
    settings.fill("compile", automatic and is_long and bool(mode.models) and can_compile())


def _find_network(model: Any, mode: type[Mode]) -> tuple[str, Builder | None]:
    """The network's name, and its function if it is the user's own."""
    if callable(model):
        return f"{model.__module__}:{getattr(model, '__name__', type(model).__name__)}", model
    if ":" in (name := str(model)):
        return name, find_own(name)
    if not mode.models:
        raise InputError(
            f"--model {name} has no effect with --train {mode.name}. Leave it out, or use --train scratch."
        )
    if name.lower() not in mode.models:
        raise unknown("model", name, mode.models)
    return name.lower(), None
