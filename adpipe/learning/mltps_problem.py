"""Equation 7 of Shi et al., solved in closed form.

With the features [z, G(z)] and the coefficients T = [B; W], it asks for the least tr(T' cost T) / tr(T' different T).
The optimum is one generalised eigenvector, which flattens the data on to a line and often classifies worse than no
learning. Inverse iteration from the identity map approaches it through maps of full rank, and the same
eigendecomposition gives every one of them.
"""

import kmedoids
import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray
from scipy.linalg import eigh, null_space

from adpipe.learning.pairs import difference_basis, pair_scatters, squared_distances
from adpipe.learning.spline import ThinPlateSpline, radial_kernel

MAX_ANCHORS = 500  # The eigenproblem's time grows with their cube.
_MEDOID_SAMPLES = 2000
_RIDGE = 3.0  # On B, times features / samples, in units of a feature's mean scatter within classes.
_JITTER = 1e-10  # Keeps the cost definite when columns or anchors repeat.
_STEPS = np.r_[0, np.geomspace(0.01, 300, 60)]


def choose_anchors(scaled: NDArray, fraction: float, rng: RandomState) -> NDArray:
    """The k-medoids of the samples, or of a random subset where a full distance matrix would be too large."""
    count = int(np.clip(round(fraction * len(scaled)), 1, MAX_ANCHORS))
    pool = scaled[rng.permutation(len(scaled))[:_MEDOID_SAMPLES]]
    distances = np.sqrt(squared_distances(pool, pool))
    return pool[kmedoids.fasterpam(distances, count, random_state=rng, n_cpu=1).medoids]


class SplineProblem:
    """Equation 7 for one training set. Coefficients are (linear + bending, outputs), in the two bases held here."""

    def __init__(self, X: NDArray, codes: NDArray, scale: NDArray, anchor_fraction: float, rng: RandomState) -> None:
        self.centre, self.scale = X.mean(axis=0), scale
        scaled = (X - self.centre) * scale
        self.anchors = choose_anchors(scaled, anchor_fraction, rng)
        self.linear_basis = difference_basis(scaled)
        # Any W in this basis meets the side conditions, and has the same norm as its coefficients. The triangular
        # factor has their null space, and is small however many features there are.
        conditions = np.c_[np.ones(len(self.anchors)), self.anchors].T
        self.bending_basis = null_space(np.linalg.qr(conditions, mode="r"))
        self.similar, self.different = pair_scatters(X, codes, self.features)
        self.outputs = self.linear_basis.shape[1]
        self.is_bending = np.arange(len(self.similar)) >= self.outputs

        counts = np.bincount(codes)
        similar_pairs = max(float(counts @ (counts - 1)) / 2, 1.0)
        variances = np.diag(self.similar + self.different) / len(X) ** 2
        self.lambda_unit = 2 * similar_pairs * (variances[self.is_bending].mean() if self.is_bending.any() else 1)
        self._ridge = _RIDGE * np.diag(self.similar)[: self.outputs].sum() / len(X)
        self._jitter = _JITTER * similar_pairs * (1 + variances)

    def features(self, X: NDArray) -> NDArray:
        """Expand samples into [z, G(z)] in the two bases. Times the coefficients, this is the map f(x)."""
        scaled = (X - self.centre) * self.scale
        return np.hstack([scaled @ self.linear_basis, radial_kernel(scaled, self.anchors) @ self.bending_basis])

    def solve(self, lam: float, progress: NDArray) -> NDArray:
        """(progress, coefficients, outputs): the maps whose objective is that share of the way to its least value.

        A progress of 1 is the exact optimum, and is asked for alone.
        """
        exact = progress[0] == 1
        cost = self.similar + np.diag(np.where(self.is_bending, lam, 0 if exact else self._ridge) + self._jitter)
        gains, vectors = eigh(self.different, cost, check_finite=False)
        if exact:
            return vectors[None, :, -1:]
        identity = vectors.T @ cost[:, : self.outputs]
        return (vectors * _damping(gains, (identity**2).sum(axis=1), progress)[:, None]) @ identity

    def objective(self, coefficients: NDArray, lam: float) -> float:
        """Evaluate J of equation 7, with the map scaled so that the different-class pairs sum to 1."""
        cost = np.vdot(coefficients, self.similar @ coefficients) + lam * (coefficients[self.is_bending] ** 2).sum()
        spread = np.vdot(coefficients, self.different @ coefficients)
        return float(cost / spread) if spread > 0 else np.inf

    def spline(self, coefficients: NDArray) -> ThinPlateSpline:
        """The map, scaled to leave the classes as far apart as it found them, which suits any later estimator."""
        before = np.diag(self.different)[: self.outputs].sum()
        after = np.vdot(coefficients, self.different @ coefficients)
        linear, bending = np.split(coefficients * (np.sqrt(before / after) if after > 0 else 1), [self.outputs])
        return ThinPlateSpline(
            self.centre, self.scale, self.anchors, self.linear_basis @ linear, self.bending_basis @ bending
        )


def _damping(gains: NDArray, start_energy: NDArray, progress: NDArray) -> NDArray:
    """(progress, eigenvectors) factors: t steps of inverse iteration multiply each eigenvector by its gain^t.

    The t that a table needs varies a hundredfold with lambda, so it is looked up from the fall in the objective.
    """
    relative = np.maximum(gains / max(gains[-1], 1e-300), 1e-12)
    log_gains = np.log(relative / relative[-1])
    energy = start_energy * np.exp(np.maximum(2 * _STEPS[:, None] * log_gains, -200))
    objective = energy.sum(axis=1) / (energy @ relative)
    fall = np.maximum.accumulate(objective[0] - objective)
    steps = np.where(progress > 0, np.interp(progress * fall[-1], fall, _STEPS), 0)
    return np.exp(np.maximum(steps[:, None] * log_gains, -100))
