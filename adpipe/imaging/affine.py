"""Find the brain in a scan, trusting the header for left, right and roughly up, but not for position or tilt."""

from dataclasses import dataclass

import numpy as np
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from adpipe.atlases.template import load_alignment_target
from adpipe.errors import ScanError
from adpipe.geometry.sampling import downsample, gradient, inside, sample
from adpipe.geometry.volume import Volume, move
from adpipe.imaging import motion

REMEDY = "Give a T1 of a whole head, or of a stripped brain, whose header says which way is up."
BRAIN_CENTRE_MM = np.array([0.0, -20, 12])
TYPICAL_SCALE = 0.9  # The template is larger than most heads.
_TILTS_DEGREES = [
    (0, 0, 0),
    (25, 0, 0),
    (-25, 0, 0),
    (0, 25, 0),
    (0, -25, 0),
    (0, 0, 25),
    (0, 0, -25),
    (50, 0, 0),
    (-50, 0, 0),
]


@dataclass(frozen=True)
class _Model:
    """The scan as a mix of the template's brain and the rest of its head, so that a stripped scan fits as well."""

    points_mm: np.ndarray
    design: np.ndarray

    @classmethod
    def of_template(cls, *, margin_mm: float, stride: int) -> "_Model":
        target = load_alignment_target()
        thinned = (slice(None, None, stride),) * 3
        near = target.data[thinned][..., 2] <= margin_mm
        points_mm, (brain, rest, _) = target.grid.points_mm()[thinned][near], target.data[thinned][near].T
        shading = brain[:, None] * points_mm / 100
        return cls(points_mm, np.column_stack([np.ones_like(brain), brain, rest, shading]))


def _refine(
    image: Volume, model: _Model, matrix: np.ndarray, generators: np.ndarray, steps: int
) -> tuple[float, np.ndarray]:
    """Raise the correlation of scan and model (Evangelidis and Psarakis 2008). Returns a score and the matrix."""
    score = 0.0
    for _ in range(steps):
        points_mm = move(matrix, model.points_mm)
        seen = inside(image.grid, points_mm)
        values = sample(image, points_mm[seen])
        if seen.mean() < 0.3 or not values[:, 0].std() > 0 or not 0.1 < np.linalg.det(matrix) < 2.5:
            return 0.0, matrix
        weights = motion.least_squares(model.design[seen], values[:, 0])
        if weights[1] <= 0:
            return 0.0, matrix
        expected = model.design[seen] @ weights
        score = expected.std() / values[:, 0].std() * seen.mean() ** 0.25  # Leaving the view must not pay.
        derivatives = motion.motion_derivatives(generators, model.points_mm[seen], values[:, 1:] @ matrix[:3, :3])
        fit = motion.least_squares(np.column_stack([model.design[seen, 0], values[:, 0], derivatives]), expected)
        amounts = fit[2:] / max(fit[1], 0.1)
        reach_mm = motion.reach_mm(generators, amounts)
        matrix = matrix @ motion.motion_matrix(generators, amounts * min(1, 10 / (reach_mm + 1e-9)))
        if reach_mm < 0.03:
            break
    return score, matrix


def _with_gradient(image: Volume) -> Volume:
    return image.with_data(np.concatenate([image.data[..., None], gradient(image)], -1))


def _start(head_mm: np.ndarray, tilt: np.ndarray) -> np.ndarray:
    """A guess from the top of the head down, since the neck may be any length."""
    height_mm = head_mm @ tilt[:, 2]
    centre_mm = head_mm[height_mm >= np.percentile(height_mm, 99.8) - 140].mean(0)
    return from_matvec(TYPICAL_SCALE * tilt, centre_mm - TYPICAL_SCALE * tilt @ BRAIN_CENTRE_MM)


def align_template(scan: Volume) -> np.ndarray:
    """The affine that takes template points to the conditioned scan's."""
    image = downsample(scan, 4, 2.5)
    head_mm = image.grid.points_mm()[image.data >= 0.2 * np.percentile(image.data[image.data > image.data.mean()], 90)]
    starts = [_start(head_mm, tilt) for tilt in Rotation.from_euler("xyz", _TILTS_DEGREES, degrees=True).as_matrix()]
    brain = _Model.of_template(margin_mm=0, stride=2)
    white = np.percentile(sample(image, move(starts[0], brain.points_mm)), 75)
    image = downsample(scan.with_data(np.minimum(scan.data, np.float32(1.15 * white))), 4, 2.5)  # Fat must not lead.

    # Size stays fixed in the search. Left free, a whole head passes for a large stripped brain.
    blurred, head = _with_gradient(downsample(image, 4, 3)), _Model.of_template(margin_mm=12, stride=2)
    matrix = max((_refine(blurred, head, start, motion.RIGID, 14) for start in starts), key=lambda fit: fit[0])[1]
    sharp = _with_gradient(image)
    matrix = _refine(sharp, _Model.of_template(margin_mm=8, stride=2), matrix, motion.AXIS_SCALED, 25)[1]
    matrix = _refine(sharp, _Model.of_template(margin_mm=6, stride=1), matrix, motion.AFFINE, 12)[1]
    scales = np.linalg.svd(matrix[:3, :3])[1]
    if not 0.62 < scales[2] <= scales[0] < min(1.25, 1.5 * scales[2]):
        sizes = ", ".join(f"{scale:.0%}" for scale in scales)
        raise ScanError(f"No adult brain was found: the best fit is {sizes} of the template's size. {REMEDY}")
    return matrix
