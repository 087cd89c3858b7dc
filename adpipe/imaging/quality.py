"""How far a scan and its fit can be trusted."""

from dataclasses import dataclass

import numpy as np

from adpipe.atlases.template import load_head
from adpipe.errors import ScanError
from adpipe.geometry.sampling import inside, sample
from adpipe.imaging.affine import REMEDY
from adpipe.imaging.segmentation import Cranium, template_cavity
from adpipe.imaging.unified import GRID

LEAST_FIT = 0.45
LEAST_COVERAGE = 0.9
LEAST_CONTRAST_PCT, MOST_CONTRAST_PCT = 3, 75


@dataclass(frozen=True)
class Quality:
    noise_pct: float
    """Standard deviation of the noise, over white matter's brightness."""
    shading_pct: float
    """Standard deviation of the bias field over the brain."""
    contrast_pct: float
    """White minus grey matter, over white."""
    template_fit: float
    """Correlation of the scan with the template's T1 inside the skull, after the unified warp."""
    coverage: float
    """The share of the brain inside the field of view."""

    @property
    def overall(self) -> float:
        """From 0 to 1: the geometric mean of four marks, each running from useless to as good as scans get."""
        marks = (
            np.interp(self.noise_pct, [1, 12], [1, 0.05]),
            np.interp(self.shading_pct, [5, 60], [1, 0.05]),
            np.interp(self.contrast_pct, [LEAST_CONTRAST_PCT, 30], [0.05, 1]),
            np.interp(self.template_fit, [LEAST_FIT, 0.85], [0.05, 1]),
        )
        return float(np.prod(marks) ** 0.25 * self.coverage)


def assess(cranium: Cranium) -> Quality:
    template_mm = cranium.fit.warp.targets_mm()
    brain = sample(template_cavity(), template_mm) > 0.95
    seen = brain & inside(cranium.image.grid, GRID.points_mm())
    levels = cranium.levels
    ours = np.minimum(sample(cranium.image, GRID.points_mm()[seen]), 1.2 * levels.wm)
    with np.errstate(invalid="ignore"):
        fit = np.nan_to_num(np.corrcoef(ours, sample(load_head(), template_mm[seen]))[0, 1])
    return Quality(
        noise_pct=100 * levels.noise / levels.wm,
        shading_pct=100 * float(cranium.fit.log_gain.data[seen].std()),
        contrast_pct=100 * (1 - levels.gm / levels.wm),
        template_fit=float(fit),
        coverage=float(seen.sum() / brain.sum()),
    )


def require_usable(quality: Quality) -> None:
    if quality.contrast_pct < LEAST_CONTRAST_PCT:
        raise ScanError(f"This is no T1 of a head: white matter is not brighter than grey matter. {REMEDY}")
    if quality.contrast_pct > MOST_CONTRAST_PCT:
        raise ScanError(f"This is no T1 of a head: grey matter is nearly black, as in a label or tissue map. {REMEDY}")
    if quality.template_fit < LEAST_FIT:
        raise ScanError(
            f"The picture does not fit a T1 of a brain (correlation {quality.template_fit:.2f}, "
            f"where {LEAST_FIT} is the least accepted). {REMEDY}"
        )
    if quality.coverage < LEAST_COVERAGE:
        raise ScanError(f"Only {quality.coverage:.0%} of the brain lies in the field of view. {REMEDY}")
