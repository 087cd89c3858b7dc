"""Feng's classifiers (section 2.4), each run on the first d coordinates for many d at once.

Each returns (dimensions, test) scores, above zero for the positive group, and weighs the two groups equally.
"""

from itertools import pairwise

import numpy as np
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist

from adpipe.learning.forest import random_forest
from adpipe.learning.svm import svm_scores


def lda(train: np.ndarray, y: np.ndarray, test: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
    """Give Fisher's log odds at each dimension, from the leading blocks of one Cholesky factor."""
    means = np.array([train[~y].mean(axis=0), train[y].mean(axis=0)])
    residuals = train - means[y.astype(int)]
    covariance = residuals.T @ residuals / max(len(train) - 2, 1) + np.diag(1e-6 * train.var(axis=0) + 1e-12)
    vectors = np.c_[means[1] - means[0], (test - means.mean(axis=0)).T]
    whitened = solve_triangular(np.linalg.cholesky(covariance), vectors, lower=True, check_finite=False)
    return np.cumsum(whitened[:, :1] * whitened[:, 1:], axis=0)[dimensions - 1]


def usable_neighbours(name: str, training: int) -> int:
    """The k of "k-nn", or half the training set if that is less: beyond it, everybody gets much the same vote."""
    return min(int(name.removesuffix("-nn")), training // 2)


def nearest_neighbours(
    train: np.ndarray, y: np.ndarray, test: np.ndarray, dimensions: np.ndarray, k: int
) -> np.ndarray:
    """The positive group's share of the k nearest, less its share of everybody."""
    squared, scores = np.zeros((len(test), len(train))), []
    for start, stop in pairwise([0, *dimensions]):
        squared += cdist(test[:, start:stop], train[:, start:stop], "sqeuclidean")
        scores.append(y[np.argpartition(squared, k - 1, axis=1)[:, :k]].mean(axis=1) - y.mean())
    return np.array(scores)


def svm(train: np.ndarray, y: np.ndarray, test: np.ndarray, dimensions: np.ndarray, *, radial: bool) -> np.ndarray:
    """Score by an SVM with C = 1, in units of the total variance of the coordinates used."""
    rows, scores = np.r_[train, test] - train.mean(axis=0), []
    variances, size = np.cumsum(train.var(axis=0)) + 1e-12, len(train)
    for count in dimensions:
        scaled = rows[:, :count] / np.sqrt(variances[count - 1])
        gram = scaled @ scaled[:size].T
        if radial:
            norms = np.vecdot(scaled, scaled) / 2
            gram = np.exp(gram - norms[:, None] - norms[:size])
        scores.append(next(svm_scores(gram[:size], y, gram[size:], [1.0]))[0])
    return np.array(scores)


def score_dimensions(
    name: str, train: np.ndarray, y: np.ndarray, test: np.ndarray, dimensions: np.ndarray, seed: int
) -> np.ndarray:
    """The named classifier's scores. A dimension that the embedding lacks gets those of the highest it has."""
    if not train.shape[1]:  # All the training shapes are one and the same.
        return np.zeros((len(dimensions), len(test)))
    present, position = np.unique(np.minimum(dimensions, train.shape[1]), return_inverse=True)
    if name == "lda":
        scores = lda(train, y, test, present)
    elif name == "random-forest":
        scores = random_forest(train, y, test, present, seed)
    elif name.startswith("svm"):
        scores = svm(train, y, test, present, radial=name == "svm-rbf")
    else:
        scores = nearest_neighbours(train, y, test, present, usable_neighbours(name, len(train)))
    return scores[position]
