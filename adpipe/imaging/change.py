"""Change between two visits: the displacement, its maps on the template, and yearly rates."""

from dataclasses import asdict, dataclass

import numpy as np

from adpipe.atlases.template import MAP_GRID
from adpipe.config.imaging import LongitudinalConfig, SegmentationConfig
from adpipe.errors import PairError, ScanError
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.sampling import sample, smooth
from adpipe.geometry.volume import Volume
from adpipe.imaging.comparison import REGIONS, Comparison, compare_visits
from adpipe.imaging.growth import Growth
from adpipe.imaging.survey import Survey
from adpipe.imaging.trajectory import stripped_visits
from adpipe.imaging.visits import Visit, open_visit

ALGORITHM_VERSION = 3


@dataclass(frozen=True)
class Change:
    displacement: Displacement
    """Where each point of the baseline has moved over the whole interval, without head pose or scanner drift."""
    magnitude: Volume
    """Millimetres a year, on the map grid."""
    log_jacobian: Volume
    """Log volume ratio a year, on the map grid. Negative is shrinkage."""
    measures: dict[str, float]
    before: Volume
    after: Volume
    """The two stripped visits in the halfway space, made alike, with white matter at 1."""
    visits: list[Visit]
    """As they were opened."""
    comparison: Comparison


def _fade(growth: Growth) -> Volume:
    """1 in the dilated mask, falling to 0 outside it."""
    near = smooth(Volume(growth.series.region, growth.series.grid), 2)
    return near.with_data(np.minimum(4 * near.data, 1))


def _displacement(growth: Growth, fade: Volume) -> Displacement:
    """First visit to second, in the baseline's world."""
    series, to_scan = growth.series, growth.series.visits[0].to_scan
    grid = series.grid.moved(to_scan).enclosing(float(series.grid.spacing_mm[0]))
    shift = fade.with_data((growth.flows[1].data - growth.flows[0].data) * fade.data[..., None])
    halfway_mm = growth.origins_mm(grid.points_mm().reshape(-1, 3), visit=0)
    shift_mm = sample(shift, halfway_mm, fill=0) @ to_scan[:3, :3].T.astype("f4")
    return Displacement(np.rint(shift_mm * 2048).reshape(*grid.shape, 3) / 2048, grid)  # Rounded, it compresses.


def _measures(comparison: Comparison, structures: Volume, interval_years: float) -> dict[str, float]:
    series, fit, growth = comparison.series, comparison.deformations, comparison.growth
    changes = {"brain": growth.brain_pct(), **growth.regions_pct(structures, REGIONS)}
    quality = series.visits[1].quality
    measures = {
        **{f"{name}_change_pct_per_year": (pct[1] - pct[0]) / interval_years for name, pct in changes.items()},
        "scanner_drift_pct": series.drift_pct[1] - series.drift_pct[0],
        "pair_distortion_mm": series.distortion_mm.sum(),
        "pair_blur_mm": series.added_blur_mm.max(),
        "pair_contrast_pct": fit.contrast_pct[1] - fit.contrast_pct[0],
        "pair_unexplained_pct": fit.unexplained_pct.max(),
        "followup_quality": quality.overall,
        **{f"followup_{name}": mark for name, mark in asdict(quality).items()},
    }
    return {name: float(value) for name, value in measures.items()}


def _open(scan: Volume, role: str, config: SegmentationConfig, survey: Survey | None = None) -> Visit:
    try:
        return open_visit(scan, bias_cutoff_mm=config.bias_cutoff_mm, survey=survey)
    except ScanError as error:
        raise PairError(f"the {role} cannot be used. {error}") from error


def measure_change(
    baseline: Volume,
    followup: Volume,
    *,
    masks: tuple[Volume | None, Volume | None],
    structures: Volume,
    template_to_scan: Displacement,
    survey: Survey | None = None,
    interval_years: float,
    config: LongitudinalConfig,
    segmentation: SegmentationConfig,
) -> Change:
    """Compare a follow-up with its baseline. Raises `PairError` for a pair not to be trusted.

    ``structures``, ``template_to_scan`` and ``survey`` are the baseline's, and ``masks`` the user's brain masks.
    """
    later = _open(followup, "follow-up", segmentation)
    visits = [_open(baseline, "baseline", segmentation, survey), later]
    comparison = compare_visits(visits, masks, structures, config)
    growth = comparison.growth
    fade = _fade(growth)
    displacement = _displacement(growth, fade)
    log_jacobian = fade.with_data((growth.log_jacobians[1].data - growth.log_jacobians[0].data) * fade.data)
    scan_mm = template_to_scan(MAP_GRID.points_mm())
    halfway_mm = growth.origins_mm(scan_mm.reshape(-1, 3), visit=0).reshape(scan_mm.shape)
    years = np.float32(interval_years)
    brains = stripped_visits(comparison)
    return Change(
        displacement=displacement,
        magnitude=Volume(np.linalg.norm(sample(displacement, scan_mm, fill=0), axis=-1) / years, MAP_GRID),
        log_jacobian=Volume(sample(log_jacobian, halfway_mm, fill=0) / years, MAP_GRID),
        measures=_measures(comparison, structures, interval_years),
        before=brains.with_data(brains.data[..., 0]),
        after=brains.with_data(brains.data[..., 1]),
        visits=visits,
        comparison=comparison,
    )
