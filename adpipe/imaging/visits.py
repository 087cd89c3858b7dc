"""Two visits seen from a space halfway between them, and the linear motion that aligns them there.

Every step treats the two alike, and reads each from its own voxels, so that neither is blurred more than the other
(Yushkevich et al. 2010; Reuter et al. 2012).
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np

from adpipe.atlases.template import load_alignment_target
from adpipe.geometry.sampling import downsample, sample
from adpipe.geometry.volume import Volume, move
from adpipe.imaging import motion
from adpipe.imaging.affine import BRAIN_CENTRE_MM, align_template
from adpipe.imaging.conditioning import condition

BLUR_MM = 0.8
MEASURED = 0.98  # Two strippings differ at their edges, and even a faint rim of that reads as change.
_PROBES_MM = 0.75 * np.eye(3, dtype="f4")


@dataclass(frozen=True)
class Visit:
    image: Volume
    """Two channels: the lightly blurred scan with white matter near 1, and how much of that blur was not blank."""
    to_scan: np.ndarray
    """From the halfway space to this scan's."""

    def at(self, halfway_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values at some points, and whether they were measured: inside the view, and not stripped or defaced."""
        both = sample(self.image, move(self.to_scan, halfway_mm))
        return both[..., 0] / np.maximum(both[..., 1], 0.5), both[..., 1] > MEASURED

    def gradients(self, halfway_mm: np.ndarray) -> np.ndarray:
        return (
            np.stack([self.at(halfway_mm + step)[0] - self.at(halfway_mm - step)[0] for step in _PROBES_MM], -1) / 1.5
        )


Visits = tuple[Visit, Visit]


def open_visit(scan: Volume) -> tuple[Visit, np.ndarray]:
    """A scan turned rigidly to face as the template does, and template-brain points in that space."""
    scan = condition(scan)
    template_to_scan = align_template(scan)
    target = load_alignment_target()
    brain_mm = move(template_to_scan, target.grid.points_mm()[target.data[..., 2] == 0])
    measured = (scan.data > 0).astype("f4")
    values = scan.data / np.percentile(sample(scan, brain_mm), 80).astype("f4")
    channels = np.stack([downsample(scan.with_data(part), 0, BLUR_MM).data for part in (values, measured)], -1)
    channels[[0, -1], :, :, 1] = channels[:, [0, -1], :, 1] = channels[:, :, [0, -1], 1] = 0.5
    to_scan = motion.nearest_rigid(template_to_scan, BRAIN_CENTRE_MM)
    return Visit(scan.with_data(channels), to_scan), move(np.linalg.inv(to_scan), brain_mm)


def robust_weights(residuals: np.ndarray, sd: float) -> np.ndarray:
    """Cauchy weights: a lesion or a vessel that differs between visits counts for little."""
    return 1 / (1 + (residuals / np.float32(3 * sd)) ** 2)


def spread(residuals: np.ndarray) -> float:
    """A robust standard deviation about zero."""
    return 1.4826 * float(np.median(np.abs(residuals))) + 1e-6


def _cubics(points_mm: np.ndarray) -> np.ndarray:
    terms = np.column_stack([np.ones(len(points_mm), "f4"), (points_mm - points_mm.mean(0)) / 70]).T
    return np.stack([a * b * c for a, b, c in combinations_with_replacement(terms, 3)], -1)


def align(visits: Visits, points_mm: np.ndarray, generators: np.ndarray, steps: int) -> Visits:
    """Move each visit half of the way that makes them agree at the points, allowing for a smooth difference in gain."""
    shading = _cubics(points_mm)
    for _ in range(steps):
        (first, first_seen), (second, second_seen) = (visit.at(points_mm) for visit in visits)
        gradients = (visits[0].gradients(points_mm) + visits[1].gradients(points_mm)) / 2
        design = np.column_stack(
            [motion.motion_derivatives(generators, points_mm, gradients), shading * (first + second)[:, None]]
        )
        seen = first_seen & second_seen
        design, difference = design[seen], (first - second)[seen]
        fit = motion.least_squares(design, difference)
        residuals = difference - design @ fit
        root = np.sqrt(robust_weights(residuals, spread(residuals)))
        amounts = motion.least_squares(design * root[:, None], difference * root)[: len(generators)]
        first_visit, second_visit = (
            replace(visit, to_scan=visit.to_scan @ motion.motion_matrix(generators, half * amounts))
            for visit, half in zip(visits, (-0.5, 0.5), strict=True)
        )
        visits = first_visit, second_visit
        if motion.reach_mm(generators, amounts) < 0.01:
            break
    return visits
