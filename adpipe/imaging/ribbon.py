"""The cortex as columns that stand on the white matter's surface.

Each grey voxel belongs to the nearest point of that surface that can be reached through grey matter. So a column
never crosses an open sulcus, and the two banks of a closed one meet at its ridge.
"""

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
def _slope(wm: np.ndarray, i: int, j: int, k: int, spacing_mm: np.ndarray, out: np.ndarray) -> None:
    """Add Sobel's gradient at one voxel to ``out``."""
    for a in range(-1, 2):
        for b in range(-1, 2):
            weight = (2 - abs(a)) * (2 - abs(b)) / 32
            out[0] += weight * (wm[i + 1, j + a, k + b] - wm[i - 1, j + a, k + b]) / spacing_mm[0]
            out[1] += weight * (wm[i + a, j + 1, k + b] - wm[i + a, j - 1, k + b]) / spacing_mm[1]
            out[2] += weight * (wm[i + a, j + b, k + 1] - wm[i + a, j + b, k - 1]) / spacing_mm[2]


@kernel
def _surface(wm: np.ndarray, gm: np.ndarray, spacing_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each grey voxel beside white matter: the place where white matter is a half, the normal, and the voxel."""
    nx, ny, nz = wm.shape
    most = np.count_nonzero(gm > LEAST_GREY)
    roots, normals, voxels = np.empty((most, 3), np.float32), np.empty((most, 3), np.float32), np.empty(most, np.int32)
    count, slope, shift = 0, np.zeros(3), np.zeros(3)
    for i in range(2, nx - 2):
        for j in range(2, ny - 2):
            for k in range(2, nz - 2):
                if wm[i, j, k] >= 0.5 or gm[i, j, k] <= LEAST_GREY:
                    continue
                whitest, toward = 0.5, (0, 0, 0)
                for step in ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)):
                    value = wm[i + step[0], j + step[1], k + step[2]]
                    if value >= whitest:
                        whitest, toward = value, step
                if toward == (0, 0, 0):
                    continue
                slope[:] = 0
                _slope(wm, i, j, k, spacing_mm, slope)
                length = np.sqrt(slope[0] ** 2 + slope[1] ** 2 + slope[2] ** 2)
                if length < _FLATTEST:
                    continue
                share = (0.5 - wm[i, j, k]) / (whitest - wm[i, j, k])
                shift[0], shift[1], shift[2] = i + share * toward[0], j + share * toward[1], k + share * toward[2]
                for axis in range(3):
                    roots[count, axis], normals[count, axis] = shift[axis] * spacing_mm[axis], -slope[axis] / length
                voxels[count] = (i * ny + j) * nz + k
                count += 1
    return roots[:count].copy(), normals[:count].copy(), voxels[:count].copy()


@kernel
def _grow(is_grey: np.ndarray, roots_mm: np.ndarray, voxels: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """Pass each root on from neighbour to neighbour, for as long as it is the nearest (Danielsson 1980)."""
    _, ny, nz = is_grey.shape
    grey, columns = is_grey.ravel(), np.full(is_grey.size, -1, np.int32)
    nearest = np.full(is_grey.size, _REACH_MM**2, np.float32)
    queue, waiting = np.empty(np.count_nonzero(grey) + 1, np.int32), np.zeros(is_grey.size, np.bool_)
    head, tail = 0, len(voxels)
    for root, voxel in enumerate(voxels):
        queue[root], columns[voxel], nearest[voxel] = voxel, root, 0
    while head != tail:
        voxel = queue[head]
        head, waiting[voxel], root = (head + 1) % len(queue), False, columns[voxel]
        x = voxel // (ny * nz) * spacing_mm[0] - roots_mm[root, 0]
        y = voxel // nz % ny * spacing_mm[1] - roots_mm[root, 1]
        z = voxel % nz * spacing_mm[2] - roots_mm[root, 2]
        for a, b, c in ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)):
            other = voxel + (a * ny + b) * nz + c
            if grey[other]:
                squared = (x + a * spacing_mm[0]) ** 2 + (y + b * spacing_mm[1]) ** 2 + (z + c * spacing_mm[2]) ** 2
                if squared < nearest[other] - 1e-4:
                    nearest[other], columns[other] = squared, root
                    if not waiting[other]:
                        queue[tail], waiting[other], tail = other, True, (tail + 1) % len(queue)
    return columns.reshape(is_grey.shape)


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
    roots_mm, normals, voxels = _surface(white, gm.data, spacing_mm)
    is_grey = np.zeros(gm.grid.shape, bool)
    inner = np.s_[1:-1, 1:-1, 1:-1]
    is_grey[inner] = (gm.data[inner] > LEAST_GREY) & (white[inner] < 0.5)
    return Ribbon(roots_mm, normals, _grow(is_grey, roots_mm, voxels, spacing_mm))
