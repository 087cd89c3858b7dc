"""Damage that leaves a scan's volumes unknown, measured from its voxels and the affine alone.

A flexible fit makes the best of whatever it is given: it shrinks the template onto what is left of a cut brain, and
finds tissue classes in a clipped histogram. So these measures take nothing from the warp.
"""

from functools import cache

import numpy as np
from scipy import ndimage

from adpipe.atlases.template import Tissue, load_priors, load_ventricle_distance
from adpipe.geometry.sampling import inside, resample, sample, smooth
from adpipe.geometry.volume import Volume
from adpipe.imaging.unified import GRID

CUT_REACH_MM = 12
"""The width of the Gaussian within which blanks are laid to a cut's account."""


@cache
def _brain() -> np.ndarray:
    return resample(load_priors(), GRID).data[..., : Tissue.CSF].sum(-1) > 0.5


@cache
def _always_covered() -> np.ndarray:
    """Where white matter never meets the brain's surface: away from the brainstem and the ventricles."""
    x, y, z = np.moveaxis(GRID.points_mm(), -1, 0)
    brainstem = (np.abs(x) < 24) & (z < -6) & (y > -60) & (y < 8)
    return ~brainstem & (resample(load_ventricle_distance(), GRID).data > 8)


def clipped_share(scan: Volume) -> float:
    """The share of the brain whose voxels lie on a plateau at its brightest value. ``scan`` is in the aligned space."""
    values = sample(scan, GRID.points_mm()[_brain()], nearest=True, fill=0)
    return float(np.mean(values >= 0.99 * np.percentile(values, 99.8)))


def zeroed_share(scan: Volume, gain: Volume, white_threshold: float) -> float:
    """The share of the brain that a defacer or a mask has cut away.

    Stripping leaves cortex at the surface, and a cut leaves white matter, which in ``scan`` times ``gain`` is brighter
    than ``white_threshold``. Blanks near such a face count where the template has brain.
    """
    points_mm = GRID.points_mm()
    values = sample(scan, points_mm, nearest=True)
    blank = ndimage.binary_opening((values == 0) & inside(scan.grid, points_mm), np.ones((2, 2, 2)))
    face = ndimage.binary_dilation(blank) & (values > 0) & ndimage.binary_dilation(_brain()) & _always_covered()
    white = face & (values * resample(gain, GRID).data > white_threshold)
    near_white, near_face = (smooth(Volume(part, GRID), CUT_REACH_MM).data for part in (white, face))
    return float(np.mean((blank & (near_white > 0.15 * near_face + 1e-3))[_brain()]))
