"""Patterns of atrophy: velocities that change one tissue's volume, with fluid making room.

A stiffness shrinks every motion towards none. These patterns are fitted without one, so each is read at its true size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from adpipe.geometry.sampling import downsample, resample, smooth
from adpipe.geometry.volume import Grid, Volume
from adpipe.imaging.affine import BRAIN_CENTRE_MM
from adpipe.imaging.series import Series
from adpipe.imaging.solver import CosineBasis

PURE = 0.85
"""The least share of grey and white matter in a voxel whose change of volume is tissue's alone."""
RIM = 0.3
"""The least share in a voxel that the brain's surface passes through."""
NEARBY_MM = 10
"""Wide enough to hold pure tissue near any point of the surface, and narrower than a lobe."""
FINE_MM = 6
"""Motion smoother than this is well seen, and the stiffness hardly shrinks it."""
OUTLINE_MM = 2.0
"""How unsure a structure's outline is. A sharper pattern packs the neighbours' loss inside it."""
FIRST_STRUCTURE = 2
"""Its place in `Patterns.uniform`."""


class Patterns(NamedTuple):
    """Velocities on a series' grid."""

    uniform: np.ndarray
    """(3 + structures, x, y, z, 3): the swelling of grey matter, white matter, each structure, and everything alike."""
    thickening: np.ndarray
    """(x, y, z, 3): the fine detail of the first, which thickens the cortex in place. Its amount may vary by region."""


def swelling(grid: Grid, source: np.ndarray, fluid: np.ndarray) -> np.ndarray:
    """The (x, y, z, 3) velocity with no curl whose divergence is ``source``, and as much less spread over ``fluid``.

    It is the gradient of the solution of Poisson's equation. The grid's axes must be the world's.
    """
    divergence = source - fluid * np.float32(source.sum() / max(fluid.sum(), 1))
    basis = CosineBasis(grid, float(grid.spacing_mm[0]))
    coefficients = basis.analyse(divergence.astype("f4")[..., None])
    coefficients[0, 0, 0] = 0
    potential = basis.synthesise(-coefficients / np.maximum(basis.laplacian, 1e-9))[..., 0]
    velocity = np.zeros((*grid.shape, 3), "f4")
    for axis, spacing_mm in enumerate(grid.spacing_mm.tolist()):  # Central differences, written in place.
        planes = np.moveaxis(potential, axis, 0)
        np.moveaxis(velocity[..., axis], axis, 0)[1:-1] = (planes[2:] - planes[:-2]) / (2 * spacing_mm)
    return velocity


def atrophy_patterns(series: Series, structures: Sequence[np.ndarray]) -> Patterns:
    """The patterns of a series' tissues, and of soft masks of some structures."""
    fluid = np.clip(1 - series.gm - series.wm, 0, 1) * series.region
    outlines = [smooth(Volume(mask, series.grid), OUTLINE_MM).data for mask in structures]
    patterns = np.empty((3 + len(structures), *series.grid.shape, 3), "f4")
    for index, source in enumerate((series.gm, series.wm, *outlines)):
        patterns[index] = swelling(series.grid, source, fluid)
    patterns[-1] = (series.grid.points_mm() - BRAIN_CENTRE_MM.astype("f4")) / 3
    coarse = downsample(Volume(patterns[0], series.grid), FINE_MM / 2, FINE_MM)
    return Patterns(patterns, patterns[0] - resample(coarse, series.grid).data)


def deblur(values: np.ndarray) -> np.ndarray:
    """Undo the blur of a central difference and of one trilinear interpolation: variances of 1/3 and 1/6 voxel."""
    return values - np.float32((1 / 3 + 1 / 6) / 2) * ndimage.laplace(values)


def swelling_rate(velocity: np.ndarray, spacing_mm: float) -> np.ndarray:
    """The change of log volume at each voxel: the divergence, without the blur of measuring it."""
    return deblur(np.sum([np.gradient(velocity[..., axis], spacing_mm, axis=axis) for axis in range(3)], 0))


def restore_rim(series: Series, velocities: Sequence[np.ndarray], structures: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Correct velocities for partial volume at the brain's surface.

    Tissue shrinks right up to the surface, where fluid swells. A scan blurs the two together, so the brain's outermost
    voxels seem to swell, and cancel about a fifth of its loss. This gives them the change of the pure tissue nearby.
    The structures have patterns of their own, and are left alone.
    """
    grid, spacing_mm = series.grid, float(series.grid.spacing_mm[0])
    tissue = series.gm + series.wm
    free = series.region & ~ndimage.maximum_filter(np.sum([0 * tissue, *structures], 0) > 0.5, 3)
    pure, rim, fluid = (tissue > PURE) & series.region, (tissue > RIM) & (tissue <= PURE) & free, (tissue <= RIM) & free

    def nearby(values: np.ndarray) -> np.ndarray:
        return downsample(Volume(values, grid), NEARBY_MM / 2, NEARBY_MM).data

    # The rim is about one voxel thick, so the grid keeps only this share of a change that is put there.
    unit = swelling_rate(swelling(grid, rim.astype("f4"), fluid), spacing_mm)
    kept = (unit[series.brain].sum() - unit[pure].mean() * series.brain.sum()) / rim.sum() if rim.any() else 1
    coarse = downsample(Volume(pure, grid), NEARBY_MM / 2, NEARBY_MM)
    near_pure, near_rim, inner = coarse.data + 1e-4, nearby(rim) + 1e-4, rim & series.brain
    near_inner = nearby(inner)
    restored = []
    for velocity in velocities:
        values = swelling_rate(velocity, spacing_mm)
        lacking = resample(
            coarse.with_data((nearby(values * pure) / near_pure * near_inner - nearby(values * inner)) / near_rim), grid
        )
        restored.append(velocity + swelling(grid, lacking.data * rim / np.float32(kept), fluid))
    return restored
