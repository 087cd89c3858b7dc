"""Maps as rows: the voxels of the 2 mm grid that lie in or near the brain."""

from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage

from adpipe.atlases.template import MAP_GRID, load_brain_mask
from adpipe.errors import ScanError
from adpipe.geometry.files import load_volume
from adpipe.geometry.sampling import FWHM_PER_SIGMA, inside, resample, smooth
from adpipe.geometry.volume import Grid, Volume

ODD_SCALE = 3  # No brain has three times, or a third of, the usual grey matter.
_MARGIN_VOXELS = 2  # Other MNI templates differ from ours by a few millimetres.
_MIN_COVERAGE = 0.5  # A header that has lost its origin leaves about an eighth of the brain inside.


@cache
def analysis_mask() -> np.ndarray:
    """The template's brain and a margin. No subject has a say in it."""
    brain = resample(load_brain_mask(), MAP_GRID, nearest=True).data
    return ndimage.binary_dilation(brain, iterations=_MARGIN_VOXELS)


@cache
def _voxels() -> np.ndarray:
    return np.flatnonzero(analysis_mask())


@cache
def _points_mm() -> np.ndarray:
    return MAP_GRID.points_mm()[analysis_mask()]


def require_coverage(grid: Grid, path: Path) -> None:
    """Refuse a map whose grid cannot be one of MNI space."""
    coverage = 1 if grid.matches(MAP_GRID) else inside(grid, _points_mm()).mean()
    if coverage < _MIN_COVERAGE:
        raise ScanError(
            f"{path} covers only {coverage:.0%} of the brain in MNI space, so it is not a normalised map, or its "
            "header has lost its origin. Give the normalised map (mwp1 from CAT12, mwc1 from SPM), or the T1 scan."
        )


def load_map(path: Path) -> Volume:
    """A map in MNI space, on any grid, brought to the 2 mm one through its world coordinates."""
    volume = load_volume(path)
    require_coverage(volume.grid, path)
    missing_width_mm = np.sqrt(np.maximum(MAP_GRID.spacing_mm**2 - volume.grid.spacing_mm**2, 0).round(3))
    return resample(smooth(volume, missing_width_mm / FWHM_PER_SIGMA), MAP_GRID, fill=0)  # Finer voxels would alias.


def has_odd_scale(totals: np.ndarray) -> np.ndarray:
    """Flag the subjects whose total of a tissue map shows that it is in other units than most."""
    typical = np.median(totals)
    return (totals > ODD_SCALE * typical) | (totals < typical / ODD_SCALE)


def as_row(volume: Volume, fwhm_mm: float) -> np.ndarray:
    """The smoothed voxels inside `analysis_mask`."""
    return smooth(volume, fwhm_mm / FWHM_PER_SIGMA).data.take(_voxels())
