"""A user's atlas: checked, and turned into each region's share of the voxels of the maps."""

from itertools import product
from pathlib import Path

import numpy as np
from scipy import ndimage, sparse

from adpipe.atlases.template import MAP_GRID, load_brain_mask
from adpipe.errors import InputError, ScanError
from adpipe.geometry.files import load_volume
from adpipe.geometry.sampling import sample
from adpipe.geometry.volume import Volume

MAX_REGIONS = 5000
"""The finest parcellations in use have about 1,000."""
_ROUNDING = 0.01  # Labels stored as scaled floats miss a whole number by far less than this.
_LEAST_FLAT = 0.4  # Of labelled voxels, those that equal the next. A scan's or a probability map's seldom do.
_MARGIN_MM = 3  # The MNI's templates differ by about this much.
_LEAST_INSIDE = 0.92  # Atlases that include the fluid around the brain spill a few per cent.
_WHOLE_BRAIN_ML = 500  # About a cortex. A network's mask holds less, and need not reach the outline.
_OUTLINE_MM = 9  # The template is a tenth longer and wider than most people's brains.


def _why_not_mni(labels: Volume) -> str:
    directions = np.abs(labels.grid.affine[:3, :3] / labels.grid.spacing_mm)
    if directions.max(0).min() < 0.9999:
        return "its axes are tilted, as a scan's are"
    brain, points_mm = load_brain_mask(), labels.grid.centres_mm(np.flatnonzero(labels.data))
    near = brain.with_data(ndimage.binary_dilation(brain.data, iterations=_MARGIN_MM))
    if (share := sample(near, points_mm, nearest=True, fill=0).mean()) < _LEAST_INSIDE:
        return f"only {share:.0%} of its labels lie on the template's brain"
    template_mm = brain.grid.centres_mm(np.flatnonzero(brain.data))
    # Both sides, both poles and the crown. An atlas may leave out the cerebellum, so not the base.
    misses_mm = np.abs([*(points_mm.max(0) - template_mm.max(0)), *(points_mm.min(0) - template_mm.min(0))[:2]])
    spans_brain = (np.ptp(points_mm, axis=0) > 0.7 * np.ptp(template_mm, axis=0))[:2].all()
    if spans_brain and len(points_mm) * labels.grid.voxel_ml > _WHOLE_BRAIN_ML and misses_mm.max() > _OUTLINE_MM:
        return f"it shows a whole brain whose outline is {misses_mm.max():.0f} mm from the template's"
    return ""


def load_own_atlas(path: Path) -> Volume:
    """Read a label image in MNI space, on any grid. Raises InputError for anything else."""
    try:
        image = load_volume(path)
    except ScanError as error:
        raise InputError(f"The atlas cannot be used. {error}") from error
    labels, remedy = np.rint(image.data).astype("i4"), "Give an image with one whole number for each region."
    labelled = labels[1:] != 0
    if np.abs(labels - image.data).max() > _ROUNDING or labels.min() < 0:
        raise InputError(f"{path} is no label image: it holds fractions or negative values. {remedy}")
    if not labelled.any():
        raise InputError(f"{path} is no label image: it is empty. {remedy}")
    if (labels[1:] == labels[:-1])[labelled].mean() < _LEAST_FLAT or len(np.unique(labels[labels > 0])) > MAX_REGIONS:
        raise InputError(
            f"{path} is no label image: it varies from voxel to voxel, or has over {MAX_REGIONS} values. {remedy}"
        )
    if reason := _why_not_mni(image.with_data(labels)):
        raise InputError(f"{path} is not in MNI space: {reason}. Give the atlas's MNI152 version, or warp it there.")
    return image.with_data(labels)


def region_shares(labels: Volume, ids: np.ndarray) -> sparse.csr_array:
    """Give the (regions, voxels of the 2 mm grid) share of each voxel that has each of the sorted ``ids``."""
    points_mm = MAP_GRID.points_mm().reshape(-1, 3)
    shares = sparse.csr_array((len(ids), len(points_mm)), dtype="f4")
    for offset_mm in product((-2 / 3, 0, 2 / 3), repeat=3):  # Thirds never fall on a border of 1 mm voxels.
        found = sample(labels, points_mm + np.array(offset_mm, "f4"), nearest=True, fill=0)
        voxels = np.flatnonzero(found)
        shares += sparse.csr_array(
            (np.ones(len(voxels), "f4"), (np.searchsorted(ids, found[voxels]), voxels)), shares.shape
        )
    return shares / 27
