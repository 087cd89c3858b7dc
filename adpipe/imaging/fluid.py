"""Fluid that the template lacks: ventricles many times its own, and the cavity of a stroke or an operation."""

from functools import cache

import numpy as np
from scipy import ndimage

from adpipe.atlases.template import ATLAS_IDS, load_atlas, load_brain_mask, load_temporal_lobes, load_ventricle_distance
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.sampling import downsample, gradient, resample, sample, smooth
from adpipe.geometry.volume import Volume

FLOW_STEPS, FLOW_GAIN_MM2 = 40, 250
SETTLED_ML = 2
"""The elastic warps easily take in this much ventricle beyond the template's."""
_CUBE = np.ones((3, 3, 3))
CAVITY_SIGMA_MM = 4
"""Fluid counts as a cavity where it nearly fills a Gaussian of this width, as no sulcus does."""


@cache
def _template_ventricles() -> Volume:
    atlas = load_atlas()
    blurred = downsample(atlas.with_data(np.isin(atlas.data, (ATLAS_IDS[4], ATLAS_IDS[43]))), 2, 1.5)
    return blurred.with_data(np.minimum(1.3 * blurred.data, 1))  # Or their thin parts could never fill a wide one.


@cache
def _depth_mm() -> Volume:
    """How far each point lies under the surface of the template's brain."""
    brain = downsample(load_brain_mask(), 3, 1)
    return brain.with_data(ndimage.distance_transform_edt(brain.data > 0.5, 3).astype("f4"))


def fluid_chance(points_mm: np.ndarray) -> np.ndarray:
    """The prior probability that fluid has replaced the template's tissue, at (..., 3) template points.

    It is a half at the ventricles' wall, falls away over the depth that they can reach, and stays at a few per cent.
    """
    return 0.02 + 0.48 * np.exp(-0.5 * (sample(load_ventricle_distance(), points_mm) / 9) ** 2)


def _wide_ventricles(fluid: Volume) -> np.ndarray:
    """The share of each voxel that is wide lateral ventricle."""
    points_mm = fluid.grid.points_mm()
    distance_mm = sample(load_ventricle_distance(), points_mm)
    third_ventricle = (np.abs(points_mm[..., 0]) < 8) & (points_mm[..., 2] < 10) & (points_mm[..., 1] < 3)
    possible = (distance_mm < 30) & (sample(_depth_mm(), points_mm) > 9) & ~third_ventricle
    wide = (smooth(fluid, 2).data > 0.75) & possible
    parts, count = ndimage.label(wide)
    sizes, at_ventricle = (np.bincount(parts[some], minlength=count + 1) for some in (wide, wide & (distance_mm < 2)))
    core = (at_ventricle > 0.05 * sizes)[parts]  # Cisterns and fissures only brush the template's ventricles.
    return fluid.data * ndimage.binary_dilation(core, _CUBE, mask=possible)


def shrink_ventricles(fluid: Volume) -> Displacement:
    """A warp that takes a scan's wide ventricles into the template's, and leaves the brain's surface in place.

    ``fluid`` is the share of fluid in each voxel of the aligned space. The template's wall flows outwards wherever the
    scan has ventricle beyond it, with no spring to pull it back.
    """
    grid = fluid.grid.with_spacing(4.5)
    ventricles, fluid = (
        resample(smooth(fluid.with_data(part), 1.5), grid) for part in (_wide_ventricles(fluid), fluid.data)
    )
    warp = Displacement(np.zeros((*grid.shape, 3), "f4"), grid)
    free = np.clip(resample(_depth_mm(), grid).data / 20, 0, 1)[..., None]
    for _ in range(FLOW_STEPS):
        reached = warp.pull(_template_ventricles(), grid)
        excess = np.maximum(ventricles.data - reached.data, 0)
        if excess[excess > 0.3].sum() * grid.voxel_ml < SETTLED_ML:
            break
        overshoot = np.maximum(reached.data - fluid.data, 0)
        inwards = gradient(reached) * (excess - 0.5 * overshoot)[..., None]
        step_mm = FLOW_GAIN_MM2 * smooth(reached.with_data(inwards), 6).data * free
        warp = Displacement(step_mm / np.maximum(np.linalg.norm(step_mm, axis=-1).max() / 2, 1), grid).then(warp)
    return warp.unfolded(0.02)


def find_cavities(fluid: Volume, tissue: np.ndarray) -> np.ndarray:
    """Where fluid is too wide to be a sulcus although the priors expect ``tissue``, with a margin."""
    elsewhere = (fluid.data - _wide_ventricles(fluid)) * (resample(_depth_mm(), fluid.grid).data > 1)
    blurred = smooth(fluid.with_data(np.stack([elsewhere, tissue], -1)), CAVITY_SIGMA_MM).data
    core = (blurred[..., 0] > 0.8) & (blurred[..., 1] > 0.75)
    wide = ndimage.binary_dilation(core, _CUBE, iterations=4, mask=blurred[..., 0] > 0.5)
    return ndimage.binary_dilation(wide, _CUBE)


def wide_horns(fluid: Volume, warp: Displacement) -> np.ndarray:
    """How far each voxel belongs to an enlarged temporal horn, from 0 to 1. ``warp`` leads to the template.

    The template's horn is a slit, so a warp would sooner put its hippocampus on the nearest cortex than open the slit.
    Registration counts this fluid as grey matter, and so matches the space that the hippocampus once filled.
    """
    wide = smooth(fluid.with_data(smooth(fluid, 1.2).data > 0.5), 1.5).data
    return np.minimum(6 * wide, 1) * warp.pull(load_temporal_lobes(), fluid.grid, fill=0).data[..., 3]
