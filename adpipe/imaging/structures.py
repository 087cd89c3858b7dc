"""Hippocampus, amygdala and lateral ventricles: placed by the atlas, and outlined by the scan's intensities."""

from functools import cache

import numpy as np

from adpipe.atlases.template import HEAD_LEVELS, STRUCTURES, load_atlas, load_head, region_names
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.sampling import inside, resample, sample, smooth
from adpipe.geometry.volume import Grid, Volume, box_grid
from adpipe.imaging.normalise import Level, refine_warp
from adpipe.imaging.partial_volume import CSF, WM
from adpipe.imaging.segmentation import Cranium
from adpipe.imaging.warp import Stiffness

TEMPORAL_GRID = box_grid(np.array([-48, -54, -44]), np.array([48, 14, 16]), 1)
VENTRICLE_GRID = box_grid(np.array([-46, -96, -16]), np.array([46, 44, 42]), 1)
_LOCAL = (Level(1, 0.6, 5, 5, Stiffness(0.03, 2), Stiffness(1, 10)),)


def _soft_labels(grid: Grid, names: tuple[str, ...], sigma_mm: float) -> Volume:
    """A blurred channel for each named pair of regions, and a last one for every other label."""
    atlas = resample(load_atlas(), grid, nearest=True).data
    masks = [
        np.isin(atlas, [i for i, full in region_names().items() if full.split(" ", 1)[1] == name]) for name in names
    ]
    return smooth(Volume(np.stack([*masks, (atlas > 0) & ~np.any(masks, 0)], -1), grid), sigma_mm)


@cache
def structure_priors() -> tuple[Volume, Volume, Volume]:
    """The template's intensity ladder and soft labels in the temporal lobes, and soft labels of the ventricles."""
    ladder = np.interp(resample(load_head(), TEMPORAL_GRID).data, HEAD_LEVELS, [0, 1, 2]).astype("f4")
    return (
        Volume(ladder[..., None], TEMPORAL_GRID),
        _soft_labels(TEMPORAL_GRID, ("hippocampus", "amygdala", "inferior lateral ventricle"), 1),
        _soft_labels(VENTRICLE_GRID, ("lateral ventricle", "third ventricle", "inferior lateral ventricle"), 1.5),
    )


def _sided(name: str, template_mm: np.ndarray) -> np.ndarray:
    return np.where(template_mm[:, 0] < 0, STRUCTURES[f"{name}_left"], STRUCTURES[f"{name}_right"])


def _temporal_labels(cranium: Cranium, warp: Displacement, points: np.ndarray) -> np.ndarray:
    template, soft, _ = structure_priors()
    scan = Volume(cranium.levels.ladder(resample(cranium.image, TEMPORAL_GRID).data)[..., None], TEMPORAL_GRID)
    template_mm = refine_warp(warp, scan, cranium.image.grid, template, _LOCAL)(cranium.points_mm[points])
    hippocampus, amygdala, horn, other = sample(soft, template_mm).T
    ladder = cranium.levels.ladder(cranium.intensities[points])
    grey = np.abs(ladder - 1) < 0.5
    doubt = 0.5 * np.maximum(ladder - 1, 0)  # The whiter the voxel, the surer the atlas must be.
    # Grey matter in the atlas's temporal horn, next to the hippocampus, is the hippocampus's upper edge.
    is_hippocampus = (hippocampus + 0.7 * horn * (hippocampus > 0.1) - doubt > 0.35) & (
        hippocampus > np.maximum(amygdala, other)
    )
    is_amygdala = (amygdala - doubt > 0.4) & (amygdala > np.maximum(hippocampus, other))
    return grey * (is_hippocampus * _sided("hippocampus", template_mm) + is_amygdala * _sided("amygdala", template_mm))


def label_structures(
    cranium: Cranium, warp: Displacement, template_mm: np.ndarray, fractions: np.ndarray
) -> np.ndarray:
    """A FreeSurfer id, or zero, for each of the cranium's points. ``template_mm`` is where ``warp`` takes them."""
    labels = np.zeros(len(template_mm), "u1")
    near = np.flatnonzero(inside(VENTRICLE_GRID, template_mm))
    lateral, third, horn, _ = sample(structure_priors()[2], template_mm[near]).T
    fluid = (fractions[near, CSF] > 0.5) & (lateral > np.maximum(np.maximum(third, horn), 0.08))
    plexus = (lateral > 0.7) & (fractions[near, WM] < 0.5)
    labels[near] = (fluid | plexus) * _sided("ventricle", template_mm[near])

    near = np.flatnonzero(inside(TEMPORAL_GRID, cranium.points_mm))
    temporal = _temporal_labels(cranium, warp, near)
    labels[near] = np.where(temporal > 0, temporal, labels[near])
    return labels
