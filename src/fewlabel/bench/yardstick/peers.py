"""Other libraries' classifiers. Each takes unit vectors and labels with -1 for the pool, and labels every row.

The defaults are each one's best single setting on the tuning draws.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

from fewlabel.common.errors import needs_extra


def _regression(c: float) -> Any:
    return LogisticRegression(C=c, class_weight="balanced", fit_intercept=False)


def logistic(x: np.ndarray, y: np.ndarray, c: float = 10) -> np.ndarray:
    return _regression(c).fit(x[y >= 0], y[y >= 0]).predict(x)


def selftraining(x: np.ndarray, y: np.ndarray, c: float = 30, threshold: float = 0.75, rounds: float = 5) -> np.ndarray:
    return SelfTrainingClassifier(_regression(c), threshold=threshold, max_iter=int(rounds)).fit(x, y).predict(x)


def labelspreading(x: np.ndarray, y: np.ndarray, neighbors: float = 10, alpha: float = 0.9) -> np.ndarray:
    return LabelSpreading("knn", n_neighbors=int(neighbors), alpha=alpha).fit(x, y).transduction_


def poisson(x: np.ndarray, y: np.ndarray, neighbors: float = 10, steps: float = 50) -> np.ndarray:
    with needs_extra("peers", "Poisson learning"):
        import graphlearning

    distances, indices = NearestNeighbors(n_neighbors=int(neighbors) + 1).fit(x).kneighbors(x)
    graph = graphlearning.weightmatrix.knn(None, int(neighbors), knn_data=(indices, distances.clip(min=1e-4)))
    model = graphlearning.ssl.poisson(graph, solver="gradient_descent", min_iter=int(steps), max_iter=int(steps))
    return model.fit_predict(np.flatnonzero(y >= 0), y[y >= 0])


PEERS: dict[str, Callable[..., np.ndarray]] = {
    peer.__name__: peer for peer in (logistic, selftraining, labelspreading, poisson)
}
