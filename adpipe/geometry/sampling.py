"""Interpolation and smoothing. Values outside a grid are those of its nearest face unless a fill is given."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from adpipe.geometry.volume import Grid, Volume
from adpipe.jit import inline_kernel, kernel

Cell = tuple[np.uint64, np.uint64, np.float32]
FWHM_PER_SIGMA = 2.354820
_ZERO, _HALF = np.float32(0), np.float32(0.5)


@inline_kernel
def cell(position: np.float32, size: int) -> Cell:
    """The two neighbours along one axis, and the weight of the second. Unsigned indices skip numba's wrap-around."""
    clamped = min(max(position, _ZERO), np.float32(size - 1))
    low = np.int32(clamped)
    return np.uint64(low), np.uint64(min(int(low) + 1, size - 1)), clamped - np.float32(low)


@inline_kernel
def blend(values: np.ndarray, along_x: Cell, along_y: Cell, along_z: Cell, m: int) -> np.float32:
    """Channel ``m``, trilinearly."""
    i0, i1, a = along_x
    j0, j1, b = along_y
    k0, k1, c = along_z
    v00 = values[i0, j0, k0, m] + c * (values[i0, j0, k1, m] - values[i0, j0, k0, m])
    v01 = values[i0, j1, k0, m] + c * (values[i0, j1, k1, m] - values[i0, j1, k0, m])
    v10 = values[i1, j0, k0, m] + c * (values[i1, j0, k1, m] - values[i1, j0, k0, m])
    v11 = values[i1, j1, k0, m] + c * (values[i1, j1, k1, m] - values[i1, j1, k0, m])
    v0, v1 = v00 + b * (v01 - v00), v10 + b * (v11 - v10)
    return v0 + a * (v1 - v0)


@inline_kernel
def _voxel(to_voxels: np.ndarray, point: np.ndarray, n: int, axis: int) -> np.float32:
    return (
        to_voxels[axis, 0] * point[n, 0]
        + to_voxels[axis, 1] * point[n, 1]
        + to_voxels[axis, 2] * point[n, 2]
        + to_voxels[axis, 3]
    )


