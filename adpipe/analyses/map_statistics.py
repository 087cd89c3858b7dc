"""The linear model at each voxel of a map: its images, its clusters, and the values at their peaks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from adpipe.analyses.designs import Modelled, effect_sizes
from adpipe.atlases.atlas import cerebra
from adpipe.atlases.template import MAP_GRID, load_brain_mask
from adpipe.config.stats import StatsConfig
from adpipe.features.maps import ODD_SCALE, analysis_mask, has_odd_scale
from adpipe.features.sets import FeatureSet
from adpipe.geometry.sampling import resample
from adpipe.geometry.volume import Volume, move
from adpipe.inference.design import INTERACTION, MAIN, Design
from adpipe.inference.enhancement import Neighbourhood
from adpipe.paging import columns_of, row_blocks, rows_of
from adpipe.workflows.steps import FEATURES

CLUSTER_COLUMNS = ["map", "test", "cluster", "p_fwe", "volume_ml", "peak_t", "x_mm", "y_mm", "z_mm", "peak_region"]
CLUSTER_COLUMNS += ["regions", "peak_f", "peak_p_fwe", "peak_effect", "peak_effect_size"]
PEAK_COLUMNS = ["map", "test", "cluster", "subject", "outcome", "moderator", "value", "adjusted"]
_PEAKS_KEPT = 10  # Of a test's clusters, those whose peak values are written for every subject.
_MIN_COVERAGE = 0.9  # A map that is cut off by less than this costs the others those voxels, and not its subject.
_MIN_REGION_VOXELS = 10  # A region that a partial map only grazes would have a mean of one or two voxels.


class MapResult(NamedTuple):
    """All that is written of one map. The images are named as their files are."""

    images: dict[str, Volume]
    clusters: list[dict[str, Any]]
    peaks: list[pd.DataFrame]


def _as_volume(values: np.ndarray, places: np.ndarray, outside: float = 0) -> Volume:
    data = np.full(MAP_GRID.shape, outside, "f4")
    data.flat[np.flatnonzero(analysis_mask())[places]] = values
    return Volume(data, MAP_GRID)


def choose_voxels(feature: str, values: np.ndarray, config: StatsConfig) -> tuple[np.ndarray, dict[int, str]]:
    """Choose the columns of (subjects, voxels) values to test. The outcome has no say, so permutation stays valid.

    Tissue is tested where there is some, and change inside the brain. Zeros beyond the box that holds a subject's
    values are no data: a voxel must lie in everybody's box. Also returned, by row, is why a map cannot take part.
    """
    noun, unfit = FEATURES[feature].noun, dict[int, str]()
    if FEATURES[feature].is_change:
        wanted = resample(load_brain_mask(), MAP_GRID, nearest=True).data[analysis_mask()] > 0
    else:
        total = abs(np.sum([block.sum(axis=0, dtype=float) for block in row_blocks(values)], axis=0))
        wanted = total > config.min_mean_share * total.max()
        levels = [abs(row).sum() / max(np.count_nonzero(row), 1) for row in rows_of(values)]
        odd = np.flatnonzero(has_odd_scale(np.array(levels)))
        unfit = dict.fromkeys(odd.tolist(), f"their {noun} is over {ODD_SCALE} times as bright or as dark as most")
    wanted &= np.any([(block != values[0]).any(axis=0) for block in row_blocks(values)], axis=0)
    voxels, shared = np.array(np.nonzero(analysis_mask()), "u1"), wanted.copy()
    for index, row in enumerate(() if unfit else rows_of(values)):  # A map in other units has spoilt the mean.
        box, filled = wanted.copy(), row != 0
        for along in voxels:
            ends = along[filled]
            box &= (along >= ends.min(initial=255)) & (along <= ends.max(initial=0))
        shared &= box
        if box.sum() < _MIN_COVERAGE * wanted.sum():
            unfit[index] = f"their {noun} covers less of the brain than the others'"
    return np.flatnonzero(shared), unfit


def regional_values(feature: str, regions: FeatureSet, places: np.ndarray) -> pd.DataFrame:
    """Tabulate the unsmoothed map in the atlas's regions that were tested: millilitres of tissue, or mean change."""
    atlas, whole = cerebra(), Volume(np.ones(MAP_GRID.shape, "f4"), MAP_GRID)
    values = regions.values / atlas.sums(whole) if FEATURES[feature].is_change else regions.values
    tested = atlas.sums(_as_volume(np.ones(len(places)), places)) >= _MIN_REGION_VOXELS * MAP_GRID.voxel_ml
    return pd.DataFrame(values, columns=list(atlas.names.values())).loc[:, tested]


