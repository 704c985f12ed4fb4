"""Train a classifier from a few labels and many unlabeled items."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fewlabel.errors import InputError

if TYPE_CHECKING:
    from fewlabel.api import fit, load
    from fewlabel.estimator import FewLabelClassifier
    from fewlabel.exporting import export
    from fewlabel.job import read_settings
    from fewlabel.suggesting import suggest

# Both libraries report their use to their makers unless this is set before they load.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

__version__ = "0.1.0"
__all__ = ["FewLabelClassifier", "InputError", "export", "fit", "load", "read_settings", "suggest"]
_HOMES = {
    "FewLabelClassifier": "estimator",
    "export": "exporting",
    "fit": "api",
    "load": "api",
    "read_settings": "job",
    "suggest": "suggesting",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that importing the package does not import PyTorch.
    if name in _HOMES:
        return getattr(import_module(f"fewlabel.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'fewlabel' has no attribute {name!r}")
