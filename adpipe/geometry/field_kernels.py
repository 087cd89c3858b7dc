"""Voxel loops over displacement fields: Jacobian determinants and the inverse."""

import numpy as np

from adpipe.geometry.sampling import blend, cell
from adpipe.jit import inline_kernel, kernel

Vector = tuple[float, float, float]
_PROBE = 0.05  # Voxels, for the derivatives of Newton's method.


@inline_kernel
def _triple(a: Vector, b: Vector, c: Vector) -> float:
    return a[0] * (b[1] * c[2] - b[2] * c[1]) - a[1] * (b[0] * c[2] - b[2] * c[0]) + a[2] * (b[0] * c[1] - b[1] * c[0])


@inline_kernel
def _edge(high: np.ndarray, low: np.ndarray, steps: int, axis: np.ndarray) -> Vector:
    return (
        (high[0] - low[0]) / steps + axis[0],
        (high[1] - low[1]) / steps + axis[1],
        (high[2] - low[2]) / steps + axis[2],
    )


@kernel
def determinants(shifts: np.ndarray, axes: np.ndarray) -> np.ndarray:
    nx, ny, nz, _ = shifts.shape
    out = np.empty((nx, ny, nz), np.float32)
    x_axis, y_axis, z_axis = axes[:, 0], axes[:, 1], axes[:, 2]
    for i in range(nx):
        i0, i1 = max(i - 1, 0), min(i + 1, nx - 1)
        for j in range(ny):
            j0, j1 = max(j - 1, 0), min(j + 1, ny - 1)
            for k in range(nz):
                k0, k1 = max(k - 1, 0), min(k + 1, nz - 1)
                out[i, j, k] = _triple(
                    _edge(shifts[i1, j, k], shifts[i0, j, k], i1 - i0, x_axis),
                    _edge(shifts[i, j1, k], shifts[i, j0, k], j1 - j0, y_axis),
                    _edge(shifts[i, j, k1], shifts[i, j, k0], k1 - k0, z_axis),
                )
    return out


@kernel
def _moved(shifts: np.ndarray, x: float, y: float, z: float) -> Vector:
    along_x = cell(np.float32(x), shifts.shape[0])
    along_y = cell(np.float32(y), shifts.shape[1])
    along_z = cell(np.float32(z), shifts.shape[2])
    return (
        x + blend(shifts, along_x, along_y, along_z, 0),
        y + blend(shifts, along_x, along_y, along_z, 1),
        z + blend(shifts, along_x, along_y, along_z, 2),
    )


@inline_kernel
def _minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def _origin(shifts: np.ndarray, target: Vector) -> Vector:
    """Newton's method in voxel units, with each step at most a voxel long and shorter as the search drags on."""
    x, y, z = _minus(target, _minus(_moved(shifts, target[0], target[1], target[2]), target))
    for attempt in range(60):
        here = _moved(shifts, x, y, z)
        miss = _minus(target, here)
        if miss[0] ** 2 + miss[1] ** 2 + miss[2] ** 2 < 1e-5:
            break
        a = _minus(_moved(shifts, x + _PROBE, y, z), here)
        b = _minus(_moved(shifts, x, y + _PROBE, z), here)
        c = _minus(_moved(shifts, x, y, z + _PROBE), here)
        scale = _triple(a, b, c) / _PROBE
        dx, dy, dz = miss
        if scale > 0.02 * _PROBE**2:
            dx, dy, dz = _triple(miss, b, c) / scale, _triple(a, miss, c) / scale, _triple(a, b, miss) / scale
        length = min(1.0, 0.93**attempt / (np.sqrt(dx * dx + dy * dy + dz * dz) + 1e-9))
        x, y, z = x + length * dx, y + length * dy, z + length * dz
    return x, y, z


@kernel
def invert(shifts: np.ndarray, targets: np.ndarray) -> np.ndarray:
    out = np.empty_like(targets)
    for n in range(len(targets)):
        target = np.float64(targets[n, 0]), np.float64(targets[n, 1]), np.float64(targets[n, 2])
        out[n, 0], out[n, 1], out[n, 2] = _origin(shifts, target)
    return out
