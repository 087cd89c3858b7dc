"""Whether a new map is unlike the training subjects' maps, or so like one that it must be the same person's."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from adpipe.features.arrays import Array, Fitted

_FLOOR = 0.02  # Of the typical region's spread: a region that barely varies must not outweigh the rest.
EVERY_VOXEL = 11  # For `same_people`. Smoothed neighbours say little more, and it compares every pair of subjects.
_STRANGERS_FROM = 6  # One person may have up to this many ids, and a group this small is not taken for one person.
_SAME_PERSON = 0.7  # Rescans gave 0.2 and 0.3, and strangers 0.87 or more. A false link only shares a fold.


def likeness_ratios(maps: np.ndarray, strangers_from: int) -> np.ndarray:
    """Give each pair's distance over that of either to their ``strangers_from``-th nearest, whichever is shorter.

    The distance is the angle between two people's departures from the mean map, which follow their own folds of cortex.
    """
    rows = np.array(maps, "f4")
    rows /= np.abs(rows).mean(axis=1, keepdims=True) + np.float32(1e-30)  # Two scans of one head may differ in scale.
    rows -= rows.mean(axis=0)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + np.float32(1e-30)
    distances = np.sqrt(np.maximum(1 - rows @ rows.T, 1e-6))
    np.fill_diagonal(distances, np.inf)
    strangers = np.partition(distances, strangers_from - 1, axis=1)[:, strangers_from - 1]
    return distances / np.minimum.outer(strangers, strangers)


def same_people(maps: np.ndarray, strangers_from: int) -> np.ndarray:
    """Find the (pairs, 2) rows whose maps are so alike that they are probably one person's, or twins'."""
    return np.argwhere(np.triu(likeness_ratios(maps, strangers_from) < _SAME_PERSON))


def same_subjects(subjects: Sequence[str], maps: np.ndarray, smallest_group: int | None = None) -> list[list[str]]:
    """Name each pair of `same_people`, in sorted order. Without groups, the smallest is taken as half of everybody."""
    strangers_from = min(max((smallest_group or len(maps) // 2) - 1, 2), _STRANGERS_FROM)
    pairs = same_people(maps, strangers_from) if len(maps) > strangers_from else ()
    return [sorted(subjects[row] for row in pair) for pair in pairs]


class Reference(Fitted):
    """The training subjects' regional sums of one map, and the usual distance from each to the nearest other."""

    spread: Array
    points: Array
    near: float
    far: float

    @classmethod
    def fit(cls, regions: np.ndarray, families: np.ndarray | None = None) -> "Reference":
        spread = regions.std(axis=0)
        spread = np.maximum(spread, max(_FLOOR * np.median(spread), 1e-6))
        points = (regions / spread).round(3)
        distances = cdist(points, points)
        families = np.arange(len(points)) if families is None else families
        distances[families[:, None] == families] = np.inf
        closest, low, middle, high = np.percentile(distances.min(axis=1), [5, 25, 50, 75])
        return cls(spread=spread, points=points, near=closest / 2, far=max(high + 3 * (high - low), 1.5 * middle, 0.1))

    def distance(self, regions: np.ndarray) -> float:
        """Measure the distance from one person's regional sums to the nearest training subject's."""
        return float(cdist([(regions / self.spread).round(3)], self.points).min())
