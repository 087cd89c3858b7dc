"""Embeddings fitted on a training fold and extended to a test fold (Feng 2.4; the extensions of Bengio et al. 2004).

Each returns the training and the test coordinates, the most important first.
No test subject affects a training coordinate or another test subject. There may be fewer columns than were asked for.
"""

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.csgraph import csgraph_from_dense, minimum_spanning_tree, shortest_path
from sklearn import config_context
from sklearn.decomposition import KernelPCA

_ROUNDING = 1e-12  # An eigenvalue below this share of the trace is rounding error.
Coordinates = tuple[np.ndarray, np.ndarray]


def _leading(matrix: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to ``count`` eigenpairs with positive values, the largest first."""
    values, vectors = eigh(matrix, driver="evd", check_finite=False)
    keep = np.flatnonzero(values > 1e-9 * max(values[-1], 1e-9))[::-1][:count]
    return values[keep], vectors[:, keep]


def pca(within: np.ndarray, across: np.ndarray, dimensions: int) -> Coordinates:
    """Project on principal components, from (train, train) inner products ``within`` and (test, train) ``across``."""
    with config_context(assume_finite=True, skip_parameter_validation=True):
        model = KernelPCA(kernel="precomputed", eigen_solver="dense")
        train = model.fit_transform(within)
        keep = np.flatnonzero(model.eigenvalues_ > _ROUNDING * max(np.trace(within), _ROUNDING))[:dimensions]
        return train[:, keep], model.transform(across)[:, keep]


def mds(within: np.ndarray, across: np.ndarray, dimensions: int) -> Coordinates:
    """Embed by classical scaling of (train, train) distances ``within``, extended by (test, train) ``across``."""
    means = np.mean(within**2, axis=0)
    train, test = ((means - rows**2) - (means - rows**2).mean(axis=1, keepdims=True) for rows in (within, across))
    values, vectors = _leading(train / 2, dimensions)
    return vectors * np.sqrt(values), test / 2 @ vectors / np.sqrt(values)


def _graph(within: np.ndarray, across: np.ndarray, neighbours: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Link two subjects if either is among the other's nearest. Gives links within and across, and each reach."""
    neighbours = min(neighbours, max(len(within) // 3, 1))
    reach = np.partition(within, neighbours, axis=1)[:, neighbours]
    test_reach = np.partition(across, neighbours - 1, axis=1)[:, neighbours - 1]
    linked = (within <= np.maximum(reach[:, None], reach)) & ~np.eye(len(within), dtype=bool)
    return linked, across <= np.maximum(test_reach[:, None], reach), reach


def isomap(within: np.ndarray, across: np.ndarray, dimensions: int, neighbours: int) -> Coordinates:
    """Embed the shortest paths through the neighbour graph, which a spanning tree keeps in one piece."""
    linked, test_linked, _ = _graph(within, across, neighbours)
    linked |= minimum_spanning_tree(within).toarray() > 0
    paths = shortest_path(csgraph_from_dense(np.where(linked, within, np.inf), null_value=np.inf), directed=False)
    test_paths = [(row[near, None] + paths[near]).min(axis=0) for row, near in zip(across, test_linked, strict=True)]
    return mds(paths, np.array(test_paths), dimensions)


def laplacian(within: np.ndarray, across: np.ndarray, dimensions: int, neighbours: int) -> Coordinates:
    """Laplacian eigenmaps with heat-kernel weights. Everybody is placed at the weighted mean of their neighbours.

    That scales each eigenvector by one minus its eigenvalue, where the Nystrom formula would divide by this and
    magnify the noise of the later ones.
    """
    linked, test_linked, reach = _graph(within, across, neighbours)
    width = max(float(np.median(reach)), 1e-9)
    # The floor keeps an outlier attached.
    weights, test_weights = (
        near * np.maximum(np.exp(-((rows / width) ** 2)), 1e-3)
        for near, rows in ((linked, within), (test_linked, across))
    )
    root = np.sqrt(weights.sum(axis=1))
    without_constant = weights / np.outer(root, root) - np.outer(root, root) / (root @ root)
    vectors = _leading(without_constant, dimensions)[1] / root[:, None]
    train, test = (rows @ vectors / rows.sum(axis=1, keepdims=True) for rows in (weights, test_weights))
    return train, test


def embed(
    kind: str, data: np.ndarray, train: np.ndarray, test: np.ndarray, dimensions: int, neighbours: int
) -> Coordinates:
    """Embed by name. ``data`` has a row for each subject: volumes, inner products for pca, or else distances."""
    if kind == "volume":
        return data[train], data[test]
    within, across = data[np.ix_(train, train)], data[np.ix_(test, train)]
    if kind in ("pca", "mds"):
        return {"pca": pca, "mds": mds}[kind](within, across, dimensions)
    return {"isomap": isomap, "laplacian": laplacian}[kind](within, across, dimensions, neighbours)
