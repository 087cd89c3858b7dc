"""One person's visits: each region's trajectory, and a picture of each visit to flick through."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from adpipe.geometry.volume import Grid, Volume
from adpipe.inference.slopes import fit_slope
from adpipe.report import colours, words
from adpipe.report.drawing import Drawing
from adpipe.report.slices import AXIAL, CORONAL, SAGITTAL, Slice, add_row, grey
from adpipe.workflows.images import read_image
from adpipe.workflows.steps import SERIES
from adpipe.workflows.visits import Visits

_SLICES = [Slice(AXIAL, 12), Slice(CORONAL, -20), Slice(SAGITTAL, -26)]
_LEAST_RANGE_PCT = {"brain": 2, "hippocampus_left": 6, "hippocampus_right": 6, "ventricle": 10}
"""About a patient's change in a year or two. On a shorter axis, noise would look like a trend."""
_HEIGHT, _LEFT, _RIGHT, _GRID = 170, 44, 18, "#2c333b"


def _ticks(low: float, high: float) -> np.ndarray:
    """Up to five round values from ``low`` to ``high``."""
    steps = 10 ** np.floor(np.log10((high - low) / 4)) * np.array([1, 2, 5, 10])
    step = steps[steps >= (high - low) / 4][0]
    return step * np.arange(np.ceil(low / step), np.floor(high / step) + 1) + 0.0


def _panel(drawing: Drawing, left: float, top: float, width: float, visits: Visits, region: str) -> None:
    years, pct = visits.years, np.array(visits.changes_pct[region])
    slope, ends = fit_slope(years, pct[:, None]), np.array([years.min(), years.max()])
    rate, error = slope.per_year[0], slope.standard_error[0]
    line = pct.mean() + rate * (ends - years.mean())
    low, high = min(*pct, *line), max(*pct, *line)
    margin = max(0.1 * (high - low), (_LEAST_RANGE_PCT[region] - high + low) / 2)
    x = partial(np.interp, xp=ends, fp=[left + 8, left + width - 8])
    y = partial(np.interp, xp=[low - margin, high + margin], fp=[top + _HEIGHT, top])
    drawing.text(left, top - 30, words.capital(words.region(region)), size=14, font_weight="bold")
    drawing.text(left, top - 12, f"{rate:+.2f}{f' ± {error:.2f}' if np.isfinite(error) else ''}% a year", size=12)
    for tick in _ticks(low - margin, high + margin):
        drawing.add("line", x1=left, x2=left + width, y1=y(tick), y2=y(tick), stroke=_GRID if tick else colours.GREY)
        drawing.text(left - 5, y(tick) + 4, f"{tick:g}%", "end", 12)
    for tick in _ticks(*ends):
        drawing.text(x(tick), top + _HEIGHT + 16, f"{tick:g}", "middle", 12)
    drawing.text(left + width / 2, top + _HEIGHT + 34, "Years since the baseline", "middle", 12)
    drawing.add(
        "line", x1=x(ends[0]), x2=x(ends[1]), y1=y(line[0]), y2=y(line[1]), stroke=colours.ORANGE, stroke_width=2
    )
    for time, change in zip(years, pct, strict=True):
        drawing.add("circle", cx=x(time), cy=y(change), r=4, fill=colours.SKY)


def _trajectory(visits: Visits) -> Drawing:
    drawing, regions = Drawing(), [region for region in _LEAST_RANGE_PCT if region in visits.changes_pct]
    top, pitch = drawing.take(_HEIGHT + 102) + 54, drawing.width / len(_LEAST_RANGE_PCT)
    for place, region in enumerate(regions):
        _panel(drawing, place * pitch + _LEFT, top, pitch - _LEFT - _RIGHT, visits, region)
    return drawing


def visit_pictures(visits: Visits) -> dict[str, Callable[[], Drawing]]:
    """List the ``trajectory``, and ``visit1`` onwards unless the pair's two pictures show all the visits."""
    pictures: dict[str, Callable[[], Drawing]] = (
        {"trajectory": partial(_trajectory, visits)} if visits.has_rates else {}
    )
    path = visits.results.file(SERIES, "brains")
    if not path or visits.used == list(visits.subject.scans):
        return pictures
    read = cache(partial(read_image, path))

    def frame(place: int) -> Drawing:
        drawing, brains = Drawing(), read()
        brain = Volume(brains.data[..., place], Grid(brains.data.shape[:3], brains.grid.affine))
        for panel in add_row(drawing, _SLICES):
            panel.show(grey(panel.slice.of(brain)))
        title = f"Scan {place + 1} of {len(visits.used)}, at {12 * visits.years[place]:.0f} months"
        drawing.text(12, drawing.take(28) + 16, title, size=15, font_weight="bold")
        return drawing

    return pictures | {f"visit{place + 1}": partial(frame, place) for place in range(len(visits.used))}
