"""One person's visits, each seen from a common space that favours none of them.

Every step treats the visits alike, and reads each from its own voxels, so that none is blurred more than another
(Yushkevich et al. 2010; Reuter et al. 2012).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adpipe.geometry.sampling import sample
from adpipe.geometry.volume import Volume, move
from adpipe.imaging import motion
from adpipe.imaging.affine import BRAIN_CENTRE_MM
from adpipe.imaging.conditioning import condition
from adpipe.imaging.distortion import cubics
from adpipe.imaging.quality import Quality, assess, require_usable
from adpipe.imaging.segmentation import find_cranium
from adpipe.imaging.spline import VARIANCE_VOXELS, diffuse, sample_spline
from adpipe.imaging.survey import Survey

BLUR_MM2 = 0.6
"""The variance of the blur through which every visit is read. With less, second derivatives are mostly noise."""
MEASURED = 0.98  # Two strippings differ at their edges, and even a faint rim of that reads as change.
HEAD_MARGIN_MM = 22
"""How much is kept around the skull's cavity: bone, scalp and room for the blur."""


@dataclass(frozen=True)
class Visit:
    """A scan that has passed the baseline's checks. Its volumes lie in the scan's own space."""

    image: Volume
    """With white matter near 1, as coefficients of a spline."""
    blur_mm2: float
    """The variance of the blur through which ``image`` is read, averaged over its axes."""
    measured: Volume
    """The share of each voxel's neighbourhood that is in view, and neither stripped nor defaced."""
    tissues: Volume
    """Two channels: the fractions of grey and of white matter."""
    cavity: Volume
    """The probability of lying inside the skull."""
    log_gain: Volume
    """Removes the shading of ``image``, and puts white matter at 1."""
    stripped: bool
    quality: Quality
    to_scan: np.ndarray
    """The affine from the common space to the scan's."""
    distortion: np.ndarray | None = None
    """(20, 3) coefficients of `cubics`: the millimetres added to a common point before ``to_scan``."""

    def in_scan(self, common_mm: np.ndarray) -> np.ndarray:
        """Where (n, 3) points of the common space lie in the scan."""
        return move(self.to_scan, self._distorted(common_mm))

    def in_common(self, scan_mm: np.ndarray) -> np.ndarray:
        """The inverse of `in_scan`. Distortion is small and smooth, so one correction is enough."""
        common_mm = move(np.linalg.inv(self.to_scan), scan_mm)
        return 2 * common_mm - self._distorted(common_mm)

    def axes(self) -> np.ndarray:
        """The directions of the scan's voxel axes in the common space, as unit columns."""
        axes = (np.linalg.inv(self.to_scan) @ self.image.grid.affine)[:3, :3]
        return axes / np.linalg.norm(axes, axis=0)

    def sees(self, common_mm: np.ndarray) -> np.ndarray:
        """Whether each of (n, 3) common points was measured."""
        return sample(self.measured, self.in_scan(common_mm)) > MEASURED

    def at(self, common_mm: np.ndarray) -> np.ndarray:
        """The image at (n, 3) common points, as `sample_spline` gives it."""
        return sample_spline(self.image.moved(np.linalg.inv(self.to_scan)), self._distorted(common_mm))

    def blurred(self, variance_mm2: np.ndarray) -> "Visit":
        """With more blur along each of the scan's voxel axes."""
        measured = self.measured if variance_mm2.max() < 0.1 else diffuse(self.measured, variance_mm2)
        blur_mm2 = self.blur_mm2 + float(variance_mm2.mean())
        return replace(self, image=diffuse(self.image, variance_mm2), blur_mm2=blur_mm2, measured=measured)

    def noise_pct(self) -> float:
        """The white noise that is left in ``image`` after its blur, over white matter's brightness."""
        voxels_averaged = np.maximum(2 * np.sqrt(np.pi * self.blur_mm2) / self.image.grid.spacing_mm, 1).prod()
        return self.quality.noise_pct / float(np.sqrt(voxels_averaged))

    def _distorted(self, common_mm: np.ndarray) -> np.ndarray:
        return common_mm if self.distortion is None else common_mm + cubics(common_mm) @ self.distortion


def common_blur_mm2(visits: Sequence[Visit]) -> float:
    """The variance of the blur in visits of matched sharpness, beyond that of the sharpest scan as it was acquired."""
    return max(visit.blur_mm2 for visit in visits)


def _without_thin_parts(mask: np.ndarray) -> np.ndarray:
    """The opening by a cube of three voxels. Shifted slices are ten times faster than SciPy's filters."""
    mask = mask.copy()
    for combine in (np.logical_and, np.logical_or):
        for axis in range(3):
            planes = np.moveaxis(mask, axis, 0)
            planes[1:-1] = combine(combine(planes[:-2], planes[1:-1]), planes[2:])
    return mask


def open_visit(scan: Volume, *, bias_cutoff_mm: float, survey: Survey | None = None) -> Visit:
    """Segment and judge a scan, unless its ``survey`` is at hand, and turn it to face as the template does.

    Raises `ScanError` for an unusable one.
    """
    if survey is None:
        cranium = find_cranium(scan, bias_cutoff_mm=bias_cutoff_mm)
        survey = Survey.of(cranium, assess(cranium))
        require_usable(survey.quality)
    tissues, cavity = (part.with_data(part.data / np.float32(255)) for part in (survey.tissues, survey.cavity))
    scan, log_gain = condition(scan), survey.log_gain
    cavity_mm, margin = cavity.grid.centres_mm(np.flatnonzero(cavity.data > 0.5)), HEAD_MARGIN_MM / scan.grid.spacing_mm
    scan = scan.cropped(scan.grid.box_around(cavity_mm, margin, margin))

    typical = np.median(sample(log_gain, cavity_mm))
    values = scan.data * np.float32(np.exp(typical) / survey.white)
    blank = scan.data == 0
    if not survey.stripped:  # In a whole head, a thin black line is bone or a vessel.
        blank = _without_thin_parts(blank)
    spline_mm2 = VARIANCE_VOXELS * scan.grid.spacing_mm**2
    measured = scan.with_data(np.ones_like(values))
    if blank.any():  # The neighbours' average stands in, so that a blank darkens nothing beside it.
        measured = diffuse(scan.with_data(~blank), np.full(3, BLUR_MM2))
        nearby = diffuse(scan.with_data(values), np.full(3, BLUR_MM2)).data
        values[blank] = nearby[blank] / np.maximum(measured.data[blank], 0.01)
    for axis in range(3):  # The spline needs a neighbour on each side.
        np.moveaxis(measured.data, axis, 0)[[0, -1]] = 0
    return Visit(
        image=diffuse(scan.with_data(values), BLUR_MM2 - spline_mm2),
        blur_mm2=float(np.maximum(spline_mm2, BLUR_MM2).mean()),
        measured=measured,
        tissues=tissues,
        cavity=cavity,
        log_gain=log_gain.with_data(log_gain.data - typical),
        stripped=survey.stripped,
        quality=survey.quality,
        to_scan=motion.nearest_rigid(survey.to_scan, BRAIN_CENTRE_MM),
    )
