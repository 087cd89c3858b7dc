"""Change between two visits: the displacement, its maps on the template, and yearly rates."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from adpipe.atlases.template import MAP_GRID, STRUCTURES
from adpipe.config.imaging import LongitudinalConfig
from adpipe.errors import PairError, ScanError
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.sampling import sample, smooth
from adpipe.geometry.volume import Volume, move
from adpipe.imaging.elastic import register_elastic
from adpipe.imaging.halfway import Halves, Pair, prepare_pair
from adpipe.imaging.syn import register_syn

ALGORITHM_VERSION = 1
_REGISTER = {"ants": register_syn, "gauss-newton": register_elastic}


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
    """The two stripped visits in the halfway space, with white matter at 1."""


def _in_baseline(pair: Pair, halves: Halves) -> Displacement:
    """First visit to second, in the baseline's world, fading to nothing outside the dilated mask."""
    to_scan = pair.visits[0].to_scan
    grid = pair.grid.moved(to_scan).enclosing(float(pair.grid.spacing_mm[0]))
    shift = Displacement(halves[1].data - halves[0].data, pair.grid)
    points_mm = move(np.linalg.inv(to_scan), grid.points_mm())
    halfway_mm = points_mm
    for _ in range(3):  # The half deformation is small and smooth, so this fixed point is its inverse.
        halfway_mm = points_mm - sample(halves[0], halfway_mm)
    fade = np.minimum(4 * sample(smooth(Volume(pair.region, pair.grid), 2), halfway_mm, fill=0), 1)
    shift_mm = sample(shift, halfway_mm).reshape(-1, 3) @ to_scan[:3, :3].T.astype("f4") * fade.reshape(-1, 1)
    return Displacement(np.rint(shift_mm * 2048).reshape(*grid.shape, 3) / 2048, grid)  # Rounded, it compresses.


def _log_growth_pct(jacobian: Volume, structures: Volume, name: str) -> float:
    voxels = np.argwhere(np.isin(structures.data, [STRUCTURES[f"{name}_left"], STRUCTURES[f"{name}_right"]]))
    return 100 * float(np.log(sample(jacobian, move(structures.grid.affine, voxels)).mean())) if len(voxels) else np.nan


def measure_change(
    baseline: Volume,
    followup: Volume,
    *,
    masks: tuple[Volume | None, Volume | None],
    structures: Volume,
    template_to_scan: Displacement,
    interval_years: float,
    config: LongitudinalConfig,
) -> Change:
    """``structures`` and ``template_to_scan`` are the baseline's. Raises `PairError` for a pair not to be trusted."""
    try:
        pair = prepare_pair(baseline, followup, masks, config.mask_margin_mm)
    except PairError:
        raise
    except ScanError as error:  # The baseline has passed these checks already.
        raise PairError(f"the follow-up cannot be used. {error}") from error
    halves = _REGISTER[config.method](pair)
    displacement = _in_baseline(pair, halves)
    jacobian = displacement.jacobian()
    if not jacobian.data.min() > 0:
        raise PairError("their registration folds, so it cannot be trusted. Look at both scans for artefacts.")

    # The brain is weighed in the halfway space, so that swapping the visits negates its change exactly.
    before, after, usable = pair.images()
    tissue = (pair.gm + pair.wm) * usable
    sizes = [(half.jacobian().data * tissue).sum(dtype="f8") for half in halves]
    growth_pct = {
        "brain": 100 * float(np.log(sizes[1] / sizes[0])),
        "hippocampus": _log_growth_pct(jacobian, structures, "hippocampus"),
        "ventricle": _log_growth_pct(jacobian, structures, "ventricle"),
    }
    measures = {f"{name}_change_pct_per_year": pct / interval_years for name, pct in growth_pct.items()}
    points_mm = template_to_scan(MAP_GRID.points_mm())
    years = np.float32(interval_years)
    shown = smooth(Volume(pair.gm + pair.wm, pair.grid), 2).data > 0.25
    shown = np.stack([ndimage.binary_fill_holes(plane) for plane in shown.T]).T
    return Change(
        displacement=displacement,
        magnitude=Volume(np.linalg.norm(sample(displacement, points_mm, fill=0), axis=-1) / years, MAP_GRID),
        log_jacobian=Volume(np.log(sample(jacobian, points_mm, fill=1)) / years, MAP_GRID),
        measures=measures | {"scanner_drift_pct": pair.drift_pct},
        before=Volume(before * shown, pair.grid),
        after=Volume(after * shown, pair.grid),
    )
