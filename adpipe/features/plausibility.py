"""Whether a file given as a grey-matter map in MNI space can be one."""

from functools import cache
from pathlib import Path

import numpy as np

from adpipe.atlases.template import MAP_GRID, Tissue, load_priors
from adpipe.errors import ScanError
from adpipe.features.maps import analysis_mask
from adpipe.geometry.sampling import downsample, resample, smooth
from adpipe.geometry.volume import Volume

_FINE_MM, _COARSE_MM = 3.0, 8.0  # Sigmas. Between them lie the large sulci and the deep nuclei.
_SIGNED_SHARE = 0.1  # Interpolation leaves a true map a few negative voxels; z-scores and residuals have half.
_BLANK = 0.1  # Of the map's bright level.
_LEAST_BLANK_SHARE = 0.1  # The corners of even the tightest box around a head.
_LEAST_IN_BRAIN = 0.85  # True maps have 0.94 or more, even smoothed by 12 mm; whole heads 0.74 or less.
_FLAT = 0.14  # Interquartile range over median. T1 scans have 0.19 or more, and grey matter 0.24.
_WHOLE = 0.6  # Of the brain. Less of it is too little to judge by its pattern.
_LEAST_LIKENESS = 0.45  # Normalised maps have 0.72 or more; those in the scanner's space 0.39 at most, however centred.


@cache
def _grey_prior() -> Volume:
    priors = load_priors()
    return resample(priors.with_data(priors.data[..., Tissue.GM]), MAP_GRID, fill=0)


def _blurred(volume: Volume) -> tuple[np.ndarray, np.ndarray]:
    return smooth(volume, _FINE_MM).data[analysis_mask()], smooth(volume, _COARSE_MM).data[analysis_mask()]


@cache
def _grey_pattern() -> np.ndarray:
    return np.subtract(*_blurred(_grey_prior()))


def _eroded(filled: np.ndarray) -> np.ndarray:
    """Keep the voxels whose six neighbours are filled. SciPy's erosion would take as long as all the other checks."""
    core, inner = np.zeros_like(filled), (slice(1, -1),) * 3
    core[inner] = filled[inner]
    for axis in range(3):
        for beside in slice(2, None), slice(-2):
            core[inner] &= filled[(*inner[:axis], beside, *inner[axis + 1 :])]
    return core


def _contrast(blurred: np.ndarray, filled: np.ndarray) -> float:
    """The interquartile range over the median, away from the edges of a solid map. A ribbon is all edge."""
    core = _eroded(_eroded(filled))[analysis_mask()]
    if core.sum() <= filled[analysis_mask()].sum() / 2:
        return np.inf
    low, middle, high = np.percentile(blurred[core], [25, 50, 75])
    return float((high - low) / middle)


def fault_of(volume: Volume) -> str:
    """Say why a volume is not grey matter in MNI space, or nothing if it may be.

    One that shows no anatomy passes: it has signed values, no background, or one level throughout.
    """
    volume = volume.with_data(volume.data.astype("f4"))
    total = np.abs(volume.data).sum(dtype="f8")
    if -volume.data.clip(max=0).sum(dtype="f8") > _SIGNED_SHARE * total:
        return ""
    thinned = downsample(volume, 4, _FINE_MM).data
    blank = _BLANK * np.percentile(thinned[thinned >= thinned.mean()], 90)
    if np.mean(thinned < blank) < _LEAST_BLANK_SHARE:
        return ""
    placed = resample(volume, MAP_GRID, fill=0)
    inside = placed.data[analysis_mask()].sum(dtype="f8") * MAP_GRID.voxel_ml / (total * volume.grid.voxel_ml)
    fine, coarse = _blurred(placed)
    if _contrast(fine, placed.data > blank) < _FLAT:
        return ""
    if inside < _LEAST_IN_BRAIN:
        return f"{1 - inside:.0%} of it lies outside the template's brain"
    if (shown := coarse > blank).mean() < _WHOLE:
        return ""
    likeness = np.corrcoef((fine - coarse)[shown], _grey_pattern()[shown])[0, 1]
    if likeness < _LEAST_LIKENESS:
        return f"its pattern does not follow the template's grey matter (a correlation of {likeness:.2f})"
    return ""


def require_grey_matter(volume: Volume, path: Path) -> None:
    """Refuse a T1 scan, a map in the scanner's space, or anything else that lies where grey matter does not."""
    if fault := fault_of(volume):
        raise ScanError(
            f"{path} is no grey-matter map in MNI space: {fault}. Give the normalised map (mwp1 from CAT12, mwc1 "
            "from SPM) as gm, or the T1 scan as t1w."
        )
