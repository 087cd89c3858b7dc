"""Sums over pairs of samples, which every metric learner needs, computed without listing the pairs."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

BATCH_ROWS = 4096


def row_batches(count: int) -> list[slice]:
    """Cut rows into batches. scikit-learn's ``gen_batches`` checks its arguments for longer than a small fit takes."""
    return [slice(start, start + BATCH_ROWS) for start in range(0, count, BATCH_ROWS)]


def squared_distances(queries: NDArray, samples: NDArray) -> NDArray:
    """Compute (..., queries, samples) squared distances by one product. Centre the data first, for rounding."""
    squared = (-2 * queries) @ samples.swapaxes(-1, -2)
    squared += np.einsum("...i,...i", queries, queries)[..., :, None]
    squared += np.einsum("...i,...i", samples, samples)[..., None, :]
    return np.maximum(squared, 0, out=squared)


def pair_scatters(
    X: NDArray, codes: NDArray, features: Callable[[NDArray], NDArray] = np.asarray
) -> tuple[NDArray, NDArray]:
    """The sums of d d' over same-class and over different-class pairs, d being the difference in ``features``.

    Each pair counts once. The work is done on class sums, a batch of rows at a time.
    """
    counts = np.bincount(codes)
    origin = features(X[:1])  # Differences ignore a shift, and sums of squares lose less to rounding after it.
    width = origin.shape[1]
    sums, plain, weighted = np.zeros((len(counts), width)), np.zeros((width, width)), np.zeros((width, width))
    for rows in row_batches(len(X)):
        batch = features(X[rows]) - origin
        np.add.at(sums, codes[rows], batch)
        plain += batch.T @ batch
        weighted += (batch.T * counts[codes[rows]]) @ batch
    similar = weighted - sums.T @ sums
    total = sums.sum(axis=0)
    return similar, len(X) * plain - np.outer(total, total) - similar


def laplacian_product(weights: NDArray, X: NDArray) -> NDArray:
    """The Y for which X' Y is the sum over i and j of weights[i, j] (x_i - x_j)(x_i - x_j)'."""
    return (weights.sum(axis=0) + weights.sum(axis=1))[:, None] * X - weights @ X - weights.T @ X


def difference_basis(centred: NDArray) -> NDArray:
    """Orthonormal (features, k) axes that hold every difference between samples, k being at most their number."""
    samples, features = centred.shape
    if features <= samples:
        return np.eye(features)
    return np.linalg.svd(centred, full_matrices=False)[2][: samples - 1].T


def nearest_pairs(squared: NDArray, allowed: NDArray, count: int) -> tuple[NDArray, NDArray]:
    """(samples, k) indices of each sample's nearest allowed others, and which of those places could be filled."""
    masked = np.where(allowed, squared, np.inf)
    np.fill_diagonal(masked, np.inf)
    nearest = np.argsort(masked, axis=1, kind="stable")[:, :count]
    return nearest, np.isfinite(np.take_along_axis(masked, nearest, axis=1))
