"""Support vector machines on precomputed kernels, tuned by inner cross-validation."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import sklearn
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from adpipe.learning.outcomes import balancing_weights, memberships
from adpipe.learning.scores import merit
from adpipe.learning.splits import repeated_splits

_LINEAR_COSTS = (10.0, 1.0, 0.1, 100.0)  # For a kernel with a mean diagonal of 1. The first wins a tie.
_CLEAR = 0.99  # A weight under this share of its bound is off it by more than the solver's tolerance.
_GAUSSIAN_COSTS = [2.0**power for power in sorted(range(-15, 16, 5), key=abs)]
_GAUSSIAN_WIDTHS = [2.0**power for power in sorted(range(-15, 16, 2), key=abs)]


def svm_scores(inner: np.ndarray, y: np.ndarray, across: np.ndarray, costs: Sequence[float]) -> Iterator[np.ndarray]:
    """Fit to a (train, train) kernel at each cost, and score a (test, train) one: (2, test), with intercept and not.

    Once no sample's weight reaches its bound, the margin is hard, and each cost that still clears them has that fit.
    """
    balance, hard_above, hard = balancing_weights(y), np.inf, np.empty(0)
    for cost in costs:
        if cost > hard_above:
            yield hard
            continue
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            svm = SVC(C=cost, kernel="precomputed").fit(inner, y, balance)
        scores = across[:, svm.support_] @ svm.dual_coef_[0] + np.array([svm.intercept_, [0]])
        if (needed := np.max(abs(svm.dual_coef_[0]) / balance[svm.support_], initial=0)) < _CLEAR * cost:
            hard_above, hard = needed / _CLEAR, scores
        yield scores


def _tuned_scores(
    kernels: Iterable[tuple[np.ndarray, np.ndarray]],
    y: np.ndarray,
    costs: Sequence[float],
    seed: int,
    *,
    centred: bool,
) -> np.ndarray:
    """Each kernel is a (train, train) and a (test, train) matrix.

    With far more voxels than subjects, an SVM's intercept can send everyone to the larger group. So for a ``centred``
    kernel, a threshold midway between the groups' held-out scores competes with it.
    """
    if y.dtype != bool:  # Each group against the rest.
        kernels = list(kernels)
        return np.transpose([_tuned_scores(kernels, each, costs, seed, centred=centred) for each in memberships(y).T])
    splits = repeated_splits(y, folds=min(3, y.sum(), (~y).sum()), repeats=1, seed=seed)
    best = -np.inf
    for inner, across in kernels:
        by_cost = np.empty((len(costs), 2, len(y)))
        for _, _, train, test in splits:
            by_cost[..., test] = list(svm_scores(inner[train][:, train], y[train], inner[test][:, train], costs))
        for cost, held_out in zip(costs, by_cost, strict=True):
            midway = (held_out[1, y].mean() + held_out[1, ~y].mean()) / 2
            for row, threshold in enumerate([0, midway] if centred else [0]):
                if (reached := merit(y, held_out[row] - threshold)) > best:
                    best, chosen = reached, (inner, across, cost, row, threshold)
    inner, across, cost, row, threshold = chosen
    return next(svm_scores(inner, y, across, [cost]))[row] - threshold


def linear_svm_scores(
    grams: Sequence[np.ndarray], train: np.ndarray, y: np.ndarray, test: np.ndarray, seed: int
) -> np.ndarray:
    """Score ``test`` by a tuned linear SVM, from each map's centred inner products. ``y`` is that of ``train``."""
    gram = np.mean([part / max(part[train, train].mean(), 1e-12) for part in grams], axis=0)
    return _tuned_scores(
        [(gram[np.ix_(train, train)], gram[np.ix_(test, train)])], y, _LINEAR_COSTS, seed, centred=True
    )


def gaussian_svm_scores(X: np.ndarray, y: np.ndarray, queries: np.ndarray, seed: int) -> np.ndarray:
    """Score ``queries`` by a Gaussian SVM, with C and sigma tuned over Shi's 2^-15 to 2^15 in coarser steps."""
    inner, across = cdist(X, X, "sqeuclidean"), cdist(queries, X, "sqeuclidean")
    kernels = ((np.exp(-inner / (2 * width**2)), np.exp(-across / (2 * width**2))) for width in _GAUSSIAN_WIDTHS)
    return _tuned_scores(kernels, y, _GAUSSIAN_COSTS, seed, centred=False)
