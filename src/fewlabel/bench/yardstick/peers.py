"""Other libraries' classifiers. Each gives every row a score for each class, or None if it is for other data.

The defaults of those on unit vectors are each one's best single setting on the tuning draws.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import NearestNeighbors
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier

from fewlabel.common.errors import needs_extra
from fewlabel.data.items import Items


def _regression(c: float) -> Any:
    return LogisticRegression(C=c, class_weight="balanced", fit_intercept=False)


class Problem(NamedTuple):
    items: Items
    x: np.ndarray
    """The encoder's own vectors, or a table's features, as centered unit vectors."""
    y: np.ndarray
    """The labels, with -1 for the pool."""

    def learn(self, classifier: Any, features: Any) -> np.ndarray:
        """From the labeled rows alone."""
        return classifier.fit(features[self.y >= 0], self.y[self.y >= 0]).predict_proba(features)


def logistic(problem: Problem, c: float = 10) -> np.ndarray:
    return problem.learn(_regression(c), problem.x)


def selftraining(problem: Problem, c: float = 30, threshold: float = 0.75, rounds: float = 5) -> np.ndarray:
    classifier = SelfTrainingClassifier(_regression(c), threshold=threshold, max_iter=int(rounds))
    return classifier.fit(problem.x, problem.y).predict_proba(problem.x)


def labelspreading(problem: Problem, neighbors: float = 10, alpha: float = 0.9) -> np.ndarray:
    return LabelSpreading("knn", n_neighbors=int(neighbors), alpha=alpha).fit(problem.x, problem.y).label_distributions_


def poisson(problem: Problem, neighbors: float = 10, steps: float = 50) -> np.ndarray:
    with needs_extra("peers", "Poisson learning"):
        import graphlearning

    _, x, y = problem
    distances, indices = NearestNeighbors(n_neighbors=int(neighbors) + 1).fit(x).kneighbors(x)
    graph = graphlearning.weightmatrix.knn(None, int(neighbors), knn_data=(indices, distances.clip(min=1e-4)))
    model = graphlearning.ssl.poisson(graph, solver="gradient_descent", min_iter=int(steps), max_iter=int(steps))
    return model.fit(np.flatnonzero(y >= 0), y[y >= 0])


def tfidf(problem: Problem, c: float = 10) -> np.ndarray | None:
    """On runs of up to four characters, which need no spaces between words."""
    if problem.items.kind != "texts":
        return None
    counter = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4), min_df=2, sublinear_tf=True)
    return problem.learn(_regression(c), counter.fit_transform(problem.items.content))


def forest(problem: Problem) -> np.ndarray | None:
    columns = problem.items.columns
    return None if columns is None else problem.learn(RandomForestClassifier(random_state=0), columns)


def with_all_labels(x: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """No peer, but how far the vectors can go: logistic regression on the true labels of the other four fifths."""
    folds = KFold(5, shuffle=True, random_state=0)
    return cross_val_predict(LogisticRegression(C=10), x, truth, cv=folds, method="predict_proba")


PEERS: dict[str, Callable[..., np.ndarray | None]] = {
    peer.__name__: peer for peer in (logistic, selftraining, labelspreading, poisson, tfidf, forest)
}
