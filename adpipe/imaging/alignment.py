"""Bring visits into register: head pose, scanner drift and distortion, and sharpness.

Each visit is regressed on the derivatives of the visits' mean. The differences from a mean sum to zero, and so do the
corrections: the common space stays at the log-Euclidean mean of the poses, and two visits meet halfway.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from adpipe.imaging import motion
from adpipe.imaging.appearance import contrast_terms
from adpipe.imaging.distortion import cubics
from adpipe.imaging.regression import regress
from adpipe.imaging.spline import AXIS_PAIRS, CURVATURES, SLOPES, VALUE
from adpipe.imaging.visits import Visit, common_blur_mm2

SETTLED_MM = 0.01


def spread(residuals: np.ndarray) -> float:
    """A robust standard deviation about zero."""
    return 1.4826 * float(np.median(np.abs(residuals))) + 1e-6


def robust_weights(residuals: np.ndarray, sd: float) -> np.ndarray:
    """Cauchy weights for (visits, n) residuals: a lesion or a vessel that differs between visits counts for little."""
    return 1 / (1 + (residuals**2).mean(0) / np.float32(3 * sd) ** 2)


def seen_by_all(visits: Sequence[Visit], points_mm: np.ndarray) -> np.ndarray:
    """Whether each of (n, 3) common points was measured at every visit."""
    return np.logical_and.reduce([visit.sees(points_mm) for visit in visits])


class _Fit(NamedTuple):
    motions: np.ndarray
    """(visits, motions): the amounts that take each visit to the mean."""
    curvatures: np.ndarray
    """(visits, 6): each visit's excess of the mean's second derivatives."""
    misfit: float
    """The mean size of the residuals."""


def _regress(
    visits: Sequence[Visit], points_mm: np.ndarray, derivatives: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> _Fit:
    """``derivatives`` turns points and slopes into a column for each motion. Shading and contrast are allowed for."""
    points_mm = points_mm[seen_by_all(visits, points_mm)]
    samples = np.stack([visit.at(points_mm) for visit in visits])
    mean = samples.mean(0)
    differences = mean[:, VALUE] - samples[..., VALUE]
    motions = derivatives(points_mm, mean[:, SLOPES])
    contrast = contrast_terms(mean, common_blur_mm2(visits))
    cubic_gains = cubics(points_mm).T * mean[:, VALUE]
    design = np.vstack([motions.T, contrast, cubic_gains, mean[:, CURVATURES].T], dtype="f4")
    fit = regress(design, differences)
    for _ in range(2):
        residuals = differences - fit @ design
        root = np.sqrt(robust_weights(residuals, spread(residuals)))
        fit = regress(design * root, differences * root)
    return _Fit(fit[:, : motions.shape[1]].astype("f8"), -fit[:, -6:].astype("f8"), float(np.abs(residuals).mean()))


def align(visits: Sequence[Visit], points_mm: np.ndarray, generators: np.ndarray, steps: int) -> list[Visit]:
    """Move every visit by a mix of the generators, so that all agree at the (n, 3) points."""
    visits = list(visits)
    for _ in range(steps):
        amounts = _regress(visits, points_mm, partial(motion.motion_derivatives, generators)).motions
        visits = [
            replace(visit, to_scan=visit.to_scan @ motion.motion_matrix(generators, own))
            for visit, own in zip(visits, amounts, strict=True)
        ]
        if max(motion.reach_mm(generators, own) for own in amounts) < SETTLED_MM:
            break
    return visits


def misfit(visits: Sequence[Visit], points_mm: np.ndarray) -> float:
    """How far the visits are from their mean at the (n, 3) points, apart from pose, shading, contrast and sharpness."""
    return _regress(visits, points_mm, partial(motion.motion_derivatives, motion.RIGID)).misfit


def undistort(visits: Sequence[Visit], points_mm: np.ndarray, polynomials: np.ndarray) -> list[Visit]:
    """One Gauss-Newton step on each visit's distortion, made of the (20, m) mixes of `cubics`."""

    def derivatives(seen_mm: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        return ((cubics(seen_mm) @ polynomials)[:, :, None] * slopes[:, None]).reshape(len(slopes), -1)

    steps = polynomials @ _regress(visits, points_mm, derivatives).motions.reshape(len(visits), -1, 3).astype("f4")
    return [
        replace(visit, distortion=step if visit.distortion is None else visit.distortion + step)
        for visit, step in zip(visits, steps, strict=True)
    ]


def missing_blur_mm2(visits: Sequence[Visit], points_mm: np.ndarray) -> np.ndarray:
    """(visits, 3): the variance along each of its voxel axes that would make a visit as blurred as the most blurred.

    Blur of covariance C adds half of C : H to an image whose Hessian is H (the heat equation).
    """
    excess = _regress(visits, points_mm, partial(motion.motion_derivatives, motion.RIGID)).curvatures
    covariances = np.zeros((len(visits), 3, 3))
    for (a, b), amounts in zip(AXIS_PAIRS, excess.T, strict=True):
        covariances[:, a, b] += amounts
        covariances[:, b, a] += amounts
    axes = np.array([visit.axes() for visit in visits])
    return np.einsum("uia,uvij,uja->uva", axes, covariances - covariances[:, None], axes).max(1)
