"""Find the brain in a scan, trusting the header for left, right and roughly up, but not for position, tilt or size.

In plain brightness the strongest edge is the scalp's, so a whole head passes for a large stripped brain. The fit is
made to local contrast instead, in which the dark skull, the fissures and the white matter count as much as the outline,
and shading counts for nothing.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from nibabel.affines import from_matvec
from scipy.optimize import nnls
from scipy.spatial.transform import Rotation

from adpipe.atlases.template import HEAD_LEVELS, load_alignment_target, load_ventricle_distance
from adpipe.errors import ScanError
from adpipe.geometry.sampling import downsample, gradient, inside, sample, smooth
from adpipe.geometry.volume import Volume, move
from adpipe.imaging import motion
from adpipe.imaging.regression import regress

REMEDY = "Give a T1 of a whole head, or of a stripped brain, whose header says which way is up."
BRAIN_CENTRE_MM = np.array([0.0, -20, 12])
LEAST_SCALE, MOST_SCALE, MOST_ELONGATION = 0.55, 1.35, 1.8
"""Of each axis, against the template's. Adults span about 0.75 to 1.05, and the rest is room for a distorted scan."""
VENTRICLE_MARGIN_MM = 12
"""Ventricles may be many times the template's, so the tissue this near them says nothing about the head's size."""
_SIZES = (0.9, 0.79, 1.02, 0.69)
_SAME_VOLUME = np.array([*motion.RIGID, *np.diff(motion.AXIS_SCALED[6:], axis=0)])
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
    """Template points, and the local contrast there of the stripped brain and of the whole head: (n, 3) and (n, 2)."""

    points_mm: np.ndarray
    design: np.ndarray


def _local_contrast(image: Volume, blur_mm: float) -> Volume:
    """Brightness over that of the surrounding tissue, band-passed. ``image`` has white matter near 1."""
    level, power = np.moveaxis(smooth(image.with_data(np.stack([image.data, image.data**2], -1)), 14).data, -1, 0)
    even = image.with_data(np.minimum(image.data / np.maximum(power / (level + 1e-6), 0.2), 1.4))
    return image.with_data(smooth(even, blur_mm).data - smooth(even, 8 + 2 * blur_mm).data)


@cache
def _model(*, blur_mm: float, margin_mm: float, stride: int) -> _Model:
    """The scan as a mix of the template's brain and its whole head, so that a stripped scan fits as well."""
    target = load_alignment_target()
    brain, rest = (target.data[..., channel] / HEAD_LEVELS[2] for channel in (0, 1))
    brain, head = (_local_contrast(target.with_data(part), blur_mm).data for part in (brain, brain + rest))
    points_mm = target.grid.points_mm()
    used = np.zeros(brain.shape, bool)
    used[::stride, ::stride, ::stride] = True
    used &= (target.data[..., 2] <= margin_mm) & (sample(load_ventricle_distance(), points_mm) > VENTRICLE_MARGIN_MM)
    return _Model(points_mm[used], np.stack([brain, head], -1)[used])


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
        design = model.design[seen]
        expected = (design - design.mean(0)) @ nnls(design - design.mean(0), values[:, 0])[0]
        score = expected.std() / values[:, 0].std() * seen.mean() ** 0.25  # Leaving the view must not pay.
        derivatives = motion.motion_derivatives(generators, model.points_mm[seen], values[:, 1:] @ matrix[:3, :3])
        regressors = np.vstack([np.ones(len(values)), values[:, 0], derivatives.T], dtype="f4")
        fit = regress(regressors, expected[None].astype("f4"))[0].astype("f8")
        amounts = 0.7 * fit[2:] / max(fit[1], 0.1)  # Central differences understate slopes, so full steps overshoot.
        reach_mm = motion.reach_mm(generators, amounts)
        matrix = matrix @ motion.motion_matrix(generators, amounts * min(1, 10 / (reach_mm + 1e-9)))
        if reach_mm < 0.1:
            break
    return score, matrix


def _with_gradient(image: Volume) -> Volume:
    return image.with_data(np.concatenate([image.data[..., None], gradient(image)], -1))


def _starts(head_mm: np.ndarray, size: float) -> list[np.ndarray]:
    """Guesses at each tilt, from the top of the head down, since the neck may be any length."""
    starts = []
    for tilt in Rotation.from_euler("xyz", _TILTS_DEGREES, degrees=True).as_matrix():
        height_mm = head_mm @ tilt[:, 2]
        centre_mm = head_mm[height_mm >= np.percentile(height_mm, 99.8) - 150 * size].mean(0)
        starts.append(from_matvec(size * tilt, centre_mm - size * tilt @ BRAIN_CENTRE_MM))
    return starts


def _best(
    image: Volume, model: _Model, starts: list[np.ndarray], generators: np.ndarray, *, steps: int, keep: int
) -> list[np.ndarray]:
    fits = sorted((_refine(image, model, start, generators, steps) for start in starts), key=lambda fit: -fit[0])
    return [matrix for _, matrix in fits[:keep]]


def align_template(scan: Volume) -> np.ndarray:
    """The 4x4 affine that takes template points to those of a conditioned scan, whole or stripped."""
    image = downsample(scan, 4, 2.5)
    head_mm = image.grid.points_mm()[image.data >= 0.15 * np.percentile(image.data[image.data > image.data.mean()], 90)]
    starts = [_starts(head_mm[:: len(head_mm) // 10_000 + 1], size) for size in _SIZES]
    brain_mm = _model(blur_mm=4, margin_mm=0, stride=3).points_mm
    white = np.float32(np.percentile(sample(image, move(starts[0][0], brain_mm)), 80) + 1e-12)
    image = downsample(scan.with_data(np.minimum(scan.data / white, np.float32(1.3))), 4, 2.5)  # Fat must not lead.

    blurred, sharp = (_with_gradient(_local_contrast(image, blur_mm)) for blur_mm in (4, 0))
    fits = []
    for tilted in starts:  # Sizes compete only when sharp: blurred, a small head is much like a large brain.
        posed = _best(blurred, _model(blur_mm=4, margin_mm=14, stride=3), tilted, _SAME_VOLUME, steps=8, keep=3)
        fits += _best(sharp, _model(blur_mm=0, margin_mm=12, stride=3), posed, motion.AXIS_SCALED, steps=12, keep=1)
    fits = _best(sharp, _model(blur_mm=0, margin_mm=10, stride=2), fits, motion.AXIS_SCALED, steps=20, keep=1)
    (matrix,) = _best(sharp, _model(blur_mm=0, margin_mm=6, stride=1), fits, motion.AFFINE, steps=10, keep=1)
    scales = np.linalg.svd(matrix[:3, :3])[1]
    if not LEAST_SCALE < scales[2] <= scales[0] < min(MOST_SCALE, MOST_ELONGATION * scales[2]):
        sizes = ", ".join(f"{scale:.0%}" for scale in scales)
        raise ScanError(f"No adult brain was found: the best fit is {sizes} of the template's size. {REMEDY}")
    return matrix
