"""PLML's first step: each sample as a smooth, local mixture of k-means centres."""

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from scipy.sparse import coo_array, sparray
from scipy.sparse.csgraph import laplacian
from sklearn.cluster import KMeans

from adpipe.learning.pairs import nearest_pairs, squared_distances

_LOCALITY = 1.0
_SMOOTHNESS = 100.0
_GRAPH_NEIGHBOURS = 6
_ITERATIONS = 300


def project_on_simplex(rows: NDArray) -> NDArray:
    """The nearest rows that are non-negative and sum to 1."""
    falling = -np.sort(-rows, axis=1)
    shifts = (falling.cumsum(axis=1) - 1) / np.arange(1, rows.shape[1] + 1)
    return np.maximum(rows - shifts.max(axis=1, keepdims=True), 0)


def neighbour_laplacian(X: NDArray) -> sparray:
    """The normalised Laplacian of the neighbour graph, each edge's width set by the density at its two ends."""
    squared = squared_distances(X, X)
    nearest, _ = nearest_pairs(squared, np.array(True), min(_GRAPH_NEIGHBOURS, len(X) - 1))
    width = np.sqrt(squared[np.arange(len(X)), nearest[:, -1]]) + 1e-9
    start, end = np.repeat(np.arange(len(X)), nearest.shape[1]), nearest.ravel()
    similarity = np.exp(-squared[start, end] / (width[start] * width[end]))
    edges = coo_array((similarity, (start, end)), shape=squared.shape).tocsr()
    return laplacian(edges.maximum(edges.T), normed=True).tocsr()


def weights_gradient(weights: NDArray, X: NDArray, centres: NDArray, graph: sparray) -> NDArray:
    """Differentiate |X - W U|^2 + locality * sum(W * squared distances to U) + smoothness * tr(W' L W) by W."""
    fit = 2 * (weights @ centres - X) @ centres.T
    return fit + _LOCALITY * squared_distances(X, centres) + 2 * _SMOOTHNESS * (graph @ weights)


def mixing_weights(X: NDArray, count: int, rng: RandomState) -> NDArray:
    """(samples, at most ``count``) weights whose rows sum to 1, by accelerated projected gradient descent."""
    distinct = len(np.unique(X.round(9), axis=0))
    centres = KMeans(min(count, distinct), n_init=1, random_state=rng).fit(X).cluster_centers_
    graph = neighbour_laplacian(X)
    step = 1 / (2 * np.linalg.norm(centres, 2) ** 2 + 4 * _SMOOTHNESS)  # The Laplacian's eigenvalues are at most 2.
    weights = ahead = np.full((len(X), len(centres)), 1 / len(centres))
    for iteration in range(_ITERATIONS):
        previous, weights = weights, project_on_simplex(ahead - step * weights_gradient(ahead, X, centres, graph))
        ahead = weights + iteration / (iteration + 3) * (weights - previous)
    return weights
