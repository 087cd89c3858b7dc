"""How far a scan and its fit can be trusted, and the checks that refuse a scan whose volumes would be wrong."""

from dataclasses import dataclass

import numpy as np

from adpipe.atlases.template import load_head, load_ventricle_distance
from adpipe.errors import ScanError
from adpipe.geometry.sampling import inside, sample
from adpipe.geometry.volume import move
from adpipe.imaging.affine import REMEDY
from adpipe.imaging.damage import clipped_share, zeroed_share
from adpipe.imaging.segmentation import Cranium, template_cavity
from adpipe.imaging.unified import GRID

LEAST_FIT = 0.45
"""Heads correlate about 0.7 with the template, and other objects under 0.3."""
LEAST_CONTRAST_PCT, MOST_CONTRAST_PCT = 3, 75
"""T1 sequences give 10 to 50."""
MOST_CLIPPED_PCT = 4
"""Unclipped brains have 0.5 at their brightest. Past a tenth of the white matter, its level and shading are lost."""
MOST_UNSEEN_PCT, MOST_ZEROED_PCT = 2, 1
"""A cut reads at as little as half its size, so both keep the error of any volume near 2%."""
SHARP_MM, MOST_BLUR_MM = 2.5, 8
"""Cortex's edge is about 3.5 mm wide in a 1 mm scan, and 5 in a 2 mm one. Past 8, neighbouring gyri have merged."""
GREY_SHARES = (0.45, 0.76)
"""Grey matter is 0.55 to 0.67 of an adult's brain tissue, in health and in dementia."""
BRAIN_SHARES = (0.45, 0.97)
"""The brain fills 0.65 to 0.9 of the skull. The lower bound leaves room for the worst atrophy."""
MOST_OUTSIDE = 0.05
"""The skull's smooth outline cuts up to 2% off the poles and the brainstem."""


@dataclass(frozen=True)
class Quality:
    """Measures of one scan. `overall` joins them in one mark."""

    noise_pct: float
    """Standard deviation of the noise, over white matter's brightness."""
    blur_mm: float
    """Width of the edge between cortex and fluid. Large voxels, thick slices and motion all widen it."""
    shading_pct: float
    """Standard deviation of the bias field over the brain."""
    contrast_pct: float
    """White minus grey matter, over white."""
    template_fit: float
    """Correlation of the scan with the template's T1 inside the skull, after the unified warp."""
    coverage: float
    """The share of the brain that is in the field of view, and not zeroed."""
    zeroed_pct: float
    """The share of the brain that defacing or a mask has cut away."""
    clipped_pct: float
    """The share of the brain at its brightest value."""

    @property
    def overall(self) -> float:
        """From 0 to 1: the geometric mean of five marks, each from useless to as good as scans get, times coverage."""
        marks = (
            max(self.noise_pct, 1) ** -0.15,
            min(SHARP_MM / self.blur_mm, 1) ** 3,  # Steep enough to outweigh the noise that blur hides.
            np.interp(self.shading_pct, [5, 60], [1, 0.05]),
            np.interp(self.contrast_pct, [LEAST_CONTRAST_PCT, 30], [0.05, 1]),
            np.interp(self.template_fit, [LEAST_FIT, 0.7], [0.05, 1]),
        )
        return float(np.prod(marks) ** (1 / len(marks)) * self.coverage)


