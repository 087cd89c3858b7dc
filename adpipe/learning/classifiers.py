"""The classifiers that work on selected features, by the names that settings and tables use."""

import numpy as np
from sklearn.neighbors import NeighborhoodComponentsAnalysis

from adpipe.learning.itml import ITML
from adpipe.learning.lmnn import LMNN, MultiMetricLMNN
from adpipe.learning.mmc import MMC
from adpipe.learning.neighbours import class_distances, ratio_scores
from adpipe.learning.plml import PLML
from adpipe.learning.svm import gaussian_svm_scores

RIVALS = {
    "nca": NeighborhoodComponentsAnalysis,
    "itml": ITML,
    "lmnn": LMNN,
    "mm-lmnn": MultiMetricLMNN,
    "plml": PLML,
    "mmc": MMC,
}


def neighbour_scores(X: np.ndarray, y: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Score ``queries`` by 1-NN, from -1 to 1. Above zero is the positive group."""
    return ratio_scores(class_distances(queries, X, y.astype(int)))


def classifier_scores(name: str, X: np.ndarray, y: np.ndarray, queries: np.ndarray, seed: int) -> np.ndarray:
    """Fit on ``X`` and score ``queries``: as `OutOfFold` describes."""
    if name == "knn" or not X.any():  # With nothing but constants there is nothing to learn, and every score is 0.
        return neighbour_scores(X, y, queries)
    if name == "rbf-svm":
        return gaussian_svm_scores(X, y, queries, seed)
    learner = RIVALS[name]()
    if "random_state" in learner.get_params():
        learner.set_params(random_state=seed)
    learner.fit(X, y)
    if hasattr(learner, "decision_function"):
        return learner.decision_function(queries)
    return neighbour_scores(learner.transform(X), y, learner.transform(queries))