@kernel
def _trilinear(values: np.ndarray, to_voxels: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    nx, ny, nz, channels = values.shape
    for n in range(len(points)):
        along_x = cell(_voxel(to_voxels, points, n, 0), nx)
        along_y = cell(_voxel(to_voxels, points, n, 1), ny)
        along_z = cell(_voxel(to_voxels, points, n, 2), nz)
        for channel in range(channels):
            out[n, channel] = blend(values, along_x, along_y, along_z, channel)


@kernel
def _nearest(
    shape: np.ndarray, to_voxels: np.ndarray, points: np.ndarray, flat: np.ndarray, within: np.ndarray
) -> None:
    for n in range(len(points)):
        index, found = 0, True
        for axis in range(3):
            position = _voxel(to_voxels, points, n, axis) + _HALF
            found = found and 0 <= position <= shape[axis]
            index = index * shape[axis] + min(max(int(position), 0), shape[axis] - 1)
        flat[n], within[n] = index, found


def _arguments(grid: Grid, points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.linalg.inv(grid.affine).astype("f4"), np.ascontiguousarray(points_mm, "f4").reshape(-1, 3)


def _locate(grid: Grid, points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat index of each point's nearest voxel, and whether the point lies in that voxel."""
    flat, within = np.empty(points_mm.shape[:-1], "i4"), np.empty(points_mm.shape[:-1], bool)
    _nearest(np.array(grid.shape), *_arguments(grid, points_mm), flat.reshape(-1), within.reshape(-1))
    return flat, within


def inside(grid: Grid, points_mm: np.ndarray) -> np.ndarray:
    """Whether each of the (..., 3) points lies in a voxel of the grid."""
    return _locate(grid, points_mm)[1]


def sample(volume: Volume, points_mm: np.ndarray, *, nearest: bool = False, fill: float | None = None) -> np.ndarray:
    """Values at (..., 3) points: trilinear as float32, or the nearest voxel's in its own type."""
    channels = volume.data.shape[3:]
    if nearest:
        out = volume.data.reshape(-1, *channels)[_locate(volume.grid, points_mm)[0]]
    else:
        values = np.require(volume.data, "f4", ["C", "W"]).reshape(*volume.grid.shape, -1)
        out = np.empty(points_mm.shape[:-1] + channels, "f4")
        _trilinear(values, *_arguments(volume.grid, points_mm), out.reshape(-1, values.shape[3]))
    if fill is not None:
        out[~inside(volume.grid, points_mm)] = fill
    return out


def resample(volume: Volume, grid: Grid, *, nearest: bool = False, fill: float | None = None) -> Volume:
    """The volume on another grid of the same space."""
    if volume.grid.matches(grid):
        return Volume(volume.data if nearest else np.asarray(volume.data, "f4"), grid)
    return Volume(sample(volume, grid.points_mm(), nearest=nearest, fill=fill), grid)


def without_shear(volume: Volume) -> Volume:
    """The volume on a grid whose axes are at right angles, which is the only kind that ITK can place."""
    directions = volume.grid.affine[:3, :3] / volume.grid.spacing_mm
    if np.allclose(directions.T @ directions, np.eye(3), atol=1e-3):  # At most 0.2 mm across a head.
        return volume
    return resample(volume, volume.grid.enclosing(volume.grid.spacing_mm.min()), fill=0)


def _blurred_onto(volume: Volume, grid: Grid, sigma_mm: float | np.ndarray) -> Volume:
    """One small matrix product per axis, which is several times faster than filtering. ``grid`` has the same axes."""
    to_old = np.linalg.inv(volume.grid.affine) @ grid.affine
    matrices = []
    for axis, sigma_voxels in enumerate(np.maximum(sigma_mm / volume.grid.spacing_mm, 1e-3)):
        centres = to_old[axis, axis] * np.arange(grid.shape[axis]) + to_old[axis, 3]
        weights = softmax(-0.5 * ((centres[:, None] - np.arange(volume.grid.shape[axis])) / sigma_voxels) ** 2, axis=1)
        weights[weights < 1e-4 * weights.max(1, keepdims=True)] = 0
        matrices.append((weights / weights.sum(1, keepdims=True)).astype("f4"))
    return Volume(along_axes(matrices, np.asarray(volume.data, "f4")), grid)


def smooth(volume: Volume, sigma_mm: float | np.ndarray) -> Volume:
    """Gaussian blur of each channel, over the voxels that the grid has."""
    return _blurred_onto(volume, volume.grid, sigma_mm) if np.any(sigma_mm) else volume


def downsample(volume: Volume, spacing_mm: float, sigma_mm: float) -> Volume:
    """Blur, and thin out to ``spacing_mm`` along each axis that is finer."""
    grid = volume.grid.with_spacing(np.maximum(spacing_mm, volume.grid.spacing_mm))
    return _blurred_onto(volume, grid, np.maximum(sigma_mm, 0.3 * volume.grid.spacing_mm))


def along_axes(matrices: Sequence[np.ndarray], values: np.ndarray) -> np.ndarray:
    """Multiply each of the first three axes by its own (new, old) matrix."""
    shape = list(values.shape)
    shrinking = len(matrices[0]) < shape[0]
    for axis in (0, 1, 2) if shrinking else (2, 1, 0):  # The slow product along the last axis gets the small array.
        values = values.reshape(math.prod(shape[:axis]), shape[axis], -1)
        if values.shape[2] <= 3:  # One large product beats thousands of thin ones, even with zeros in it.
            values = values.reshape(len(values), -1) @ np.kron(matrices[axis].T, np.eye(values.shape[2], dtype="f4"))
        else:
            values = matrices[axis] @ values
        shape[axis] = len(matrices[axis])
    return values.reshape(shape)


def gradient(volume: Volume) -> np.ndarray:
    """Change per millimetre along the world's axes, as a new last axis."""
    by_voxel = np.stack(np.gradient(volume.data, axis=(0, 1, 2)), -1)
    return (by_voxel.reshape(-1, 3) @ np.linalg.inv(volume.grid.affine[:3, :3]).astype("f4")).reshape(by_voxel.shape)
