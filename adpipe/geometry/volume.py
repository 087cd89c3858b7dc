"""Voxel grids and the arrays that live on them."""

from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from numpy.typing import DTypeLike


@dataclass(frozen=True, eq=False)
class Grid:
    """A box of voxels. ``affine`` takes voxel indices to RAS+ millimetres."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @property
    def spacing_mm(self) -> np.ndarray:
        return voxel_sizes(self.affine)

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    def matches(self, other: "Grid") -> bool:
        return self.shape == other.shape and np.allclose(self.affine, other.affine, atol=1e-3)

    def points_mm(self) -> np.ndarray:
        """The voxel centres, (x, y, z, 3)."""
        affine = self.affine.astype("f4")
        i, j, k = (np.arange(n, dtype="f4")[:, None] * affine[:3, axis] for axis, n in enumerate(self.shape))
        plane = (j[:, None] + k + affine[:3, 3]).ravel()
        points = np.tile(i, (1, len(k)))[:, None] + plane.reshape(len(j), -1)  # Long rows add far faster than triples.
        return points.reshape(*self.shape, 3)

    def centres_mm(self, voxels: np.ndarray) -> np.ndarray:
        """The (n, 3) centres of some voxels, given by their flat indices."""
        return move(self.affine, np.stack(np.unravel_index(voxels, self.shape), -1, dtype="f4"))

    def with_spacing(self, spacing_mm: float | np.ndarray) -> "Grid":
        """A grid of other voxels with the same axes and centre, just covering this one's voxel centres."""
        step = spacing_mm / self.spacing_mm
        extent = np.array(self.shape) - 1
        intervals = np.ceil(extent / step - 1e-4)
        to_self = from_matvec(np.diag(step), (extent - intervals * step) / 2)
        return Grid(tuple(int(n) + 1 for n in intervals), self.affine @ to_self)

    def enclosing(self, spacing_mm: float) -> "Grid":
        """An RAS-aligned grid that holds this one, however it is tilted."""
        corners_mm = apply_affine(self.affine, list(product(*((0, n - 1) for n in self.shape))))
        return box_grid(corners_mm.min(0), corners_mm.max(0), spacing_mm)

    def moved(self, matrix: np.ndarray) -> "Grid":
        """The same voxels, placed in the space that the 4x4 ``matrix`` leads to."""
        return Grid(self.shape, matrix @ self.affine)

    def box_around(
        self, points_mm: np.ndarray, before: float | np.ndarray, after: float | np.ndarray
    ) -> tuple[slice, ...]:
        """The slices that hold (n, 3) points, with margins in voxels before and after them, within the grid."""
        voxels = move(np.linalg.inv(self.affine), points_mm)
        low, high = np.maximum(voxels.min(0) - before, 0), np.minimum(voxels.max(0) + after, self.shape)
        return tuple(slice(int(start), int(stop)) for start, stop in zip(low, high, strict=True))

    def cropped(self, box: tuple[slice, ...]) -> "Grid":
        shift = from_matvec(np.eye(3), [part.start for part in box])
        return Grid(tuple(part.stop - part.start for part in box), self.affine @ shift)


@dataclass(frozen=True, eq=False)
class Volume:
    """Values on a grid: (x, y, z), or (x, y, z, channels)."""

    data: np.ndarray
    grid: Grid

    def with_data(self, data: np.ndarray) -> "Volume":
        return Volume(data, self.grid)

    def moved(self, matrix: np.ndarray) -> "Volume":
        return Volume(self.data, self.grid.moved(matrix))

    def cropped(self, box: tuple[slice, ...]) -> "Volume":
        return Volume(contiguous(self.data[box]), self.grid.cropped(box))


def contiguous(data: np.ndarray, order: Literal["C", "F"] = "C", dtype: DTypeLike | None = None) -> np.ndarray:
    """An (x, y, z, ...) array in the given memory order, copied only if need be.

    NIfTI's order is the reverse of C's. NumPy reverses a whole volume up to eight times slower than plane by plane,
    since only a plane fits the processor's cache.
    """
    source, target = int(np.argmin(np.abs(data.strides[:3]))), 2 if order == "C" else 0
    if source == target or data.flags[order]:
        return np.asarray(data, dtype, order)
    out = np.empty(data.shape, dtype or data.dtype, order)
    axis = 3 - source - target  # Each plane then holds the fastest axis of both.
    for place, plane in zip(np.moveaxis(out, axis, 0), np.moveaxis(data, axis, 0), strict=True):
        place[...] = plane.copy("K")
    return out


def scattered(values: np.ndarray, voxels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """An array of zeros, with a value or a row of channels at each of some flat indices."""
    out = np.zeros((*shape, *values.shape[1:]), values.dtype)
    row = np.dtype((np.void, out[0, 0, 0].nbytes)) if values.ndim > 1 else values.dtype  # Whole rows copy faster.
    out.reshape(-1).view(row)[voxels] = np.ascontiguousarray(values).reshape(-1).view(row)
    return out


def move(matrix: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
    """Apply a 4x4 matrix to (..., 3) points, in float32."""
    matrix = matrix.astype("f4")
    moved = points_mm.reshape(-1, 3) @ matrix[:3, :3].T
    for axis in range(3):  # Columns add several times faster than triples.
        moved[:, axis] += matrix[axis, 3]
    return moved.reshape(points_mm.shape)


def box_grid(corner_mm: np.ndarray, far_corner_mm: np.ndarray, spacing_mm: float) -> Grid:
    """An RAS-aligned grid from one corner to at least the other."""
    shape = np.ceil((np.asarray(far_corner_mm) - corner_mm) / spacing_mm - 1e-4) + 1
    return Grid(tuple(int(n) for n in shape), from_matvec(spacing_mm * np.eye(3), corner_mm))


def bounding_box(mask: np.ndarray, margin_voxels: int | np.ndarray = 0) -> tuple[slice, ...]:
    """The slices that hold a non-empty mask and a margin, within the array."""
    box = []
    for axis, margin in enumerate(np.broadcast_to(np.ceil(margin_voxels).astype(int), 3)):
        used = np.flatnonzero(mask.any(axis=tuple({0, 1, 2} - {axis})))
        box.append(slice(int(max(used[0] - margin, 0)), int(min(used[-1] + margin + 1, mask.shape[axis]))))
    return tuple(box)
