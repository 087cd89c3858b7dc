"""Interpolation and smoothing. Values outside a grid are those of its nearest face unless a fill is given."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from scipy.special import softmax

from adpipe.geometry.volume import Grid, Volume, contiguous
from adpipe.jit import inline_kernel, kernel

Cell = tuple[np.uint64, np.uint64, np.float32]
FWHM_PER_SIGMA = 2.354820
_ZERO, _HALF = np.float32(0), np.float32(0.5)
_BATCH = 256  # Points whose cells stay in the processor's first cache.
_BAND_ROWS = 32  # Fewer would skip more of a blur's zeros, but make products too thin for BLAS.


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


@kernel
def _trilinear(
    values: np.ndarray, shape: np.ndarray, to_voxels: np.ndarray, points: np.ndarray, out: np.ndarray
) -> None:
    """All arrays but the matrix are flat. Points go in batches, in loops that are plain enough to be vectorised."""
    channels = np.uint64(shape[3])
    corners, weights = np.empty(_BATCH, np.uint64), np.empty((3, _BATCH), np.float32)
    steps = np.empty(3, np.uint64)
    for start in range(0, len(points) // 3, _BATCH):
        batch = points[3 * start : 3 * (start + _BATCH)]
        corners[:], stride = 0, channels
        for axis in (2, 1, 0):
            a, b, c, d = to_voxels[axis, 0], to_voxels[axis, 1], to_voxels[axis, 2], to_voxels[axis, 3]
            last, last_cell, weight = np.float32(shape[axis] - 1), np.int32(max(shape[axis] - 2, 0)), weights[axis]
            for n in range(len(batch) // 3):
                position = min(max(a * batch[3 * n] + b * batch[3 * n + 1] + c * batch[3 * n + 2] + d, _ZERO), last)
                low = min(np.uint32(np.int32(position)), np.uint32(last_cell))
                weight[n] = position - np.float32(low)
                corners[n] += low * stride
            steps[axis] = stride if shape[axis] > 1 else 0
            stride *= np.uint64(shape[axis])
        di, dj, dk = steps[0], steps[1], steps[2]
        for channel in range(shape[3]):
            source, target = values[channel:], out[start * shape[3] + channel :]
            for n in range(len(batch) // 3):
                at, a, b, c = corners[n], weights[0, n], weights[1, n], weights[2, n]
                v00 = source[at] + c * (source[at + dk] - source[at])
                v01 = source[at + dj] + c * (source[at + dj + dk] - source[at + dj])
                v10 = source[at + di] + c * (source[at + di + dk] - source[at + di])
                v11 = source[at + di + dj] + c * (source[at + di + dj + dk] - source[at + di + dj])
                v0, v1 = v00 + b * (v01 - v00), v10 + b * (v11 - v10)
                target[np.uint64(n) * channels] = v0 + a * (v1 - v0)


@kernel
def _nearest(
    shape: np.ndarray, to_voxels: np.ndarray, points: np.ndarray, flat: np.ndarray, within: np.ndarray
) -> None:
    for start in range(0, len(flat), _BATCH):
        batch, index, found = points[3 * start :], flat[start : start + _BATCH], within[start : start + _BATCH]
        index[:], found[:] = 0, True
        for axis in range(3):
            a, b, c, d = to_voxels[axis, 0], to_voxels[axis, 1], to_voxels[axis, 2], to_voxels[axis, 3]
            size, last = np.float32(shape[axis]), np.float32(shape[axis] - 1)
            for n in range(len(index)):
                position = a * batch[3 * n] + b * batch[3 * n + 1] + c * batch[3 * n + 2] + d + _HALF
                found[n] &= (position >= 0) & (position <= size)
                index[n] = index[n] * shape[axis] + np.int32(min(max(position, _ZERO), last))


def _arguments(grid: Grid, points_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.linalg.inv(grid.affine).astype("f4"), np.ascontiguousarray(points_mm, "f4").reshape(-1)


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
    within = None
    if nearest:
        flat, within = _locate(volume.grid, points_mm)
        out = volume.data.reshape(-1, *channels).take(flat, 0)
    else:
        values = np.require(contiguous(volume.data, dtype="f4"), requirements="W").reshape(-1)
        shape, out = (
            np.array([*volume.grid.shape, math.prod(channels)]),
            np.empty(points_mm.shape[:-1] + channels, "f4"),
        )
        _trilinear(values, shape, *_arguments(volume.grid, points_mm), out.reshape(-1))
    if fill is not None:
        out[~(inside(volume.grid, points_mm) if within is None else within)] = fill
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


@lru_cache(16)  # A cohort's maps are all blurred alike.
def _blur_matrix(old: int, new: int, step: float, start: float, sigma_voxels: float) -> np.ndarray:
    """(new, old) Gaussian weights about every ``step`` old voxels from ``start``."""
    centres = step * np.arange(new) + start
    weights = softmax(-0.5 * ((centres[:, None] - np.arange(old)) / sigma_voxels) ** 2, axis=1)
    weights[weights < 1e-4 * weights.max(1, keepdims=True)] = 0
    return (weights / weights.sum(1, keepdims=True)).astype("f4")


def _blurred_onto(volume: Volume, grid: Grid, sigma_mm: float | np.ndarray) -> Volume:
    """One small matrix product per axis, which is several times faster than filtering. ``grid`` has the same axes."""
    to_old = np.linalg.inv(volume.grid.affine) @ grid.affine
    sigmas_voxels = np.maximum(sigma_mm / volume.grid.spacing_mm, 1e-3)
    matrices = list(map(_blur_matrix, volume.grid.shape, grid.shape, to_old.diagonal(), to_old[:, 3], sigmas_voxels))
    return Volume(along_axes(matrices, contiguous(volume.data, dtype="f4")), grid)


def smooth(volume: Volume, sigma_mm: float | np.ndarray) -> Volume:
    """Gaussian blur of each channel, over the voxels that the grid has."""
    return _blurred_onto(volume, volume.grid, sigma_mm) if np.any(sigma_mm) else volume


def downsample(volume: Volume, spacing_mm: float, sigma_mm: float) -> Volume:
    """Blur, and thin out to ``spacing_mm`` along each axis that is finer."""
    grid = volume.grid.with_spacing(np.maximum(spacing_mm, volume.grid.spacing_mm))
    return _blurred_onto(volume, grid, np.maximum(sigma_mm, 0.3 * volume.grid.spacing_mm))


def _bands(matrix: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """Yield blocks of rows, each with the columns in which it is not zero. A dense matrix is one block."""
    if matrix[0, -1] or len(matrix) <= _BAND_ROWS:
        yield slice(0, len(matrix)), slice(0, matrix.shape[1])
        return
    for start in range(0, len(matrix), _BAND_ROWS):
        rows = slice(start, start + _BAND_ROWS)
        used = np.flatnonzero(matrix[rows].any(0))
        yield rows, slice(used[0], used[-1] + 1) if len(used) else slice(0, 1)


def _along_axis(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Multiply the middle axis of (before, old, after) values by a (new, old) matrix."""
    before, _, after = values.shape
    out = np.empty((before, len(matrix), after), np.result_type(matrix, values))
    for rows, columns in _bands(matrix):
        block, source, target = matrix[rows, columns], values[:, columns], out[:, rows]
        if after > 3:
            np.matmul(block, source, out=target)
            continue
        # One large product beats thousands of thin ones, even with zeros in it.
        spread = np.zeros((block.shape[1], after, len(block), after), out.dtype)
        for channel in range(after):
            spread[:, channel, :, channel] = block.T
        np.matmul(source.reshape(before, -1), spread.reshape(-1, len(block) * after), out=target.reshape(before, -1))
    return out


def along_axes(matrices: Sequence[np.ndarray], values: np.ndarray) -> np.ndarray:
    """Multiply each of the first three axes by its own (new, old) matrix."""
    shape = list(values.shape)
    shrinking = len(matrices[0]) < shape[0]
    for axis in (0, 1, 2) if shrinking else (2, 1, 0):  # The slow product along the last axis gets the small array.
        values = _along_axis(matrices[axis], values.reshape(math.prod(shape[:axis]), shape[axis], -1))
        shape[axis] = len(matrices[axis])
    return values.reshape(shape)


def gradient(volume: Volume) -> np.ndarray:
    """Change per millimetre along the world's axes, as a new last axis."""
    by_voxel = np.stack(np.gradient(volume.data, axis=(0, 1, 2)), -1)
    return (by_voxel.reshape(-1, 3) @ np.linalg.inv(volume.grid.affine[:3, :3]).astype("f4")).reshape(by_voxel.shape)
