"""Train a classifier from a few labels and many unlabeled items."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fewlabel.errors import InputError

if TYPE_CHECKING:
    from fewlabel.api import fit, load

__version__ = "0.1.0"
__all__ = ["InputError", "fit", "load"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that importing the package does not import PyTorch.
    if name in __all__:
        return getattr(import_module("fewlabel.api"), name)
    raise AttributeError(f"module 'fewlabel' has no attribute {name!r}")
