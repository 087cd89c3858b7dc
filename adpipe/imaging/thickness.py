"""Cortical thickness: the grey matter along each column, from the white matter to fluid or to the ridge of a sulcus.

As in projection-based thickness (Dahnke et al. 2013), a sulcus that the scan blurs shut is split where the distance
from white matter peaks. The thickness itself is an integral of the grey fraction, which blur spreads but keeps.
"""

from functools import cache

import numpy as np

from adpipe.atlases.regions import is_cortex, template_grey_regions
from adpipe.atlases.template import MAP_GRID
from adpipe.geometry.sampling import blend, cell, resample, sample, smooth
from adpipe.geometry.volume import Volume, move
from adpipe.imaging.ribbon import LEAST_GREY, Ribbon
from adpipe.jit import kernel

MAX_VOXEL_MM = 1.6
"""Admits the 1.5 mm slices of older protocols. Past it, the cortex is under two voxels thick."""

_STEP_MM = 0.5
_INWARD_STEPS, _OUTWARD_STEPS = 4, 14  # Blur spreads an edge over 2 mm either way, and no cortex is 7 mm thick.
_SAME_BANK = 0.5  # The cosine of 60 degrees. A surface that has turned further is another bank.
_PAST_RIDGE_MM = 2.0  # Between banks of unequal thickness, the fluid lies this far from the ridge at most.
_DIP = 0.05  # Tissue that falls and then rises by more than noise does has crossed a film of fluid.
_THINNEST_MM = 1.0  # Less is the grey-looking rim of white matter with no cortex on it, as on the corpus callosum.
_SURE_WHITE = (0.3, 0.8)  # A millimetre down. Blades fainter than this come and go between rescans.
_NEAR_MM, _FAR_MM = 1.5, 6.0  # Sigmas of the map's means. The second fills in where the person's cortex is not.


@kernel
def _probe(
    tissues: np.ndarray, columns: np.ndarray, root: np.ndarray, direction: np.ndarray, height_mm: float
) -> tuple[float, float, int]:
    """Read the grey and white fractions and the column at a height above a root, which is in voxels."""
    i = cell(np.float32(root[0] + height_mm * direction[0]), columns.shape[0])
    j = cell(np.float32(root[1] + height_mm * direction[1]), columns.shape[1])
    k = cell(np.float32(root[2] + height_mm * direction[2]), columns.shape[2])
    column = columns[i[1] if i[2] > 0.5 else i[0], j[1] if j[2] > 0.5 else j[0], k[1] if k[2] > 0.5 else k[0]]
    return float(blend(tissues, i, j, k, 0)), float(blend(tissues, i, j, k, 1)), column


@kernel
def _ridge_mm(roots_mm: np.ndarray, normals: np.ndarray, own: int, other: int) -> float:
    """Find the height above one root at which a root of another bank is as near: |d|^2 / (2 n.d)."""
    cosine = ahead = squared = 0.0
    for axis in range(3):
        gap = roots_mm[other, axis] - roots_mm[own, axis]
        cosine += normals[other, axis] * normals[own, axis]
        ahead += gap * normals[own, axis]
        squared += gap * gap
    return squared / (2 * ahead) if cosine < _SAME_BANK and ahead > 0 else _OUTWARD_STEPS * _STEP_MM


@kernel
def _integrate(
    tissues: np.ndarray,
    columns: np.ndarray,
    roots_mm: np.ndarray,
    normals: np.ndarray,
    roots: np.ndarray,
    directions: np.ndarray,
) -> np.ndarray:
    thickness_mm = np.zeros(len(roots_mm), np.float32)
    for n in range(len(roots)):
        below, whitest = 0.0, 0.0
        for step in range(_INWARD_STEPS):
            grey, white, _ = _probe(tissues, columns, roots[n], directions[n], -(step + 0.5) * _STEP_MM)
            if white < whitest - _DIP / 2:  # Past the middle of a thin blade, the grey is the far side's.
                break
            below, whitest = below + grey * _STEP_MM, white

        ridge_mm, lowest, so_far, to_fluid, above = _OUTWARD_STEPS * _STEP_MM, 2.0, 0.0, 0.0, 0.0
        for step in range(_OUTWARD_STEPS):
            height_mm = (step + 0.5) * _STEP_MM
            grey, white, other = _probe(tissues, columns, roots[n], directions[n], height_mm)
            if other >= 0:
                ridge_mm = min(ridge_mm, _ridge_mm(roots_mm, normals, n, other))
            above += grey * min(max(ridge_mm - step * _STEP_MM, 0), _STEP_MM)
            if grey + white < lowest:
                lowest, to_fluid = grey + white, so_far + grey * _STEP_MM / 2
            so_far += grey * _STEP_MM
            if lowest < LEAST_GREY or grey + white > lowest + _DIP:
                above = to_fluid
                break
            if height_mm > ridge_mm + _PAST_RIDGE_MM:
                break
        thickness_mm[n] = below + above
    return thickness_mm


def column_thickness_mm(gm: Volume, wm: Volume, ribbon: Ribbon) -> np.ndarray:
    """Measure the thickness at each root of the ribbon, from the tissue fractions that it was found in."""
    tissues = np.stack([gm.data, wm.data], -1)
    in_voxels = ribbon.roots_mm / gm.grid.spacing_mm, ribbon.normals / gm.grid.spacing_mm
    return _integrate(tissues, ribbon.columns, ribbon.roots_mm, ribbon.normals, *in_voxels)


def column_weights(wm: Volume, ribbon: Ribbon, thickness_mm: np.ndarray) -> np.ndarray:
    """Say how much each root counts in a mean: the more, the surer the white matter beneath it."""
    beneath = sample(wm, move(wm.grid.affine, (ribbon.roots_mm - ribbon.normals) / wm.grid.spacing_mm))
    return np.interp(beneath, _SURE_WHITE, [0, 1]) * (thickness_mm > _THINNEST_MM)


@cache
def template_cortex() -> np.ndarray:
    """Mark the voxels of the 2 mm grid that have a thickness. They are the same for everybody."""
    return is_cortex(resample(template_grey_regions(), MAP_GRID, nearest=True).data)


def thickness_map(template_mm: np.ndarray, thickness_mm: np.ndarray, weights: np.ndarray) -> Volume:
    """Give each voxel of `template_cortex` the weighted mean thickness of the nearest of (n, 3) points of cortex.

    So the map holds no trace of where a person's cortex lies, which a warped image with zeros around it would.
    """
    voxels = np.rint(move(np.linalg.inv(MAP_GRID.affine), template_mm)).astype(int)
    flat = np.ravel_multi_index(tuple(voxels.T), MAP_GRID.shape, mode="clip")
    sums = [np.bincount(flat, each, template_cortex().size) for each in (thickness_mm * weights, weights)]
    binned = Volume(np.stack(sums, -1, dtype="f4").reshape(*MAP_GRID.shape, 2), MAP_GRID)
    total, count = np.moveaxis(smooth(binned, _NEAR_MM).data + 0.01 * smooth(binned, _FAR_MM).data, -1, 0)
    means = (total + 1e-9 * thickness_mm.mean()) / (count + 1e-9)
    return Volume(np.rint(means * template_cortex() * 1024) / np.float32(1024), MAP_GRID)  # So that it compresses.
