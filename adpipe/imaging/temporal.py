"""The hippocampus and amygdala: the atlas says roughly where they are, and the scan says how much of them is left."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import from_matvec
from scipy import ndimage

from adpipe.atlases.template import load_temporal_lobes
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.sampling import resample, sample, smooth
from adpipe.geometry.volume import Grid, Volume, box_grid
from adpipe.imaging.fluid import wide_horns
from adpipe.imaging.normalise import Level, refine_warp
from adpipe.imaging.partial_volume import Levels
from adpipe.imaging.segmentation import Cranium
from adpipe.imaging.warp import Stiffness

_LOCAL = (Level(1, 0.6, 4, 7, Stiffness(0.03, 0.3), Stiffness(0.15, 1)),)
MARGIN_MM = 8
LEAST_PRIORS = np.array([0.28, 0.5], "f4")
"""For grey voxels to be hippocampus, which the scan outlines well, and amygdala, which it hardly outlines at all."""
DOUBT_WEIGHTS = np.array([1, 0.75], "f4")
WHITE_FROM, WHITE_DOUBT = 1.2, 1.4
"""Past this brightness on the ladder, the prior must be surer by this much for each further step."""
RIM_DOUBT = 3.4
"""Where fluid meets white matter, as on the roof of the temporal horn, a voxel is grey but holds no grey matter."""
FLUID_BELOW = 0.58
"""On the ladder. Just over a half, since the bright alveus lines most of the edge with fluid."""


@dataclass(frozen=True)
class Lobe:
    """One medial temporal lobe, on the scan's voxels split to about 1 mm."""

    ladder: Volume
    """Brightness, with fluid at 0, the hippocampus at 1 and the white matter around it at 2. In the scan's world."""
    template_mm: np.ndarray
    box: tuple[slice, ...]
    """The part of the cranium's image that it covers."""
    splits: np.ndarray
    """Into how many parts each voxel is split, along each axis."""
    side: int
    """-1 for the left, and 1 for the right."""


def _local_warp(cranium: Cranium, warp: Displacement, side: int) -> Displacement:
    """Refine the warp at 1 mm, in a box around one side's hippocampus and amygdala. ``side`` is -1 for the left."""
    template = load_temporal_lobes()
    thinned = np.s_[::3, ::3, ::3]
    points_mm = template.grid.points_mm()[thinned][template.data[thinned][..., 1:3].max(-1) > 0.5]
    points_mm = warp.origins_mm(points_mm[side * points_mm[:, 0] > 0])
    grid = box_grid(points_mm.min(0) - MARGIN_MM, points_mm.max(0) + MARGIN_MM, 1)
    ladder = cranium.levels.ladder(resample(cranium.image, grid).data)
    ladder += wide_horns(Volume(np.clip(1.5 - 2 * ladder, 0, 1), grid), cranium.fit.warp) * np.maximum(1 - ladder, 0)
    scan, target = Volume(ladder[..., None], grid), template.with_data(np.ascontiguousarray(template.data[..., :1]))
    return refine_warp(warp, cranium.fit.rest, scan, cranium.usable(grid), target, _LOCAL)


def _split(image: Volume, splits: np.ndarray) -> Volume:
    """Coarse voxels divided by cubic interpolation, and sharpened by about as much as their size blurred them."""
    if splits.max() == 1:
        return image
    data = ndimage.zoom(image.data, splits, order=3, grid_mode=True, mode="nearest")
    fine = Volume(data, Grid(data.shape, image.grid.affine @ from_matvec(np.diag(1 / splits), (1 / splits - 1) / 2)))
    return fine.with_data(2 * data - smooth(fine, 0.5 * (splits - 1)).data)


def _local_levels(intensities: np.ndarray, template_mm: np.ndarray, levels: Levels) -> Levels:
    """The hippocampus is brighter than most cortex, and shading is hardest to fit at the base of the brain."""
    ladder, hippocampus = np.moveaxis(sample(load_temporal_lobes(), template_mm)[..., :2], -1, 0)
    grey = np.median(
        np.append(intensities[(hippocampus > 0.8) & (intensities > (levels.csf + levels.gm) / 2)], levels.gm)
    )
    white = np.median(np.append(intensities[(ladder > 1.8) & (intensities > (grey + levels.wm) / 2)], levels.wm))
    return Levels(levels.csf, float(grey), float(white), levels.noise)


def locate_lobe(cranium: Cranium, warp: Displacement, side: int) -> Lobe:
    """Cut out and register one side's medial temporal lobe. ``side`` is -1 for the left and 1 for the right."""
    warp, grid = _local_warp(cranium, warp, side), cranium.image.grid
    box = grid.box_around(warp.grid.points_mm()[np.ix_(*[[4, -5]] * 3)].reshape(-1, 3), 0, 2)
    splits = np.maximum(np.rint(grid.moved(cranium.to_scan).spacing_mm), 1).astype(int)
    image = _split(cranium.image.cropped(box).moved(cranium.to_scan), splits)
    template_mm = warp(image.grid.moved(np.linalg.inv(cranium.to_scan)).points_mm())
    levels = _local_levels(image.data[::2, ::2, ::2], template_mm[::2, ::2, ::2], cranium.levels)
    return Lobe(image.with_data(levels.ladder(image.data)), template_mm, box, splits, side)


def _step(values: np.ndarray, width: float) -> np.ndarray:
    """From 0 to 1 as the values pass through zero, over a width. Soft borders make rescans agree."""
    return np.clip(0.5 + values / width, 0, 1)


def structure_shares(lobe: Lobe) -> np.ndarray:
    """The share of each of the scan's voxels in the lobe's box that is hippocampus, and amygdala: (x, y, z, 2)."""
    ladder = lobe.ladder.data
    priors = sample(load_temporal_lobes(), lobe.template_mm, fill=0)[..., 1:3]
    priors *= lobe.side * lobe.template_mm[..., :1] > 0
    nearby = smooth(lobe.ladder.with_data(np.maximum(np.stack([1 - ladder, ladder - 1], -1), 0)), 1).data
    rim = np.sqrt(np.maximum(nearby - 0.1, 0).prod(-1) * lobe.splits.min())  # Coarse voxels soften the contrast.
    doubt = WHITE_DOUBT * np.maximum(ladder - WHITE_FROM, 0) + RIM_DOUBT * rim
    likely = _step(priors - DOUBT_WEIGHTS * doubt[..., None] - LEAST_PRIORS, 1 / 3)
    lead = _step(priors[..., 0] - priors[..., 1] + 0.2, 1 / 3)  # The alveus between the two is the hippocampus's.
    shares = likely * np.stack([lead, 1 - lead], -1) * _step(ladder - FLUID_BELOW, 0.5)[..., None]
    shares = _step(smooth(lobe.ladder.with_data(shares), 0.7).data - 0.5, 0.25)  # Fills holes, and drops specks.
    blocks = np.column_stack([np.array(ladder.shape) // lobe.splits, lobe.splits]).ravel()
    return shares.reshape(*blocks, 2).mean((1, 3, 5))
