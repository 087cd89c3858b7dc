"""How much each column counts in the space where ML-TPS places its anchors and measures its kernel."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from adpipe.learning.pairs import laplacian_product, squared_distances

SCALINGS = ("standard", "common", "relevance")

_SPARSITY = 1.2
_EVENNESS = 2.0
_ITERATIONS = 12  # Accuracy is level from about eight on.


def column_scale(X: NDArray, codes: NDArray, scaling: str) -> NDArray:
    """Compute factors that give the columns a mean variance of 1. A constant column gets 0.

    ``standard`` makes all variances equal, ``common`` keeps their ratios, and ``relevance`` learns them.
    """
    centre, spread = X.mean(axis=0), X.std(axis=0)
    varies = spread > 1e-12 * np.abs(centre)  # The rounding of its mean gives a constant column a little spread.
    scale = np.zeros(X.shape[1])
    if not varies.any():
        return scale
    if scaling == "relevance":
        wanted = relevance((X - centre)[:, varies] / spread[varies], codes)
    else:
        wanted = spread[varies] if scaling == "common" else np.ones(varies.sum())
    scale[varies] = wanted / np.sqrt(np.mean(wanted**2)) / spread[varies]
    return scale


def relevance(standardised: NDArray, codes: NDArray) -> NDArray:
    """A weight for each column, by neighbourhood components analysis with a diagonal metric.

    A radial kernel weighs all directions alike, so a few columns of noise hide any curved boundary from it.
    """
    columns = standardised.shape[1]
    start = np.full(columns, np.sqrt(2 / columns))  # Wide neighbourhoods, in which weak signals still add up.
    arguments = (standardised, codes[:, None] == codes)
    options = {"maxiter": _ITERATIONS, "ftol": 1e-3}
    weights = np.abs(minimize(relevance_loss, start, arguments, "L-BFGS-B", jac=True, options=options).x)
    return weights + 1e-6  # Where nothing helps they all shrink to 0, and this leaves them equal.


def relevance_loss(weights: NDArray, X: NDArray, same: NDArray) -> tuple[float, NDArray]:
    """Minus the expected hits of a random-neighbour rule, plus penalties on large and on uneven weights."""
    chance = squared_distances(X * weights, X * weights)
    np.fill_diagonal(chance, np.inf)
    np.subtract(chance.min(axis=1, keepdims=True), chance, out=chance)
    np.exp(np.maximum(chance, -50, out=chance), out=chance)  # Smaller numbers only slow the arithmetic.
    chance /= chance.sum(axis=1, keepdims=True)
    slopes = chance * same
    hits = slopes.sum(axis=1)
    slopes -= chance * hits[:, None]
    uneven = weights - weights.mean()
    loss = _SPARSITY * weights @ weights + _EVENNESS * uneven @ uneven - hits.sum()
    pull = (X * laplacian_product(slopes, X)).sum(axis=0)
    return loss, 2 * (weights * (pull + _SPARSITY) + _EVENNESS * uneven)
