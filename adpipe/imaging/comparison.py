"""Compare any number of one person's visits, and refuse those whose differences cannot be told from atrophy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from adpipe.atlases.template import STRUCTURES
from adpipe.config.imaging import LongitudinalConfig
from adpipe.geometry.volume import Volume
from adpipe.imaging.deformation import Deformations, fit_deformations
from adpipe.imaging.growth import Growth, soft_masks
from adpipe.imaging.series import Series, prepare_series
from adpipe.imaging.syn import register_syn
from adpipe.imaging.visits import Visit

_HIPPOCAMPI, _AMYGDALAE, _VENTRICLES = (
    (STRUCTURES[f"{name}_left"], STRUCTURES[f"{name}_right"]) for name in ("hippocampus", "amygdala", "ventricle")
)
REGIONS = {
    "hippocampus": _HIPPOCAMPI,
    "hippocampus_left": _HIPPOCAMPI[:1],
    "hippocampus_right": _HIPPOCAMPI[1:],
    "ventricle": _VENTRICLES,
}
"""The structures whose rates are reported, by their labels."""
_OWN_PACE = [*((label,) for label in _HIPPOCAMPI + _AMYGDALAE), _VENTRICLES]
"""The structures with a pattern of atrophy each. Without theirs, the amygdalae's loss is read in the hippocampi."""


@dataclass(frozen=True)
class Comparison:
    """The visits in their common space, the fit that explains their differences, and the volumes that follow."""

    series: Series
    deformations: Deformations
    growth: Growth


def compare_visits(
    visits: Iterable[Visit], masks: Sequence[Volume | None], structures: Volume, config: LongitudinalConfig
) -> Comparison:
    """Measure each of two or more visits against their mean.

    Parameters
    ----------
    visits
        From `open_visit`, in any order. Those from an iterator are freed once their sharpness is matched.
    masks
        The user's brain mask, or None, for each visit.
    structures
        The labels of `STRUCTURES` in the first visit's scan.
    config
        ANTs registers pairs only, so more visits are registered by Gauss-Newton whatever the method.

    Raises
    ------
    PairError
        Where the visits cannot be compared. It is a `MismatchError` if one visit can be blamed.
    """
    series = prepare_series(visits, masks, config.mask_margin_mm)
    register = register_syn if config.method == "ants" and len(series.visits) == 2 else None
    *temporal, ventricles = soft_masks(series, structures, _OWN_PACE)
    temporal, others = ([mask for mask in part if mask.any()] for part in (temporal, [ventricles]))
    deformations = fit_deformations(series, temporal, others, register)
    return Comparison(series, deformations, Growth.from_velocities(series, deformations.velocities))
