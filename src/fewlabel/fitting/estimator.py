"""The scikit-learn estimator."""

import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from PIL import Image
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from fewlabel.common.errors import InputError
from fewlabel.data.classes import NO_LABEL, class_names
from fewlabel.fitting.fit import fit
from fewlabel.methods import Method
from fewlabel.models.network import Builder


class FewLabelClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that also learns from the rows whose `y` is -1, None or NaN.

    `X` is an array, a data frame, a Hugging Face data set, or a list of texts, paths or Pillow images. The
    parameters are those of `fewlabel.fit`; `settings` holds any others, and `random_state` is its `seed`.

    After `fit`: `classes_`; `transduction_`, each row's given label or else its predicted one; `estimate_`, the
    estimated accuracy on the unlabeled rows; and `run_`, the result of `fewlabel.fit` with classes as numbers.
    """

    def __init__(
        self,
        method: str | type[Method] = "auto",
        *,
        train: str = "head",
        encoder: str | None = None,
        model: str | Builder | None = None,
        steps: int | None = None,
        time: str | float | None = None,
        device: str = "auto",
        settings: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.method, self.train, self.encoder, self.model = method, train, encoder, model
        self.steps, self.time, self.device = steps, time, device
        self.settings, self.random_state = settings, random_state

    def fit(self, X: Any, y: Any) -> Self:
        if y is None:
            raise InputError("FewLabelClassifier requires y to be passed, but the target y is None.")
        data, (labels, known) = self._checked(X, reset=True), _labels(y)
        check_classification_targets(labels)
        self.classes_, found = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"y has {len(self.classes_)} class. Label at least two; -1 and None mean no label.")
        numbers = np.full(len(known), -1)
        numbers[known] = found

        settings = {
            name: getattr(self, name) for name in ("method", "train", "encoder", "model", "steps", "time", "device")
        }
        settings |= {"seed": self._seed(), **(self.settings or {})}
        if isinstance(mix := settings.get("class_mix"), Mapping):
            places = {name: place for place, name in enumerate(self.classes_.tolist())}
            settings["class_mix"] = {places.get(name, repr(name)): share for name, share in mix.items()}
        self.run_ = run = fit((data, numbers), **settings)
        if run.skipped:
            name, reason = next(iter(run.skipped.items()))
            raise InputError(f"Cannot read the item {name!r}: {reason}. Leave it out of both X and y.")
        self.transduction_ = self.classes_[np.where(known, numbers, np.array(run.table["label"], dtype=int))]
        self.estimate_ = run.metrics.get("estimate")
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """One column for each of `classes_`."""
        check_is_fitted(self, "transduction_")
        probabilities = self.run_.predict_proba(self._checked(X, reset=False)).astype(float)
        return probabilities / probabilities.sum(1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label."""
        labels, known = _labels(y)
        if not known.any():
            raise InputError("No row has a label, so there is nothing to score.")
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return accuracy_score(labels, self.predict(X)[known], sample_weight=weights)

    def _seed(self) -> int:
        if isinstance(self.random_state, np.random.RandomState):
            return int(check_random_state(self.random_state).randint(2**31))
        return self.random_state or 0

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """Numbers go through scikit-learn's checks. Everything else is `fit`'s to read."""
        if (
            hasattr(X, "columns")
            and hasattr(X, "dtypes")
            and any(getattr(kind, "kind", "O") not in "biuf" for kind in X.dtypes)
        ):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if hasattr(X, "with_format") or getattr(X, "ndim", 0) > 2:
            return X
        if getattr(X, "ndim", 1) == 1 and hasattr(X, "__iter__"):
            X = X if hasattr(X, "__len__") else list(X)
            if any(isinstance(entry, str | os.PathLike | Image.Image) for entry in X):
                return list(X)
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=np.float32, ensure_all_finite="allow-nan")
        return X.toarray() if hasattr(X, "toarray") else X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def _labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The given labels in their own type, and which rows have one."""
    y = column_or_1d(np.asarray(y, dtype=object if isinstance(y, list | tuple) else None), warn=True)
    known = np.array([name not in (None, NO_LABEL) for name in class_names(y.tolist())], dtype=bool)
    is_text = y.dtype == object and all(isinstance(label, str) for label in y[known])
    return (np.array(y[known].tolist()) if y.dtype == object and not is_text else y[known]), known
