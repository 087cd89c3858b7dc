"""Threshold-free cluster enhancement (Smith and Nichols 2009), as an exact integral, on voxels or on a mesh."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from adpipe.jit import inline_kernel, kernel


@inline_kernel
def _root(links: np.ndarray, place: int) -> int:
    while links[place] != place:
        links[place] = links[links[place]]
        place = links[place]
    return place


@kernel
def _enhance(order: np.ndarray, heights: np.ndarray, neighbours: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Integrate extent^E h^2 dh (equation 1) for places in ``order``, of falling absolute ``heights``.

    As the threshold falls, each place joins the clusters beside it into a new one, which keeps its extent until
    another place joins it. Those steps form a tree, and a place's integral is the sum along its path to the root.
    """
    count = len(order)
    signs = np.zeros(count + 1, np.int8)  # 0 while under the threshold. The last stands for "no neighbour".
    links, extents, latest = np.empty(count, np.int32), np.empty(count, np.int32), np.empty(count, np.int32)
    parents, rates = np.full(count, count, np.int32), np.empty(count)
    beside = np.empty(neighbours.shape[1] + 1, np.int32)
    for step in range(count):
        place, sign, found = order[step], 1 if heights[step] > 0 else -1, 0
        for other in neighbours[step]:
            beside[found] = other
            found += signs[other] == sign  # A branch here would be mispredicted half of the time.
        root, extent = place, 1
        links[place] = place
        for index in range(found):
            other = _root(links, beside[index])
            if other != root:
                parents[latest[other]] = step
                larger = extents[other] >= extent
                extent += extents[other]
                root, other = (other, root) if larger else (root, other)
                links[other] = root
        signs[place], extents[root], latest[root], rates[step] = sign, extent, step, weights[extent]
    cubes, integrals, enhanced = np.zeros(count + 1), np.zeros(count + 1), np.empty(count)
    for step in range(count - 1, -1, -1):
        parent, cubes[step] = parents[step], abs(np.float64(heights[step])) ** 3 / 3
        integrals[step] = integrals[parent] + rates[step] * (cubes[step] - cubes[parent])
        enhanced[order[step]] = integrals[step]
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
        keys = abs(statistic).view(np.uint32).astype(np.int64) << 32 | np.arange(len(statistic))
        keys.sort()
        order = keys[::-1].astype(np.int32)
        return _enhance(order, statistic.take(order), self.neighbours.take(order, axis=0), self.weights)

    def clusters(self, signs: np.ndarray) -> list[np.ndarray]:
        """List the places of each connected set that has one sign. Places of sign 0 belong to none."""
        places = np.flatnonzero(signs)
        rows, slots = np.nonzero(np.append(signs, 0)[self.neighbours[places]] == signs[places, None])
        edges = rows, np.searchsorted(places, self.neighbours[places[rows], slots])
        count, labels = connected_components(sparse.coo_array((np.ones(len(rows)), edges), (len(places),) * 2))
        return np.split(places[np.argsort(labels, kind="stable")], np.cumsum(np.bincount(labels)))[:count]
