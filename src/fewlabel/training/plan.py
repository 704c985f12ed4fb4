"""A fit's settings: checked before any data is read, then resolved once for the data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from fewlabel import __version__
from fewlabel.common.config import Training, refuse_unknown
from fewlabel.common.errors import InputError, unknown
from fewlabel.common.own_code import find_own
from fewlabel.data.selection import Selection
from fewlabel.device import Hardware, processes
from fewlabel.methods import METHODS, Method, Supervised
from fewlabel.models.network import Builder
from fewlabel.training.learner import Learner
from fewlabel.training.modes import MODES, Mode

COMPILE_STEPS, COMPILE_SECONDS = 10_000, 180
"""A shorter run on a GPU does not repay the time that compiling takes."""
BATCHES = "labeled_batch", "unlabeled_batch"


@dataclass(frozen=True)
class Choices:
    """What the user asked for, on this machine."""

    method: type[Method]
    options: Mapping[str, Any]
    mode: type[Mode]
    settings: Training
    hardware: Hardware
    own_network: Builder | None
    given: frozenset[str]
    """The keys that the user set."""

    @classmethod
    def check(cls, method: str | type[Method], train: str, given: Mapping[str, Any]) -> Choices:
        method = find_method(method)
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

        refuse_unknown(given, [mode.Settings, method.Options])
        settings, options = mode.Settings.pick(given), method.Options.pick({**mode.method_defaults, **given})
        hardware = Hardware.choose(settings.device, settings.precision)
        on_machine = _for_machine(settings, mode, hardware, ours=method in METHODS.values() and not own_network)
        return Choices(method, options.model_dump(), mode, on_machine, hardware, own_network, frozenset(given))

    @property
    def method_name(self) -> str:
        return self.method.__name__.lower()

    @property
    def method_reference(self) -> str:
        """The method's name, or for the user's own where its code is."""
        is_ours = self.method in METHODS.values()
        return self.method_name if is_ours else f"{self.method.__module__}:{self.method.__name__}"


@dataclass(frozen=True)
class Plan(Choices):
    """With every setting that follows from the data."""

    plain_settings: Training
    """Without those that the method prefers."""
    asked: type[Method]
    """The user's method, which gives way to `Supervised` where there is no pool."""

    def supervised(self) -> Self:
        """As if the user had asked for the labels alone."""
        return replace(self, method=Supervised, options={}, settings=self.plain_settings)

    def with_half_batches(self) -> Self | None:
        """Unless the user set them, or they are too small to halve."""
        sizes = {key: getattr(self.settings, key) for key in BATCHES if key not in self.given}
        if not (halves := {key: size // 2 for key, size in sizes.items() if size >= 4}):
            return None
        settings, plain = (each.model_copy(update=halves) for each in (self.settings, self.plain_settings))
        return replace(self, settings=settings, plain_settings=plain)

    def describe(self, learner: Learner) -> dict[str, Any]:
        """Every setting, with those that scale with the run's length."""
        scaled = {"steps": learner.method.task.steps, "weight_momentum": learner.weight_momentum}
        names = {"fewlabel": __version__, "method": self.method_name, "train": self.mode.name}
        return names | self.settings.model_dump() | scaled | learner.method.options.model_dump()


def resolve(choices: Choices, mode: Mode, selection: Selection, preferred: Mapping[str, Any]) -> Plan:
    """The user's settings come first, then those that the method prefers, then the mode's defaults for this data."""
    described = mode.pipeline.description()
    base = choices.settings.model_copy(
        update={key: described[key] for key in described.keys() & mode.Settings.model_fields}
    )
    preferred = {key: value for key, value in preferred.items() if not (key == "steps" and base.time)}
    settings, plain = (base.with_defaults(mode.defaults(base, selection, wishes)) for wishes in (preferred, {}))
    plan = Plan(**vars(replace(choices, settings=settings)), plain_settings=plain, asked=choices.method)
    return plan if len(selection.pool) else replace(plan, method=Supervised, options={})


def find_method(method: str | type[Method]) -> type[Method]:
    if isinstance(method, str) and ":" not in method:
        if method.lower() not in METHODS:
            raise unknown("method", method, METHODS)
        return METHODS[method.lower()]
    found = find_own(method) if isinstance(method, str) else method
    if not (isinstance(found, type) and issubclass(found, Method)):
        raise InputError(f"{method} is not a method. Give a subclass of fewlabel.methods.Method.")
    return found


def _for_machine(settings: Training, mode: type[Mode], hardware: Hardware, *, ours: bool) -> Training:
    """A recording would freeze any Python state in a user's own code, so that is captured only on request."""
    on_cuda = hardware.device.type == "cuda"
    if settings.cuda_graph and not on_cuda:
        raise InputError(f"cuda_graph needs a CUDA device, and the device is {hardware.device}. Leave it out.")
    automatic = on_cuda and ours and mode.fixed_shapes and processes.size() == 1
    is_long = (settings.steps or 0) >= COMPILE_STEPS or (settings.time or 0) >= COMPILE_SECONDS
    speedups = {
        "cuda_graph": automatic,
        "compile": automatic and is_long and bool(mode.models) and hardware.can_compile(),
    }
    defaults = speedups | ({} if hardware.device.type == "cpu" else dict(mode.accelerator_defaults))
    return settings.with_defaults(defaults).model_copy(
        update={"device": str(hardware.device), "precision": hardware.precision}
    )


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
