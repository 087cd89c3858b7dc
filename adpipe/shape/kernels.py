"""Sums of the kernel k(r) = (1 + r^2 / (2 width^2))^-2 over all pairs of points.

Near zero k follows exp(-r^2 / width^2), and like it is positive definite, but it costs one division. Arrays are
(3, n), and no inner loop writes to memory: both are needed for the loops to vectorise. ``rate`` is 1 / (2 width^2).
"""

import numpy as np
from scipy.spatial.distance import cdist

from adpipe.jit import kernel

_ZERO, _ONE, _FOUR, _SIX = map(np.float32, (0, 1, 4, 6))


def rate_of(width_mm: float) -> np.float32:
    return np.float32(0.5 / width_mm**2)


def by_axis(rows: np.ndarray) -> np.ndarray:
    """(..., 3) coordinates as the (3, n) float32 that the kernels take."""
    return np.ascontiguousarray(rows.reshape(-1, 3).T, "f4")


def kernel_matrix(points_mm: np.ndarray, others_mm: np.ndarray, width_mm: float) -> np.ndarray:
    """Evaluate the kernel between every pair of (n, 3) and (m, 3) points."""
    return 1 / np.square(1 + rate_of(width_mm) * cdist(points_mm, others_mm, "sqeuclidean"))


@kernel
def convolve(x: np.ndarray, y: np.ndarray, b: np.ndarray, rate: np.float32) -> np.ndarray:
    """The field sum_j k(x_i, y_j) b_j at each x_i."""
    field = np.empty_like(x)
    for i in range(x.shape[1]):
        x0, x1, x2 = x[0, i], x[1, i], x[2, i]
        v0 = v1 = v2 = _ZERO
        for j in range(y.shape[1]):
            d0, d1, d2 = x0 - y[0, j], x1 - y[1, j], x2 - y[2, j]
            t = _ONE / (_ONE + rate * (d0 * d0 + d1 * d1 + d2 * d2))
            k = t * t
            v0, v1, v2 = v0 + k * b[0, j], v1 + k * b[1, j], v2 + k * b[2, j]
        field[0, i], field[1, i], field[2, i] = v0, v1, v2
    return field


@kernel
def pairing_gradients(
    x: np.ndarray, a: np.ndarray, y: np.ndarray, b: np.ndarray, rate: np.float32
) -> tuple[np.ndarray, np.ndarray]:
    """The gradients of sum_ij k(x_i, y_j) a_i . b_j by x and by a. The second is `convolve`'s field."""
    by_x, by_a = np.empty_like(x), np.empty_like(x)
    for i in range(x.shape[1]):
        x0, x1, x2, a0, a1, a2 = x[0, i], x[1, i], x[2, i], a[0, i], a[1, i], a[2, i]
        g0 = g1 = g2 = v0 = v1 = v2 = _ZERO
        for j in range(y.shape[1]):
            d0, d1, d2 = x0 - y[0, j], x1 - y[1, j], x2 - y[2, j]
            t = _ONE / (_ONE + rate * (d0 * d0 + d1 * d1 + d2 * d2))
            k = t * t
            v0, v1, v2 = v0 + k * b[0, j], v1 + k * b[1, j], v2 + k * b[2, j]
            pull = k * t * (a0 * b[0, j] + a1 * b[1, j] + a2 * b[2, j])
            g0, g1, g2 = g0 + pull * d0, g1 + pull * d1, g2 + pull * d2
        by_x[0, i], by_x[1, i], by_x[2, i] = -_FOUR * rate * g0, -_FOUR * rate * g1, -_FOUR * rate * g2
        by_a[0, i], by_a[1, i], by_a[2, i] = v0, v1, v2
    return by_x, by_a


@kernel
def hamiltonian_hessian(
    q: np.ndarray, p: np.ndarray, dq: np.ndarray, dp: np.ndarray, rate: np.float32
) -> tuple[np.ndarray, np.ndarray]:
    """How the gradients of H = sum_ij k(q_i, q_j) p_i . p_j / 2, by q and by p, change along (dq, dp)."""
    by_q, by_p = np.empty_like(q), np.empty_like(q)
    for i in range(q.shape[1]):
        g0 = g1 = g2 = v0 = v1 = v2 = _ZERO
        for j in range(q.shape[1]):
            d0, d1, d2 = q[0, i] - q[0, j], q[1, i] - q[1, j], q[2, i] - q[2, j]
            e0, e1, e2 = dq[0, i] - dq[0, j], dq[1, i] - dq[1, j], dq[2, i] - dq[2, j]
            t = _ONE / (_ONE + rate * (d0 * d0 + d1 * d1 + d2 * d2))
            k = t * t
            slope = -_FOUR * rate * k * t
            stretch = d0 * e0 + d1 * e1 + d2 * e2
            dot = p[0, i] * p[0, j] + p[1, i] * p[1, j] + p[2, i] * p[2, j]
            dot_change = dp[0, i] * p[0, j] + dp[1, i] * p[1, j] + dp[2, i] * p[2, j]
            dot_change += p[0, i] * dp[0, j] + p[1, i] * dp[1, j] + p[2, i] * dp[2, j]
            along, across = slope * (dot_change - _SIX * rate * t * stretch * dot), slope * dot
            g0, g1, g2 = g0 + along * d0 + across * e0, g1 + along * d1 + across * e1, g2 + along * d2 + across * e2
            v0 += k * dp[0, j] + slope * stretch * p[0, j]
            v1 += k * dp[1, j] + slope * stretch * p[1, j]
            v2 += k * dp[2, j] + slope * stretch * p[2, j]
        by_q[0, i], by_q[1, i], by_q[2, i] = g0, g1, g2
        by_p[0, i], by_p[1, i], by_p[2, i] = v0, v1, v2
    return by_q, by_p
