"""A scan as a cubic B-spline, with exact derivatives.

Trilinear interpolation blurs most between voxels and not at all on them, which differs between two visits by as much as
a year of atrophy. A cubic B-spline blurs alike everywhere (Unser 1999).
"""

import numpy as np
from scipy.special import ive

from adpipe.geometry.sampling import along_axes
from adpipe.geometry.volume import Volume, move
from adpipe.jit import kernel

VARIANCE_VOXELS = 1 / 3
"""Of the blur that the spline itself adds along each axis, in squared voxels."""
AXIS_PAIRS = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))
"""The order of the second derivatives."""
VALUE, SLOPES, CURVATURES = 0, slice(1, 4), slice(4, 10)

Taps = tuple[float, float, float, float]
_ONE, _HALF, _SIXTH, _TWO, _THREE = (np.float32(number) for number in (1, 0.5, 1 / 6, 2, 3))


@kernel
def _taps(position: np.float32, size: int) -> tuple[np.uint64, Taps, Taps, Taps]:
    """The first of four neighbours, and their weights for the value and its first and second derivatives."""
    clamped = min(max(position, _ONE), np.float32(size - 2.001))
    low = np.int32(clamped)
    t = clamped - np.float32(low)
    s = _ONE - t
    a, d, ss, tt = s * s * s * _SIXTH, t * t * t * _SIXTH, s * s * _HALF, t * t * _HALF
    middle = _TWO / _THREE
    values = a, middle - t * t + _THREE * d, middle - s * s + _THREE * a, d
    slopes = -ss, _THREE * tt - _TWO * t, _TWO * s - _THREE * ss, tt
    return np.uint64(low - 1), values, slopes, (s, _THREE * t - _TWO, _THREE * s - _TWO, t)  # type: ignore[return-value]


@kernel
def _evaluate(data: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    out = np.empty((len(voxels), 10), np.float32)
    for n in range(len(voxels)):
        i, x0, x1, x2 = _taps(voxels[n, 0], data.shape[0])
        j, y0, y1, y2 = _taps(voxels[n, 1], data.shape[1])
        k, z0, z1, z2 = _taps(voxels[n, 2], data.shape[2])
        f = fx = fy = fz = fxx = fyy = fzz = fxy = fxz = fyz = np.float32(0)
        for a in range(4):
            g = gy = gz = gyy = gzz = gyz = np.float32(0)
            for b in range(4):
                u, v = i + np.uint64(a), j + np.uint64(b)
                p, q = data[u, v, k], data[u, v, k + np.uint64(1)]
                r, s = data[u, v, k + np.uint64(2)], data[u, v, k + np.uint64(3)]
                h = z0[0] * p + z0[1] * q + z0[2] * r + z0[3] * s
                hz = z1[0] * p + z1[1] * q + z1[2] * r + z1[3] * s
                hzz = z2[0] * p + z2[1] * q + z2[2] * r + z2[3] * s
                g, gy, gyy = g + y0[b] * h, gy + y1[b] * h, gyy + y2[b] * h
                gz, gyz, gzz = gz + y0[b] * hz, gyz + y1[b] * hz, gzz + y0[b] * hzz
            f, fx, fxx = f + x0[a] * g, fx + x1[a] * g, fxx + x2[a] * g
            fy, fxy, fyy = fy + x0[a] * gy, fxy + x1[a] * gy, fyy + x0[a] * gyy
            fz, fxz, fzz = fz + x0[a] * gz, fxz + x1[a] * gz, fzz + x0[a] * gzz
            fyz += x0[a] * gyz
        out[n, 0], out[n, 1], out[n, 2], out[n, 3], out[n, 4] = f, fx, fy, fz, fxx
        out[n, 5], out[n, 6], out[n, 7], out[n, 8], out[n, 9] = fyy, fzz, fxy, fxz, fyz
    return out


def _chain_rule(to_voxels: np.ndarray) -> np.ndarray:
    """The (10, 10) matrix that takes derivatives by voxel to derivatives by millimetre."""
    matrix = np.eye(10, dtype="f4")
    matrix[SLOPES, SLOPES] = to_voxels
    for row, (a, b) in enumerate(AXIS_PAIRS, CURVATURES.start):
        outer = np.outer(to_voxels[a], to_voxels[b])
        matrix[row, CURVATURES] = (outer if a == b else outer + outer.T)[tuple(zip(*AXIS_PAIRS, strict=True))]
    return matrix


def sample_spline(volume: Volume, points_mm: np.ndarray) -> np.ndarray:
    """At (n, 3) points, (n, 10): the `VALUE`, its `SLOPES` and its `CURVATURES` along the world's axes."""
    to_voxels = np.linalg.inv(volume.grid.affine)
    data = np.require(volume.data, "f4", ["C", "W"])
    return _evaluate(data, move(to_voxels, points_mm)) @ _chain_rule(to_voxels[:3, :3])


def diffuse(volume: Volume, variance_mm2: np.ndarray) -> Volume:
    """Blur by the given variance along each voxel axis.

    A sampled Gaussian under half a voxel wide blurs far less than it should. The discrete Gaussian is exact at any
    width (Lindeberg 1990).
    """
    if variance_mm2.max() <= 0:
        return volume.with_data(np.asarray(volume.data, "f4"))
    matrices = []
    for size, variance in zip(volume.grid.shape, variance_mm2 / volume.grid.spacing_mm**2, strict=True):
        kernel = ive(np.arange(size), max(variance, 0))
        weights = np.where(kernel > 1e-6, kernel, 0)[np.abs(np.arange(size)[:, None] - np.arange(size))]
        matrices.append((weights / weights.sum(1, keepdims=True)).astype("f4"))
    return volume.with_data(along_axes(matrices, np.asarray(volume.data, "f4")))
