"""Large-margin nearest neighbours, with one metric or one for each class (Weinberger and Saul, 2009)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from adpipe.jit import kernel
from adpipe.learning.metric_base import Frame, LinearMetric, descend, labelled_table
from adpipe.learning.neighbours import NearestClassMixin, class_distances
from adpipe.learning.pairs import laplacian_product, nearest_pairs, squared_distances
from adpipe.parallel import one_thread

_FTOL = 1e-5


@kernel
def _pull_and_push(squared: NDArray, codes: NDArray, targets: NDArray) -> tuple[float, NDArray]:
    """The loss with mu = 1/2, and its slope in each squared distance.

    A sample is pulled towards its targets, and pushes away any other class that comes within 1 of their distance.
    """
    loss, slopes = 0.0, np.zeros_like(squared)
    for pair in range(len(targets)):
        sample, target = targets[pair]
        reach, impostors = squared[sample, target] + 1, 0.0
        for other in range(len(codes)):
            inside = 1.0 if (codes[other] != codes[sample]) & (squared[sample, other] < reach) else 0.0
            loss += inside * (reach - squared[sample, other])
            slopes[sample, other] -= inside
            impostors += inside
        loss += squared[sample, target]
        slopes[sample, target] += 1 + impostors
    return loss / 2, slopes / 2


def target_pairs(X: NDArray, codes: NDArray, count: int) -> NDArray:
    """(pairs, 2): each sample with its ``count`` nearest classmates, or as many as it has."""
    nearest, filled = nearest_pairs(squared_distances(X, X), codes[:, None] == codes, count)
    return np.column_stack([np.nonzero(filled)[0], nearest[filled]])


def lmnn_loss(L: NDArray, X: NDArray, codes: NDArray, targets: NDArray) -> tuple[float, NDArray]:
    """The loss and its gradient for one (features, features) map."""
    mapped = X @ L.T
    loss, slopes = _pull_and_push(squared_distances(mapped, mapped), codes, targets)
    return loss, 2 * laplacian_product(slopes, mapped).T @ X


def multi_metric_loss(maps: NDArray, X: NDArray, codes: NDArray, targets: NDArray) -> tuple[float, NDArray]:
    """The same for (classes, features, features) maps: the distance to a sample is measured in its class's."""
    mapped = X @ maps.swapaxes(1, 2)
    squared = np.empty((len(X), len(X)))
    for code, points in enumerate(mapped):
        squared[:, codes == code] = squared_distances(points, points[codes == code])
    loss, slopes = _pull_and_push(squared, codes, targets)
    pushed = [laplacian_product(slopes * (codes == code), points).T for code, points in enumerate(mapped)]
    return loss, 2 * np.array(pushed) @ X


class LMNN(LinearMetric):
    """Brings each sample's ``n_targets`` nearest classmates closer than any other class, by a margin."""

    def __init__(self, *, n_targets: int = 3) -> None:
        self.n_targets = n_targets

    def _learn(self, X: NDArray, codes: NDArray) -> NDArray:
        return descend(lmnn_loss, np.eye(X.shape[1]), X, codes, target_pairs(X, codes, self.n_targets), ftol=_FTOL)


class MultiMetricLMNN(NearestClassMixin, BaseEstimator):
    """1-NN with a metric for each class, all learned together from LMNN's, so that their distances compare."""

    def __init__(self, *, n_targets: int = 3) -> None:
        self.n_targets = n_targets

    def fit(self, X: ArrayLike, y: ArrayLike) -> "MultiMetricLMNN":
        """Learn the metrics from (samples, features) ``X`` and the class labels ``y``."""
        table, self.classes_, self.codes_ = labelled_table(self, X, y)
        with one_thread():
            self.frame_ = Frame(table)
            self.samples_ = self.frame_(table)
            data = (self.samples_, self.codes_, target_pairs(self.samples_, self.codes_, self.n_targets))
            shared = descend(lmnn_loss, np.eye(self.samples_.shape[1]), *data, ftol=_FTOL)
            self.maps_ = descend(multi_metric_loss, np.array([shared] * len(self.classes_)), *data, ftol=_FTOL)
        return self

    def _class_distances(self, X: NDArray) -> NDArray:
        queries, members = self.frame_(X), [self.samples_[self.codes_ == code] for code in range(len(self.maps_))]
        return np.hstack(
            [
                class_distances(queries @ L.T, member @ L.T, np.zeros(len(member), int))
                for L, member in zip(self.maps_, members, strict=True)
            ]
        )
