"""The deformation from the common space to each visit: fitted, checked, and refined where it matters most."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from adpipe.geometry.displacement import Displacement
from adpipe.imaging.alignment import spread
from adpipe.imaging.atrophy import atrophy_patterns, restore_rim
from adpipe.imaging.closeup import Closeup
from adpipe.imaging.gauss_newton import balanced, fit_visits, read
from adpipe.imaging.mismatch import require_explained, require_like_contrast
from adpipe.imaging.series import Series

Register = Callable[[Series, np.ndarray], list[np.ndarray]]
"""Another method: from the (visits, n) values at the region's points to a velocity for each visit."""


@dataclass(frozen=True)
class Deformations:
    """Each field has an entry for every visit."""

    velocities: list[Displacement]
    """On the series' grid. They sum to zero, and the exponential of each leads from the common space to its visit."""
    images: np.ndarray
    """At the region's points: the visits made alike in shading, contrast and sharpness, but not deformed."""
    unexplained_pct: np.ndarray
    """How much a visit's brain still differs from another's beyond noise: a robust SD, over white matter."""
    contrast_pct: np.ndarray
    """How much higher the ratio of grey to white matter was than on average."""


def _unexplained_pct(series: Series, residuals: Sequence[np.ndarray]) -> np.ndarray:
    """`Deformations.unexplained_pct`, from each visit's residuals about the mean."""
    count, brain = len(residuals), series.in_region(series.brain)
    observed = np.array([100 * spread(own[brain]) for own in residuals]) ** 2
    noise = np.array([visit.noise_pct() for visit in series.visits]) ** 2
    expected = noise * (1 - 2 / count) + noise.mean() / count
    return np.sqrt(np.maximum(observed - expected, 0) * 2 * count / (count - 1))


def fit_deformations(
    series: Series, temporal: Sequence[np.ndarray], others: Sequence[np.ndarray], register: Register | None
) -> Deformations:
    """Fit the model to two or more visits. Raises `MismatchError` where it cannot explain their differences.

    Parameters
    ----------
    series
        The aligned visits.
    temporal, others
        Soft masks on the series' grid of structures that may change at a pace of their own, such as each hippocampus.
        The ``temporal`` ones get a `Closeup`.
    register
        If given, it starts from the fitted patterns of atrophy, and finds the rest in place of the elastic part.
    """
    structures = [*temporal, *others]
    fit, velocities, unmoved = fit_visits(series, atrophy_patterns(series, structures))
    model, free = fit.model, fit.free
    contrast_pct = np.array(balanced([model.contrast_pct(free, own) for own in fit.amounts]))
    require_like_contrast(contrast_pct)
    unexplained_pct = _unexplained_pct(series, balanced(list(fit.residuals)))
    require_explained(unexplained_pct)
    corrections = np.stack(balanced([model.correction(free, own) for own in fit.amounts]))
    closeup = Closeup(fit, velocities, temporal) if temporal else None
    if register:
        started = balanced([fit.atrophy(row) for row in range(len(fit.solved))])
        images = read(series, started)[0] + corrections + [model.strain(velocity) for velocity in started]
        velocities = [start + rest for start, rest in zip(started, register(series, images), strict=True)]
    if closeup:
        closeup.correct(velocities)
    velocities = restore_rim(series, [velocities[index] for index in fit.solved], structures)
    return Deformations(
        velocities=[Displacement(velocity, series.grid) for velocity in balanced(velocities)],
        images=unmoved + corrections,
        unexplained_pct=unexplained_pct,
        contrast_pct=contrast_pct,
    )
