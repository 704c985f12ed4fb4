"""Train a classifier from a few labels and many unlabeled items."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fewlabel.common.errors import InputError

if TYPE_CHECKING:
    from fewlabel.fitting.estimator import FewLabelClassifier
    from fewlabel.fitting.fit import fit
    from fewlabel.labeling.suggest import suggest
    from fewlabel.predicting.classifier import load
    from fewlabel.predicting.export import export
    from fewlabel.runs.settings_file import read_settings

# Both libraries report their use to their makers unless this is set before they load.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

__version__ = "0.1.0"
__all__ = ["FewLabelClassifier", "InputError", "export", "fit", "load", "read_settings", "suggest"]
_HOMES = {
    "FewLabelClassifier": "fitting.estimator",
    "export": "predicting.export",
    "fit": "fitting.fit",
    "load": "predicting.classifier",
    "read_settings": "runs.settings_file",
    "suggest": "labeling.suggest",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that importing the package does not import PyTorch.
    if name in _HOMES:
        return getattr(import_module(f"fewlabel.{_HOMES[name]}"), name)
    if name in ("device", "methods"):
        return import_module(f"fewlabel.{name}")
    raise AttributeError(f"module 'fewlabel' has no attribute {name!r}")
