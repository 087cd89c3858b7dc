"""Support vector machines on precomputed kernels, tuned by inner cross-validation."""

from collections.abc import Iterable, Sequence

import numpy as np
import sklearn
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from adpipe.learning.outcomes import memberships
from adpipe.learning.scores import merit
from adpipe.learning.splits import repeated_splits

_LINEAR_COSTS = (10.0, 1.0, 0.1, 100.0)  # For a kernel with a mean diagonal of 1. The first wins a tie.
_GAUSSIAN_COSTS = [2.0**power for power in sorted(range(-15, 16, 5), key=abs)]
_GAUSSIAN_WIDTHS = [2.0**power for power in sorted(range(-15, 16, 2), key=abs)]


def svm_scores(inner: np.ndarray, y: np.ndarray, across: np.ndarray, cost: float) -> np.ndarray:
    """Fit to a (train, train) kernel, and give (2, test) scores from a (test, train) one: with intercept and not."""
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        svm = SVC(C=cost, kernel="precomputed", class_weight="balanced").fit(inner, y)
    return across[:, svm.support_] @ svm.dual_coef_[0] + np.array([svm.intercept_, [0]])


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
    for (inner, across), cost in ((kernel, cost) for kernel in kernels for cost in costs):
        held_out = np.empty((2, len(y)))
        for _, _, train, test in splits:
            held_out[:, test] = svm_scores(inner[np.ix_(train, train)], y[train], inner[np.ix_(test, train)], cost)
        midway = (held_out[1, y].mean() + held_out[1, ~y].mean()) / 2
        for row, threshold in enumerate([0, midway] if centred else [0]):
            if (reached := merit(y, held_out[row] - threshold)) > best:
                best, chosen = reached, (inner, across, cost, row, threshold)
    inner, across, cost, row, threshold = chosen
    return svm_scores(inner, y, across, cost)[row] - threshold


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
