"""What the metric learners share as scikit-learn estimators."""

from collections.abc import Callable
from warnings import warn

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import minimize
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from adpipe.learning.neighbours import encode_classes
from adpipe.learning.pairs import difference_basis
from adpipe.parallel import one_thread

MAX_PAIRWISE_SAMPLES = 5000  # These learners hold all pairs: 200 MB a matrix at this size.
_MAX_ITERATIONS = 2000


def labelled_table(estimator: BaseEstimator, X: ArrayLike, y: ArrayLike) -> tuple[NDArray, NDArray, NDArray]:
    """The checked table, its sorted classes, and each sample's index among them."""
    table, labels = validate_data(estimator, X, y, dtype=np.float64, order="C")
    return table, *encode_classes(labels)


class Frame:
    """Coordinates for the learners that compare every pair: centred, of mean square length 1, and never wide."""

    def __init__(self, X: NDArray) -> None:
        if len(X) > MAX_PAIRWISE_SAMPLES:
            raise ValueError(
                f"X has {len(X):,} samples, and this learner compares every pair of them, so it takes at most "
                f"{MAX_PAIRWISE_SAMPLES:,}. Use fewer samples, or MLTPS."
            )
        self.centre = X.mean(axis=0)
        self.axes = difference_basis(X - self.centre) / (np.sqrt(X.var(axis=0).sum()) or 1.0)

    def __call__(self, X: NDArray) -> NDArray:
        return (X - self.centre) @ self.axes


def descend(loss: Callable[..., tuple[float, NDArray]], start: NDArray, *arguments: object, ftol: float) -> NDArray:
    """The minimum, by L-BFGS, of a loss that takes and returns arrays shaped like ``start``."""

    def flat_loss(flat: NDArray) -> tuple[float, NDArray]:
        value, gradient = loss(flat.reshape(start.shape), *arguments)
        return value, gradient.ravel()

    options = {"maxiter": _MAX_ITERATIONS, "ftol": ftol}
    result = minimize(flat_loss, start.ravel(), method="L-BFGS-B", jac=True, options=options)
    if result.nit >= _MAX_ITERATIONS:
        warn("The metric did not converge. Standardise the columns first.", ConvergenceWarning, stacklevel=2)
    return result.x.reshape(start.shape)


class MetricTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A supervised map, after which the Euclidean distance is the learned one."""

    def _map(self, X: NDArray) -> NDArray:
        raise NotImplementedError

    def transform(self, X: ArrayLike) -> NDArray:
        """Map (samples, features) ``X`` into the learned space."""
        check_is_fitted(self)
        return self._map(validate_data(self, X, reset=False, dtype=np.float64))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class LinearMetric(MetricTransformer):
    """A Mahalanobis metric. ``components_`` is the (outputs, features) L of M = L' L."""

    def _learn(self, X: NDArray, codes: NDArray) -> NDArray:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> "LinearMetric":
        """Learn the metric from (samples, features) ``X`` and the class labels ``y``."""
        table, self.classes_, codes = labelled_table(self, X, y)
        with one_thread():
            frame = Frame(table)
            self.components_ = self._learn(frame(table), codes) @ frame.axes.T
        self._n_features_out = len(self.components_)
        return self

    def _map(self, X: NDArray) -> NDArray:
        return X @ self.components_.T
