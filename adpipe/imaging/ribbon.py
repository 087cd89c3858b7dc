"""The cortex as columns that stand on the white matter's surface.

Each grey voxel belongs to the nearest point of that surface that can be reached through grey matter. So a column
never crosses an open sulcus, and the two banks of a closed one meet at its ridge.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from adpipe.geometry.sampling import smooth
from adpipe.geometry.volume import Volume
from adpipe.jit import kernel

LEAST_GREY = 0.03
"""Less grey matter than this in a voxel is noise."""
_REACH_MM = 7.0  # No cortex is this thick.
_BLADES = (1.5, 1.5)  # Sigma in mm, and amount. The white blade of a thin gyrus never reaches a half unless sharpened.
_ISLAND_ML = 10  # Smaller pieces of white matter are vessels, fat or marrow.
_FLATTEST = 0.02  # Fraction per millimetre. A speck of white matter has no slope, and so no direction.
_SIDES = np.array([(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)])


@dataclass(frozen=True)
class Ribbon:
    """Points of the white matter's surface, about one a voxel face, and the voxels that stand on each."""

    roots_mm: np.ndarray
    """(n, 3), in millimetres along the grid's own axes from its first voxel."""
    normals: np.ndarray
    """(n, 3) unit vectors along the same axes, pointing out of the white matter."""
    columns: np.ndarray
    """For each voxel, the index of its root, or -1."""


@kernel
def _slope(wm: np.ndarray, i: int, j: int, k: int) -> tuple[float, float, float]:
    """Give Sobel's gradient at one voxel, per voxel."""
    x = y = z = 0.0
    for a in range(-1, 2):
        for b in range(-1, 2):
            weight = (2 - abs(a)) * (2 - abs(b)) / 32
            x += weight * (wm[i + 1, j + a, k + b] - wm[i - 1, j + a, k + b])
            y += weight * (wm[i + a, j + 1, k + b] - wm[i + a, j - 1, k + b])
            z += weight * (wm[i + a, j + b, k + 1] - wm[i + a, j + b, k - 1])
    return x, y, z


@kernel
def _surface(
    wm: np.ndarray, gm: np.ndarray, spacing_mm: np.ndarray, roots: np.ndarray, normals: np.ndarray, voxels: np.ndarray
) -> int:
    """Count the grey voxels beside white matter. Write where white matter is a half, the normal, and the voxel."""
    (nx, ny, nz), count = wm.shape, 0
    for i in range(2, nx - 2):
        for j in range(2, ny - 2):
            for k in range(2, nz - 2):
                if wm[i, j, k] >= 0.5 or gm[i, j, k] <= LEAST_GREY:
                    continue
                whitest, toward = 0.5, -1
                for side in range(6):
                    value = wm[i + _SIDES[side, 0], j + _SIDES[side, 1], k + _SIDES[side, 2]]
                    if value >= whitest:
                        whitest, toward = value, side
                if toward < 0:
                    continue
                x, y, z = _slope(wm, i, j, k)
                slope = x / spacing_mm[0], y / spacing_mm[1], z / spacing_mm[2]
                length = math.sqrt(slope[0] * slope[0] + slope[1] * slope[1] + slope[2] * slope[2])
                if length < _FLATTEST:
                    continue
                share = (0.5 - wm[i, j, k]) / (whitest - wm[i, j, k])
                for axis in range(3):
                    roots[count, axis] = ((i, j, k)[axis] + share * _SIDES[toward, axis]) * spacing_mm[axis]
                    normals[count, axis] = -slope[axis] / length
                voxels[count] = (i * ny + j) * nz + k
                count += 1
    return count


@kernel
def _grow(
    is_grey: np.ndarray, roots_mm: np.ndarray, queue: np.ndarray, spacing_mm: np.ndarray, columns: np.ndarray
) -> None:
    """Pass each root on from neighbour to neighbour, for as long as it is the nearest (Danielsson 1980).

    ``queue`` starts with the roots' voxels, and has room for all grey ones. ``columns`` is flat.
    """
    _, ny, nz = is_grey.shape
    grey, nearest, waiting = is_grey.reshape(-1), np.empty(len(columns), np.float32), np.zeros(len(columns), np.bool_)
    nearest[:], head, tail = _REACH_MM**2, 0, len(roots_mm)
    for root in range(tail):
        columns[queue[root]], nearest[queue[root]] = root, 0
    while head != tail:
        voxel = queue[head]
        head, waiting[voxel], root = (head + 1) % len(queue), False, columns[voxel]
        x = voxel // (ny * nz) * spacing_mm[0] - roots_mm[root, 0]
        y = voxel // nz % ny * spacing_mm[1] - roots_mm[root, 1]
        z = voxel % nz * spacing_mm[2] - roots_mm[root, 2]
        for side in range(6):
            a, b, c = _SIDES[side, 0], _SIDES[side, 1], _SIDES[side, 2]
            other = voxel + (a * ny + b) * nz + c
            if grey[other]:
                squared = (x + a * spacing_mm[0]) ** 2 + (y + b * spacing_mm[1]) ** 2 + (z + c * spacing_mm[2]) ** 2
                if squared < nearest[other] - 1e-4:
                    nearest[other], columns[other] = squared, root
                    if not waiting[other]:
                        queue[tail], waiting[other], tail = other, True, (tail + 1) % len(queue)


def sharpened(fraction: Volume, sigma_mm: float, amount: float) -> np.ndarray:
    """Undo some of a scan's blur by an unsharp mask. A wide tissue's edge stays put, and a thin sheet comes back."""
    return fraction.data + np.float32(amount) * (fraction.data - smooth(fraction, sigma_mm).data)


def _white_matter(wm: Volume) -> np.ndarray:
    """Sharpen the white fraction, and take away its islands."""
    white = sharpened(wm, *_BLADES)
    inside = white >= 0.5
    pieces = ndimage.label(inside)[0][inside]
    sizes_ml = np.bincount(pieces, minlength=1) * wm.grid.voxel_ml
    white.ravel()[np.flatnonzero(inside)[sizes_ml[pieces] < min(_ISLAND_ML, sizes_ml.max())]] = 0
    return white


def find_ribbon(gm: Volume, wm: Volume) -> Ribbon:
    """Find the white matter's surface and its columns, from tissue fractions on one grid with an empty rim."""
    spacing_mm, white = gm.grid.spacing_mm, _white_matter(wm)
    is_grey, columns = np.zeros(gm.grid.shape, bool), np.full(gm.grid.shape, -1, "i4")
    inner = np.s_[1:-1, 1:-1, 1:-1]
    is_grey[inner] = (gm.data[inner] > LEAST_GREY) & (white[inner] < 0.5)
    most = np.count_nonzero(gm.data >= LEAST_GREY) + 1
    (roots_mm, normals), voxels = np.empty((2, most, 3), "f4"), np.empty(most, "i4")
    count = _surface(white, gm.data, spacing_mm, roots_mm, normals, voxels)
    _grow(is_grey, roots_mm[:count], voxels, spacing_mm, columns.reshape(-1))
    return Ribbon(roots_mm[:count], normals[:count], columns)
