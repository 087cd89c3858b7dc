"""Whether a new map is unlike the training subjects' maps, or so like one that it must be the same person's."""

import numpy as np
from scipy.spatial.distance import cdist

from adpipe.features.arrays import Array, Fitted

_FLOOR = 0.02  # Of the typical region's spread: a region that barely varies must not outweigh the rest.


class Reference(Fitted):
    """The training subjects' regional sums of one map, and the usual distance from each to the nearest other."""

    spread: Array
    points: Array
    near: float
    far: float

    @classmethod
    def fit(cls, regions: np.ndarray) -> "Reference":
        spread = regions.std(axis=0)
        spread = np.maximum(spread, max(_FLOOR * np.median(spread), 1e-6))
        points = (regions / spread).round(3)
        distances = cdist(points, points)
        np.fill_diagonal(distances, np.inf)
        closest, low, middle, high = np.percentile(distances.min(axis=1), [5, 25, 50, 75])
        return cls(spread=spread, points=points, near=closest / 2, far=max(high + 3 * (high - low), 1.5 * middle, 0.1))

    def distance(self, regions: np.ndarray) -> float:
        """Measure the distance from one person's regional sums to the nearest training subject's."""
        return float(cdist([(regions / self.spread).round(3)], self.points).min())
