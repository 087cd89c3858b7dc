"""The thin-plate spline that ML-TPS learns (Shi et al., equations 5 and 6)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from adpipe.learning.pairs import row_batches


def radial_kernel(points: NDArray, anchors: NDArray) -> NDArray:
    """(points, anchors) values of equation 5: r^2 ln r in an even number of dimensions, else r."""
    squared = cdist(points, anchors, "sqeuclidean")
    if points.shape[1] % 2:
        return np.sqrt(squared)
    return 0.5 * squared * np.log(np.where(squared > 0, squared, 1))


@dataclass(frozen=True, eq=False)
class ThinPlateSpline:
    """Equation 6, f(z) = z B + G(z) W, on the scaled features z = (x - centre) * scale."""

    centre: NDArray
    """(features,)"""
    scale: NDArray
    """(features,); 0 for a feature that is ignored."""
    anchors: NDArray
    """(anchors, features), scaled."""
    linear: NDArray
    """B, (features, outputs)."""
    weights: NDArray
    """W, (anchors, outputs)."""

    def __call__(self, X: NDArray) -> NDArray:
        return np.vstack([self._map(X[rows]) for rows in row_batches(len(X))])

    def _map(self, X: NDArray) -> NDArray:
        scaled = (X - self.centre) * self.scale
        return scaled @ self.linear + radial_kernel(scaled, self.anchors) @ self.weights
