"""Finding the method or network that a user names as `FILE.py:name` or `package.module:name`."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from fewlabel.common.errors import InputError, first_line


def find_own(reference: str) -> Callable[..., Any]:
    place, _, name = reference.rpartition(":")
    try:
        found = getattr(_import_file(Path(place).expanduser()) if place.endswith(".py") else import_module(place), name)
    except Exception as error:  # The user's module may raise anything.
        raise InputError(
            f"Cannot load {reference}: {first_line(error)}. Give FILE.py:name or package.module:name."
        ) from error
    if not callable(found):
        raise InputError(f"{reference} is neither a class nor a function. Name one that is.")
    return found


def _import_file(path: Path) -> ModuleType:
    spec = spec_from_file_location(f"fewlabel_own_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