def _blur_mm(cranium: Cranium) -> float:
    """The step from fluid to grey matter over its steepest slopes, as a geometric mean over the three axes."""
    levels, some = cranium.levels, slice(None, None, len(cranium.points_mm) // 200_000 + 1)
    step = levels.gm - levels.csf
    points_mm = cranium.points_mm[some][np.abs(cranium.intensities[some] - levels.csf - step / 2) < step / 4]
    template_mm = cranium.fit.warp(points_mm)
    # The wall of a ventricle or a cavity is sharper than any sulcus, so disease would pass for a better scan.
    in_sulci = (sample(template_cavity(), template_mm) > 0.95) & (sample(load_ventricle_distance(), template_mm) > 12)
    points_mm = move(cranium.to_scan, points_mm[in_sulci & (sample(cranium.fit.lesion, points_mm) == 0)])
    image = cranium.image.moved(cranium.to_scan)
    probes_mm = points_mm + 0.5 * np.stack([np.eye(3), -np.eye(3)])[:, :, None]
    unmasked = sample(image.with_data(image.data > 0), probes_mm).min((0, 1)) > 0.99  # A mask's edge is always sharp.
    if unmasked.sum() < 100:
        return float(image.grid.spacing_mm.prod() ** (1 / 3) + 2.5)  # No fluid was kept: what such voxels give.
    ahead, behind = sample(image, probes_mm[:, :, unmasked])
    return float(step / (np.percentile(np.abs(ahead - behind), 90, axis=1).prod() ** (1 / 3) + 1e-6))


def assess(cranium: Cranium) -> Quality:
    """Measure the quality of a scan from its fit."""
    fit, levels, template_mm = cranium.fit, cranium.levels, cranium.fit.warp.targets_mm()
    brain = sample(template_cavity(), template_mm) > 0.95
    seen = brain & inside(cranium.scan.grid, GRID.points_mm())
    ours = np.minimum(sample(cranium.image, GRID.points_mm()[seen]), 1.2 * levels.wm)
    spread = np.cov(ours, sample(load_head(), template_mm[seen]), aweights=fit.votes.data[seen] + 1e-6)
    zeroed = zeroed_share(cranium.scan, fit.gain, (levels.gm + levels.wm) / 2)
    return Quality(
        noise_pct=100 * levels.noise / levels.wm,
        blur_mm=_blur_mm(cranium),
        shading_pct=100 * float(fit.log_gain.data[seen].std()),
        contrast_pct=100 * (1 - levels.gm / levels.wm),
        template_fit=float(spread[0, 1] / np.sqrt(spread[0, 0] * spread[1, 1] + 1e-12)),
        coverage=float(seen.sum() / brain.sum()) - zeroed,
        zeroed_pct=100 * zeroed,
        clipped_pct=100 * clipped_share(cranium.scan),
    )


def require_usable(quality: Quality) -> None:
    """Raise `ScanError`, with the cause and the remedy, for a scan whose volumes could not be right."""
    is_head = quality.template_fit >= LEAST_FIT
    if is_head and quality.clipped_pct > MOST_CLIPPED_PCT:
        raise ScanError(
            f"The intensities are clipped: {quality.clipped_pct:.0f}% of the brain is saturated at one value, so white "
            "matter cannot be told from grey. Convert the scan again from DICOM, with no window and at least 16 bits."
        )
    if quality.contrast_pct < LEAST_CONTRAST_PCT:
        raise ScanError(f"This is no T1 of a head: white matter is not brighter than grey matter. {REMEDY}")
    if quality.contrast_pct > MOST_CONTRAST_PCT:
        raise ScanError(f"This is no T1 of a head: grey matter is nearly black, as in a label or tissue map. {REMEDY}")
    if not is_head:
        raise ScanError(
            f"The picture does not fit a T1 of a brain (correlation {quality.template_fit:.2f}, "
            f"where {LEAST_FIT} is the least accepted). {REMEDY}"
        )
    if quality.zeroed_pct > MOST_ZEROED_PCT:
        raise ScanError(
            f"At least {quality.zeroed_pct:.0f}% of the brain has been cut away and set to zero, as by defacing or "
            "skull-stripping that went too deep. Give the scan as it was before that."
        )
    if 100 * (1 - quality.coverage) > MOST_UNSEEN_PCT:
        raise ScanError(
            f"Only {quality.coverage:.0%} of the brain lies in the field of view, so its volumes cannot be known. "
            "Give a scan that covers it from the vertex to the bottom of the cerebellum."
        )
    if quality.blur_mm > MOST_BLUR_MM:
        raise ScanError(
            f"The scan is too blurred to measure: the cortex's edge is {quality.blur_mm:.0f} mm wide, from motion, "
            "smoothing or thick slices. Give an unsmoothed scan with voxels of 3 mm or less."
        )


def require_plausible(*, gm_ml: float, wm_ml: float, tiv_ml: float, outside_ml: float) -> None:
    """Raise `ScanError` for volumes that no head has. ``outside_ml`` is the tissue found outside the skull."""
    brain_ml = gm_ml + wm_ml
    if not GREY_SHARES[0] < gm_ml / brain_ml < GREY_SHARES[1]:
        finding = f"grey matter came out as {gm_ml / brain_ml:.0%} of the brain, where adults have 55 to 67%"
    elif not BRAIN_SHARES[0] < brain_ml / tiv_ml < BRAIN_SHARES[1]:
        finding = f"the brain came out as {brain_ml / tiv_ml:.0%} of the skull's cavity, where adults have 65 to 90%"
    elif outside_ml > MOST_OUTSIDE * brain_ml:
        finding = f"{outside_ml:.0f} ml of what was taken for brain lies outside the skull"
    else:
        return
    raise ScanError(
        f"The segmentation failed: {finding}. Look at the scan for contrast agent, a tumour or strong artefacts, "
        "and give another scan of this visit if there is one."
    )
