"""The label map of hippocampus, amygdala and lateral ventricles, whose counts are their partial-volume sizes."""

from functools import cache

import numpy as np

from adpipe.atlases.template import STRUCTURES, load_atlas, region_names
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.sampling import inside, resample, sample, smooth
from adpipe.geometry.volume import Volume, box_grid
from adpipe.imaging.partial_volume import CSF, WM
from adpipe.imaging.segmentation import Cranium
from adpipe.imaging.temporal import locate_lobe, structure_shares

VENTRICLE_GRID = box_grid(np.array([-46, -96, -16]), np.array([46, 44, 42]), 1)
SIDES = {"left": -1, "right": 1}


@cache
def ventricle_priors() -> Volume:
    """Blurred labels of the lateral ventricles, the third ventricle and the temporal horns."""
    atlas = resample(load_atlas(), VENTRICLE_GRID, nearest=True).data
    masks = [
        np.isin(atlas, [index for index, full in region_names().items() if full.split(" ", 1)[1] == name])
        for name in ("lateral ventricle", "third ventricle", "inferior lateral ventricle")
    ]
    return smooth(Volume(np.stack(masks, -1), VENTRICLE_GRID), 1.5)


def fullest_voxels(shares: np.ndarray) -> np.ndarray:
    """A mask of the voxels with the largest shares, as many as the shares add up to."""
    some = np.flatnonzero(shares)
    mask = np.zeros(shares.shape, bool)
    mask.flat[some[np.argsort(-shares.flat[some], kind="stable")[: round(float(shares.sum(dtype="f8")))]]] = True
    return mask


def _ventricle_labels(template_mm: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    labels = np.zeros(len(template_mm), "u1")
    near = np.flatnonzero(inside(VENTRICLE_GRID, template_mm))
    lateral, third, horn = sample(ventricle_priors(), template_mm[near]).T
    shares = fractions[near, CSF] * (lateral > np.maximum(np.maximum(third, horn), 0.08))
    shares[(lateral > 0.7) & (fractions[near, WM] < 0.5)] = 1  # The choroid plexus counts, as in most protocols.
    for side, sign in SIDES.items():
        labels[near[fullest_voxels(shares * (sign * template_mm[near, 0] > 0))]] = STRUCTURES[f"ventricle_{side}"]
    return labels


def label_structures(
    cranium: Cranium, warp: Displacement, template_mm: np.ndarray, fractions: np.ndarray
) -> np.ndarray:
    """A FreeSurfer id, or zero, for each of the cranium's points. ``template_mm`` is where ``warp`` takes them."""
    labels = cranium.volume(_ventricle_labels(template_mm, fractions)).data
    for side, sign in SIDES.items():
        lobe = locate_lobe(cranium, warp, sign)
        hippocampus, amygdala = np.moveaxis(structure_shares(lobe), -1, 0)
        is_hippocampus = fullest_voxels(hippocampus)
        labels[lobe.box][fullest_voxels(amygdala * ~is_hippocampus)] = STRUCTURES[f"amygdala_{side}"]
        labels[lobe.box][is_hippocampus] = STRUCTURES[f"hippocampus_{side}"]
    return labels[cranium.region]
