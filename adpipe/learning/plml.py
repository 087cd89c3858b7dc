"""Parametric local metric learning (Wang, Woznica and Kalousis, 2012).

Each sample's metric is a mixture of basis metrics. The mixing weights come first, without the labels, and vary
smoothly over the data; the basis metrics then solve a large-margin problem, through its dual.
"""

import numpy as np
from numpy.random import RandomState
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import Bounds, minimize
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from adpipe.learning.inner_folds import inner_folds, margins, soft_accuracy
from adpipe.learning.metric_base import Frame, labelled_table
from adpipe.learning.neighbours import NearestClassMixin
from adpipe.learning.pairs import nearest_pairs, squared_distances
from adpipe.learning.plml_weights import mixing_weights
from adpipe.parallel import one_thread

_ALPHAS = (1000.0, 100.0, 10.0, 1.0, 0.1, 0.01)  # Falling, so that each solution starts the next.
_NEIGHBOURS = 3
_TUNING_ITERATIONS = 15
_FINAL_ITERATIONS = 100


class Triplets:
    """Each sample with its three nearest classmates and its three nearest samples of other classes."""

    def __init__(self, X: NDArray, codes: NDArray, weights: NDArray) -> None:
        squared, same = squared_distances(X, X), codes[:, None] == codes
        targets, self.has_target = nearest_pairs(squared, same, _NEIGHBOURS)
        impostors, has_impostor = nearest_pairs(squared, ~same, _NEIGHBOURS)
        self.exists = self.has_target[:, :, None] & has_impostor[:, None, :]
        self.differences = X[np.hstack([targets, impostors])] - X[:, None]
        self.weights = weights

    def metrics(self, duals: NDArray, alpha: float) -> NDArray:
        """Compute the (bases, features, features) metrics: the positive part of each one's pushes less its pulls."""
        duals = duals.reshape(self.exists.shape)
        signed = np.hstack([-duals.sum(axis=2) - self.has_target, duals.sum(axis=1)])
        scatters = (self.differences.swapaxes(1, 2) * signed[:, None]) @ self.differences
        values, vectors = np.linalg.eigh(np.tensordot(self.weights.T, scatters, 1))
        return (vectors * (values.clip(0) / (2 * alpha))[:, None]) @ vectors.swapaxes(1, 2)

    def dual_loss(self, duals: NDArray, alpha: float) -> tuple[float, NDArray]:
        """Minus the dual of: alpha |M|^2 + distances to targets + hinge losses. The gradient is each margin less 1."""
        metrics = self.metrics(duals, alpha)
        squared = ((self.differences @ np.tensordot(self.weights, metrics, 1)) * self.differences).sum(axis=2)
        to_targets, to_impostors = np.split(squared, 2, axis=1)
        return alpha * np.vdot(metrics, metrics) - duals.sum(), (
            to_impostors[:, None] - to_targets[..., None] - 1
        ).ravel()

    def solve(self, alphas: tuple[float, ...], iterations: int) -> list[NDArray]:
        """The basis metrics for each of the falling ``alphas``; the last has ``iterations`` to converge."""
        duals = self.exists.ravel().astype(float)
        bounds, found = Bounds(0, duals), []
        for alpha in alphas:
            options = {"maxiter": iterations if alpha == alphas[-1] else _TUNING_ITERATIONS, "ftol": 1e-6}
            duals = minimize(self.dual_loss, duals, (alpha,), "L-BFGS-B", jac=True, bounds=bounds, options=options).x
            found.append(self.metrics(duals, alpha))
        return found


def local_distances(queries: NDArray, samples: NDArray, weights: NDArray, metrics: NDArray) -> NDArray:
    """(queries, samples) squared distances. A query takes the mixing weights of the sample nearest to it."""
    borrowed = weights[squared_distances(queries, samples).argmin(axis=1)]
    # A trace of the Euclidean metric decides wherever the learned one is zero, as it is when no margin can be won.
    floor = (1e-6 * metrics.max() or 1.0) * np.eye(samples.shape[1])
    squared = np.zeros((len(queries), len(samples)))
    for share, factor in zip(borrowed.T, np.linalg.cholesky(metrics + floor), strict=True):
        squared += share[:, None] * squared_distances(queries @ factor, samples @ factor)
    return squared


def _best_alpha(X: NDArray, codes: NDArray, weights: NDArray, rng: RandomState) -> float:
    found = []
    for train, test in inner_folds(codes, 3, rng):
        path = Triplets(X[train], codes[train], weights[train]).solve(_ALPHAS, _TUNING_ITERATIONS)
        squared = np.array([local_distances(X[test], X[train], weights[train], metrics) for metrics in path])
        found.append(margins(squared, codes[test], codes[train]))
    return _ALPHAS[soft_accuracy(found).argmax() if found else 0]


class PLML(NearestClassMixin, BaseEstimator):
    """1-NN under a metric that changes smoothly from place to place.

    ``alpha`` is the penalty on the size of the ``n_bases`` basis metrics; None chooses it by inner cross-validation.
    """

    def __init__(
        self, *, alpha: float | None = None, n_bases: int = 20, random_state: int | RandomState | None = 0
    ) -> None:
        self.alpha = alpha
        self.n_bases = n_bases
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> "PLML":
        """Learn the metrics from (samples, features) ``X`` and the class labels ``y``."""
        table, self.classes_, self.codes_ = labelled_table(self, X, y)
        rng = check_random_state(self.random_state)
        with one_thread():
            self.frame_ = Frame(table)
            self.samples_ = self.frame_(table)
            self.weights_ = mixing_weights(self.samples_, self.n_bases, rng)
            self.alpha_ = self.alpha or _best_alpha(self.samples_, self.codes_, self.weights_, rng)
            path = (*(alpha for alpha in _ALPHAS if alpha > self.alpha_), self.alpha_)
            self.metrics_ = Triplets(self.samples_, self.codes_, self.weights_).solve(path, _FINAL_ITERATIONS)[-1]
        return self

    def _class_distances(self, X: NDArray) -> NDArray:
        squared = local_distances(self.frame_(X), self.samples_, self.weights_, self.metrics_)
        return np.sqrt([squared[:, self.codes_ == code].min(axis=1) for code in range(len(self.classes_))]).T
