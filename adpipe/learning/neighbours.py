"""The nearest-neighbour rule, with a graded score so that it has a ROC curve."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.distance import cdist
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from adpipe.learning.pairs import row_batches


def encode_classes(y: NDArray) -> tuple[NDArray, NDArray]:
    """The sorted classes, and each sample's index among them."""
    check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y holds only one class ({classes[0]}). Give samples of at least two classes.")
    return classes, codes


def class_distances(queries: NDArray, samples: NDArray, codes: NDArray) -> NDArray:
    """Measure the (queries, classes) distance to each class's nearest sample. ``codes`` run 0, 1, ..."""
    # cdist subtracts coordinates. A matrix product would expand the square, whose rounding breaks exact ties.
    members = [samples[codes == code] for code in range(int(codes.max()) + 1)]
    nearest = [[cdist(queries[rows], each).min(axis=1) for each in members] for rows in row_batches(len(queries))]
    return np.hstack(nearest).T


def distance_contrast(other: NDArray, own: NDArray) -> NDArray:
    """The ratio of two distances, mapped to -1..1: positive where ``own`` is the shorter, 0 on a tie."""
    total = other + own
    return (other - own) / np.where(total > 0, total, 1)


def ratio_scores(distances: NDArray) -> NDArray:
    """Scores from (queries, classes) distances: for two classes one per query, positive for class 1."""
    if distances.shape[1] == 2:
        return distance_contrast(distances[:, 0], distances[:, 1])
    first, second = np.partition(distances, 1, axis=1)[:, :2, None].transpose(1, 0, 2)
    return distance_contrast(np.where(distances == first, second, first), distances)


class NearestClassMixin(ClassifierMixin):
    """Predictions and scores for a classifier that can say how far away each class is."""

    classes_: NDArray

    def _class_distances(self, X: NDArray) -> NDArray:
        raise NotImplementedError

    def _checked_distances(self, X: ArrayLike) -> NDArray:
        check_is_fitted(self)
        return self._class_distances(validate_data(self, X, reset=False, dtype=np.float64))

    def decision_function(self, X: ArrayLike) -> NDArray:
        """The ratio of the distances to each class, from -1 to 1; with two classes, positive for ``classes_[1]``."""
        return ratio_scores(self._checked_distances(X))

    def predict(self, X: ArrayLike) -> NDArray:
        """The nearest class; a tie goes to the first of ``classes_``."""
        nearest = self._checked_distances(X).argmin(axis=1)
        return self.classes_[nearest]
