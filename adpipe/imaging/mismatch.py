"""Limits on how far visits may differ before their differences cannot be told from atrophy.

Each limit is on the difference between two visits. Among more, a visit is held against the mean of the others.
"""

from collections.abc import Sequence

import numpy as np

from adpipe.errors import PairError
from adpipe.imaging.alignment import seen_by_all
from adpipe.imaging.spline import SLOPES
from adpipe.imaging.visits import Visit

LEAST_SHARED = 0.6
"""Of the brain. Each scan has shown 90% of it, so less means that they are not aligned."""
LEAST_LIKENESS, MOST_LIKENESS = 0.5, 0.9995
"""The correlation of edges. Strangers reach 0.3, and noise keeps two real scans under 0.99."""
MOST_BLUR_MM = 1.8
"""Slices of 3 mm against 1 mm need 1.6, and read true. Slices of 5 mm need over 2, and misread a hippocampus by 1%."""
MOST_DRIFT_PCT = 10
"""Scanners differ by a few per cent of volume at most."""
MOST_CONTRAST_PCT = 10
"""One sequence wanders by 1 or 2%. Another sequence changes more than a curve of brightness can undo."""
MOST_UNEXPLAINED_PCT = 2.3
"""Beyond noise. Real rescans leave 1.2, and a clinical pair with 3 mm slices 1.8. A nod of 2.5 degrees leaves 3."""


class MismatchError(PairError):
    """Visits that cannot be compared. Of three or more, the rest may be compared without the one at index ``visit``."""

    def __init__(self, message: str, visit: int | np.integer) -> None:
        super().__init__(message)
        self.visit = int(visit)


def against_others(from_mean: np.ndarray) -> np.ndarray:
    """Each visit's difference from the mean of the others, given its difference from the mean of all."""
    return from_mean * len(from_mean) / (len(from_mean) - 1)


def require_one_brain(visits: Sequence[Visit], brain_mm: np.ndarray) -> None:
    """Two brains share their outline, but only one brain shares its folds: compare the edges of aligned visits."""
    seen_mm = brain_mm[seen_by_all(visits, brain_mm)]
    if len(seen_mm) < LEAST_SHARED * len(brain_mm):
        least_seen = np.argmin([visit.sees(brain_mm).sum() for visit in visits])
        raise MismatchError("the scans share too little of the brain. Check that each shows all of it.", least_seen)
    likeness = np.corrcoef([np.clip(visit.at(seen_mm)[:, SLOPES], -0.1, 0.1).ravel() for visit in visits])
    if not likeness.min() >= LEAST_LIKENESS:
        raise MismatchError(
            f"the scans do not align (their edges correlate {likeness.min():.2f}, under {LEAST_LIKENESS}). They may "
            "show different people, or one may be mirrored or no T1. Check their rows.",
            likeness.sum(1).argmin(),
        )
    with_earlier = np.tril(likeness, -1).max(1)
    if with_earlier.max() > MOST_LIKENESS:
        raise MismatchError(
            "one scan is given twice: the two do not differ even by noise. Give the follow-up's own scan.",
            with_earlier.argmax(),
        )


def require_like_sharpness(added_blur_mm: np.ndarray) -> None:
    if added_blur_mm.max() > MOST_BLUR_MM:
        raise MismatchError(
            f"one scan is far more blurred (by {added_blur_mm.max():.1f} mm, where {MOST_BLUR_MM} can be matched), as "
            "with thick slices. Pair scans of about one resolution.",
            added_blur_mm.argmin(),
        )


def require_like_size(drift_pct: np.ndarray) -> None:
    sizes_pct = np.abs(against_others(drift_pct))
    if sizes_pct.max() > MOST_DRIFT_PCT:
        raise MismatchError(
            f"the skull's volume differs by {sizes_pct.max():.0f}%. Check the voxel sizes in the headers.",
            sizes_pct.argmax(),
        )


def require_like_contrast(contrast_pct: np.ndarray) -> None:
    sizes_pct = np.abs(against_others(contrast_pct))
    if sizes_pct.max() > MOST_CONTRAST_PCT:
        raise MismatchError(
            f"the scans differ in contrast by about {sizes_pct.max():.0f}%, which would be read as change. "
            "Pair scans of one sequence and field strength.",
            sizes_pct.argmax(),
        )


def require_explained(unexplained_pct: np.ndarray) -> None:
    if unexplained_pct.max() > MOST_UNEXPLAINED_PCT:
        raise MismatchError(
            f"after registration the scans still differ by {unexplained_pct.max():.1f}% of white matter's brightness "
            f"beyond their noise, where {MOST_UNEXPLAINED_PCT} is the most accepted. The usual cause is head motion, "
            "which would be read as change. Look at both for ripples, and use a repeat scan if there is one.",
            unexplained_pct.argmax(),
        )
