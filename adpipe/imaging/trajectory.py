"""A person's volumes at every visit, from one comparison of the longest run of visits that can be trusted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from adpipe.errors import PairError
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.sampling import sample, smooth
from adpipe.geometry.volume import Volume
from adpipe.imaging.comparison import REGIONS, Comparison
from adpipe.imaging.mismatch import MOST_CONTRAST_PCT, MismatchError

ALGORITHM_VERSION = 3
_STEPS = 2**14  # Of a map's values. Rounded, it compresses, and no region's rate moves by 0.001%.

Length = Callable[[Sequence[int]], tuple[float, int]]
"""Ranks a set of visits, given by their indices."""


@dataclass(frozen=True)
class Anchor:
    """The anatomy of a series' first visit, which the deformations carry to the others."""

    structures: Volume
    regions: Volume
    """Labels on the scan's own grid, as ``structures`` are."""
    template_to_scan: Displacement
    gm_modulated: Volume


@dataclass(frozen=True)
class Trajectory:
    """The last axis of each volume runs over the visits."""

    changes_pct: dict[str, np.ndarray]
    """By region: 100 times the log of each visit's volume over the first's."""
    gm_modulated: Volume
    """The first visit's modulated grey matter, times each point's growth since. Zero where it was not measured."""
    brains: Volume
    """The stripped visits in their common space, made alike, with white matter at 1."""


def _by_contrast(visits: list[int], comparison: Comparison) -> list[list[int]]:
    """Split visits at the widest gap in contrast, if any two differ by more than a pair may.

    The fit holds each visit against the mean of the others, which hides a change of sequence in mid-series.
    """
    contrast_pct = comparison.deformations.contrast_pct
    if np.ptp(contrast_pct) <= MOST_CONTRAST_PCT:
        return [visits]
    order = np.argsort(contrast_pct)
    halves = np.split(np.array(visits)[order], [np.diff(contrast_pct[order]).argmax() + 1])
    return sorted(sorted(half.tolist()) for half in halves)


def compare_longest(
    parts: Sequence[Sequence[int]], length: Length, compare: Callable[[list[int]], Comparison]
) -> tuple[list[int], Comparison | None, dict[int, str]]:
    """Compare the longest part of a series, leaving out each visit that does not fit until the rest agree.

    Parameters
    ----------
    parts
        The indices of the visits on each scanner, in order of time.
    length
        A part that has lost visits gives way to another that is now longer.
    compare
        Raises `PairError`, as `compare_visits` does.

    Returns
    -------
    used
        The visits that were compared. Empty if no two could be.
    comparison
        Theirs, or None.
    reasons
        Why each visit that was tried is left out.
    """
    candidates, reasons = [list(part) for part in parts], dict[int, str]()
    while candidates := [part for part in candidates if len(part) > 1]:
        visits = max(candidates, key=length)
        try:
            comparison = compare(visits)
        except PairError as error:
            if len(visits) == 2:  # Either may be at fault.
                reasons |= dict.fromkeys(visits, f"It cannot be compared with the other visit: {error}")
                visits.clear()
            else:  # Where no visit is blamed, the last has moved furthest from the labels.
                blamed = visits.pop(error.visit if isinstance(error, MismatchError) else -1)
                reasons[blamed] = f"It does not fit the other visits: {error}"
            continue
        if len(halves := _by_contrast(visits, comparison)) == 1:
            return visits, comparison, {index: why for index, why in reasons.items() if index not in visits}
        unlike = f"Its contrast differs from other visits' by over {MOST_CONTRAST_PCT}%, as after a change of sequence."
        reasons |= dict.fromkeys(visits, unlike)
        candidates = sorted([*(part for part in candidates if part is not visits), *halves])
        del comparison  # Its memory is needed for the next.
    return [], None, reasons


def _gm_at_each_visit(comparison: Comparison, anchor: Anchor) -> Volume:
    series, growth = comparison.series, comparison.growth
    grey = anchor.gm_modulated
    inside = grey.data > 0
    points_mm = growth.origins_mm(anchor.template_to_scan(grey.grid.points_mm()[inside]), visit=0)
    # Beyond the brain's surface fluid swells, and would cancel the loss.
    weights = grey.data[inside] * sample(Volume(series.brain, series.grid), points_mm, nearest=True, fill=0)
    logs = np.column_stack([sample(own, points_mm) for own in growth.log_jacobians])
    data = np.zeros((*grey.grid.shape, len(series.visits)), "f4")
    data[inside] = np.rint(weights[:, None] * np.exp(logs - logs[:, :1]) * _STEPS) / _STEPS
    return grey.with_data(data)


def stripped_visits(comparison: Comparison) -> Volume:
    """The visits in their common space without all that surrounds the brain, on the last axis."""
    series = comparison.series
    shown = smooth(Volume(series.gm + series.wm, series.grid), 2).data > 0.25
    shown = series.in_region(np.stack([ndimage.binary_fill_holes(plane) for plane in shown.T]).T)
    return series.volume((comparison.deformations.images * shown).T)


def measure_trajectory(comparison: Comparison, anchor: Anchor, labels: Mapping[str, int]) -> Trajectory:
    """Measure the brain, its `REGIONS` and each of the named ``labels`` in the anchor's regions at every visit."""
    growth, regions = comparison.growth, {**REGIONS, **{name: (label,) for name, label in labels.items()}}
    changes = {"brain": growth.brain_pct(), **growth.regions_pct(anchor.regions, regions)}
    return Trajectory(
        changes_pct={name: pct - pct[0] for name, pct in changes.items() if np.isfinite(pct).all()},
        gm_modulated=_gm_at_each_visit(comparison, anchor),
        brains=stripped_visits(comparison),
    )


def diagnostics(comparison: Comparison) -> list[dict[str, float]]:
    """What the fit corrected at each visit, against the visits' mean, and what it left unexplained."""
    series, fit = comparison.series, comparison.deformations
    columns = {
        "scanner_drift_pct": series.drift_pct,
        "distortion_mm": series.distortion_mm,
        "added_blur_mm": series.added_blur_mm,
        "contrast_change_pct": fit.contrast_pct,
        "unexplained_pct": fit.unexplained_pct,
    }
    return [
        {name: round(float(values[visit]), 4) for name, values in columns.items() if np.isfinite(values[visit])}
        for visit in range(len(series.visits))
    ]
