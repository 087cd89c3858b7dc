"""Threshold-free cluster enhancement (Smith and Nichols 2009), as an exact integral, on voxels or on a mesh."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from adpipe.jit import inline_kernel, kernel

_Index = np.uint32  # Unsigned indices skip numba's wrap-around.


@inline_kernel
def _root(links: np.ndarray, peak: _Index) -> _Index:
    while links[peak] != peak:
        links[peak] = links[links[peak]]
        peak = links[peak]
    return peak


@kernel
def _enhance(order: np.ndarray, heights: np.ndarray, neighbours: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Integrate extent^E h^2 dh (equation 1) for places in ``order``, of falling absolute ``heights``.

    As the threshold falls, each place starts a cluster or joins those beside it. A cluster is named for one of its
    peaks, from 1. From one merger to the next it is a branch of a tree, and a place's integral is the rest of its own
    branch's, plus those on the path to the root.
    """
    count, peaks, branches = len(order), 0, 0
    # Each place's cluster, times its sign; 0 while under the threshold. The last stands for "no neighbour".
    owners = np.zeros(count + 1, np.int32)
    links, extents, growing = np.empty(count + 1, _Index), np.empty(count + 1, _Index), np.empty(count + 1, _Index)
    reached = np.empty(count + 1)  # By cluster: h^3 / 3 where its integral stands.
    parents, integrals = np.empty(2 * count + 1, _Index), np.empty(2 * count + 1)  # By branch, from 1.
    joined, before = np.empty(count, _Index), np.empty(count)  # By step: the branch, and its integral until then.
    links[0] = integrals[0] = 0
    for step in range(count):
        sign, cube = 1 if heights[step] > 0 else -1, abs(np.float64(heights[step])) ** 3 / 3
        highest, below_lowest = _Index(0), _Index(count)
        for slot in range(neighbours.shape[1]):  # Tests here would be mispredicted half of the time. 0 - 1 wraps round.
            beside = links[_Index(max(sign * owners[_Index(neighbours[step, slot])], 0))]
            highest, below_lowest = max(highest, beside), min(below_lowest, _Index(beside - 1))
        if highest == 0:
            peaks, branches, root = peaks + 1, branches + 1, _Index(peaks + 1)
            links[root], extents[root], growing[root], parents[branches], integrals[branches] = root, 0, branches, 0, 0
        else:
            root = _root(links, highest)
            integrals[growing[root]] += weights[extents[root]] * (reached[root] - cube)
            for slot in range(neighbours.shape[1] if below_lowest + 1 != highest else 0):
                owner = sign * owners[_Index(neighbours[step, slot])]
                other = _root(links, _Index(owner) if owner > 0 else root)
                if other != root:
                    integrals[growing[other]] += weights[extents[other]] * (reached[other] - cube)
                    branches += 1
                    parents[growing[root]] = parents[growing[other]] = branches
                    root, other = (other, root) if extents[other] > extents[root] else (root, other)
                    links[other], growing[root], parents[branches], integrals[branches] = root, branches, 0, 0
                    extents[root] += extents[other]
        extents[root] += 1
        reached[root], owners[_Index(order[step])] = cube, sign * np.int64(root)
        joined[step], before[step] = growing[root], integrals[growing[root]]
    for peak in range(1, peaks + 1):
        if links[peak] == peak:
            integrals[growing[peak]] += weights[extents[peak]] * reached[peak]
    onward, enhanced = np.zeros(branches + 1), np.empty(count)
    for branch in range(branches, 0, -1):
        onward[branch] = integrals[parents[branch]] + onward[parents[branch]]
    for step in range(count):
        enhanced[_Index(order[step])] = max(integrals[joined[step]] - before[step], 0) + onward[joined[step]]
    return enhanced


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """Which places touch, and how much a cluster's extent counts."""

    neighbours: np.ndarray
    """(places, most neighbours) indices, padded with the number of places."""
    weights: np.ndarray
    """Each possible extent, raised to the power E."""

    @classmethod
    def of_voxels(cls, mask: np.ndarray) -> "Neighbourhood":
        """Join the voxels of a mask that share a face, with Smith and Nichols's E of 0.5."""
        padded, count = np.pad(mask, 1), int(mask.sum())
        index = np.full(padded.shape, count, np.int32)
        index[padded] = np.arange(count)
        columns = [np.roll(index, shift, axis)[padded] for axis in range(3) for shift in (1, -1)]
        return cls(np.column_stack(columns), np.sqrt(np.arange(count + 1.0)))

    @classmethod
    def of_mesh(cls, faces: np.ndarray, count: int) -> "Neighbourhood":
        """Join those of ``count`` vertices that share an edge, with the E of 1 that is usual in two dimensions."""
        edges = np.vstack([faces[:, pair] for pair in ([0, 1], [1, 2], [2, 0])])
        starts, ends = np.unique(np.vstack([edges, edges[:, ::-1]]), axis=0).T
        slots = np.arange(len(starts)) - np.searchsorted(starts, starts)
        neighbours = np.full((count, slots.max() + 1), count, np.int32)
        neighbours[starts, slots] = ends
        return cls(neighbours, np.arange(count + 1.0))

    def enhance(self, statistic: np.ndarray) -> np.ndarray:
        """Give the size of each place's enhanced statistic, with H = 2. Opposite signs never share a cluster."""
        statistic = np.asarray(statistic, np.float32)
        # Positive floats sort as their bits do, and one sort of keys with their indices is faster than argsort.
        keys = np.left_shift(abs(statistic).view(np.uint32), 32, dtype=np.int64)
        keys |= np.arange(len(statistic), dtype=np.int32)
        keys.sort()
        order = keys[::-1].astype(np.int32)
        del keys  # Memory that is reused costs less than new pages.
        return _enhance(order, statistic.take(order), self.neighbours.take(order, axis=0), self.weights)

    def clusters(self, signs: np.ndarray) -> list[np.ndarray]:
        """List the places of each connected set that has one sign. Places of sign 0 belong to none."""
        places = np.flatnonzero(signs)
        rows, slots = np.nonzero(np.append(signs, 0)[self.neighbours[places]] == signs[places, None])
        edges = rows, np.searchsorted(places, self.neighbours[places[rows], slots])
        count, labels = connected_components(sparse.coo_array((np.ones(len(rows)), edges), (len(places),) * 2))
        return np.split(places[np.argsort(labels, kind="stable")], np.cumsum(np.bincount(labels)))[:count]