def _regions_covered(voxels: np.ndarray) -> str:
    """Name the atlas's regions among (n, 3) voxels with the volume in each, the largest first."""
    atlas = cerebra()
    counts = pd.Series(atlas.labels[tuple(voxels.T)]).map(atlas.names).value_counts()
    return "; ".join(f"{name} ({count * MAP_GRID.voxel_ml:.2f} ml)" for name, count in counts.items())


def _describe(voxels: np.ndarray, peak: np.ndarray) -> dict[str, Any]:
    atlas = cerebra()
    region = ("" if atlas.labels[tuple(peak)] else "near ") + atlas.regions_at(peak[None])[0]
    return dict(zip(("x_mm", "y_mm", "z_mm"), move(MAP_GRID.affine, peak.astype(float)).round(1), strict=True)) | {
        "volume_ml": round(len(voxels) * MAP_GRID.voxel_ml, 3),
        "peak_region": region,
        "regions": _regions_covered(voxels) or region,
    }


def _peak_values(design: Design, test: str, values: np.ndarray) -> pd.DataFrame:
    """Tabulate each subject's value at one voxel, as it is and without what the test holds constant."""
    kept = design.tests[MAIN]
    if test == INTERACTION:
        kept = [*kept, *design.tests[INTERACTION], *design.moderator_columns]
    columns = {"outcome": design.outcome.values, "moderator": design.moderator, "value": values}
    return pd.DataFrame(columns).assign(adjusted=design.adjusted(values[:, None], kept)).reset_index(names="subject")


def _term_images(stem: str, terms: dict[str, np.ndarray], places: np.ndarray) -> Iterator[tuple[str, Volume]]:
    for kind, rows in terms.items():
        for number, row in enumerate(rows, 1):
            yield f"{stem}_{kind}" + f"_{number}" * (number > 1), _as_volume(row, places)


def analyse_map(modelled: Modelled, feature: str, values: np.ndarray, places: np.ndarray, jobs: int) -> MapResult:
    """Fit and test the design at these ``places`` of a map's (subjects, voxels) values."""
    design, config, mask = modelled.design, modelled.config.stats, _as_volume(np.ones(len(places)), places)
    touching, voxels = Neighbourhood.of_voxels(mask.data > 0), np.argwhere(mask.data)
    result = MapResult({f"{feature}_mask": mask.with_data(mask.data.astype("u1"))}, [], [])
    how = {"permutations": config.permutations, "jobs": jobs, "label": f"Permuting {feature}"}
    for test, fit, found in modelled.test(values, places, touching, **how):
        stem, p = feature if test == MAIN else f"{feature}_{test}", {"tfce": found.tfce, "peak": found.peak}
        sizes, f = effect_sizes(design, test, fit)[1], fit.statistic**2
        result.images.update(_term_images(stem, {"t": fit.t, "effect": fit.effect, "effect_size": sizes}, places))
        result.images.update({f"{stem}_p_{name}": _as_volume(each, places, outside=1) for name, each in p.items()})
        if len(fit.t) > 1:
            result.images[f"{stem}_f"] = _as_volume(f, places)

        clusters = touching.clusters(np.sign(fit.statistic) * (p[config.correction] < config.alpha))
        for number, cluster in enumerate(sorted(clusters, key=lambda each: -f[each].max()), 1):
            peak, named = cluster[f[cluster].argmax()], {"map": feature, "test": test, "cluster": number}
            row = {"p_fwe": p[config.correction][cluster].min(), "peak_t": fit.t[0, peak], "peak_f": f[peak]}
            row |= {
                "peak_p_fwe": p["peak"][peak],
                "peak_effect": fit.effect[0, peak],
                "peak_effect_size": sizes[0, peak],
            }
            result.clusters.append(named | row | _describe(voxels[cluster], voxels[peak]))
            if number <= _PEAKS_KEPT:
                at_peak = columns_of(values, places[[peak]])[:, 0]
                result.peaks.append(_peak_values(design, test, at_peak).assign(**named)[PEAK_COLUMNS])
    return result
