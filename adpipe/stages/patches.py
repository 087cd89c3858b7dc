"""`adpipe extract-patches`: the splits, a pool for each training fold, and one on everybody."""

import logging
import zipfile
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine

from adpipe.atlases.template import MAP_GRID
from adpipe.config import Config
from adpipe.features.maps import regions_at
from adpipe.features.selection import Measurements, Pools, Training, draw_pools
from adpipe.stages.analysis import Analysis, announce, plan_analyses
from adpipe.stages.measurements import measurements
from adpipe.stages.progress import parallel_map
from adpipe.stages.status import forget_analysis
from adpipe.study.files import atomic, write_table
from adpipe.study.freshness import Stamp
from adpipe.study.layout import Study

log = logging.getLogger(__name__)


def measure(analysis: Analysis, *, jobs: int) -> AbstractContextManager[Measurements]:
    settings = analysis.config.features.maps
    return measurements(analysis.study, analysis.covariates, list(analysis.files), analysis.shape, settings, jobs=jobs)


def describe_patches(centres: np.ndarray, widths: np.ndarray) -> pd.DataFrame:
    """The columns that say where patches lie."""
    table = pd.DataFrame(apply_affine(MAP_GRID.affine, centres).round().astype(int), columns=["x_mm", "y_mm", "z_mm"])
    table.insert(0, "width", widths.astype(int))
    return table.assign(region=regions_at(centres.astype(int)))


def feature_name(source: str, column: int) -> str:
    return f"{source}_{column + 1:04}"


def pool_table(pools: Pools) -> pd.DataFrame:
    """The rows of patches.tsv, by ascending mean p."""
    parts = [pd.DataFrame(columns=["patch", "map", "width", "x_mm", "y_mm", "z_mm", "region", "mean_p"])]
    for source, pool in pools.items():
        names = [feature_name(source, column) for column in range(len(pool))]
        where = describe_patches(pool["centre"], pool["width"])
        parts.append(where.assign(patch=names, map=source, mean_p=pool["mean_p"])[parts[0].columns])
    return pd.concat(parts[1:] or parts).sort_values("mean_p", kind="stable")


def _splits_table(analysis: Analysis) -> pd.DataFrame:
    ids = np.array(analysis.subjects.ids, object)
    rows = [(subject, split.repeat, split.fold) for split in analysis.splits for subject in ids[split.test]]
    return pd.DataFrame(rows, columns=["subject", "repeat", "fold"])


def _stamp(analysis: Analysis) -> Stamp:
    return Stamp(analysis.folder / ".pools", analysis.pools_key)


def _saved_pools(analysis: Analysis) -> list[Pools] | None:
    if not _stamp(analysis).is_fresh(*(analysis.folder / name for name in ("pools.npz", "patches.tsv", "splits.tsv"))):
        return None
    try:
        with np.load(analysis.folder / "pools.npz") as saved:
            names = [*range(len(analysis.splits)), "everybody"]
            return [{source: saved[f"{source}_{name}"] for source in analysis.files} for name in names]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None


def _draw_batch(trainings: Sequence[Training], data: Measurements, config: Config) -> list[Pools]:
    return [draw_pools(data, training, config) for training in trainings]


def _draw(analysis: Analysis, data: Measurements, jobs: int) -> list[Pools]:
    rows = [*(split.train for split in analysis.splits), np.arange(len(analysis.truth))]
    trainings, size = [Training(train, analysis.truth[train]) for train in rows], analysis.config.validation.folds
    repeats = [trainings[start : start + size] for start in range(0, len(trainings), size)]
    draw = partial(_draw_batch, data=data, config=analysis.config)
    pools = list(chain.from_iterable(parallel_map(draw, repeats, jobs=jobs, label="Patch pools")))
    names = [*range(len(analysis.splits)), "everybody"]
    arrays = {
        f"{source}_{name}": pool for name, drawn in zip(names, pools, strict=True) for source, pool in drawn.items()
    }
    results_stamp(analysis).path.unlink(missing_ok=True)  # patches.tsv is about to lose its `selected` column.
    forget_analysis(analysis.study, analysis.task.name, "classify")
    with _stamp(analysis).renewing():
        with atomic(analysis.folder / "pools.npz") as partial_file:
            np.savez(partial_file, **arrays)  # type: ignore[arg-type]
        write_table(_splits_table(analysis), analysis.folder / "splits.tsv")
        write_table(pool_table(pools[-1]), analysis.folder / "patches.tsv")
    for source, pool in pools[-1].items():
        log.info(
            "%d %s patches on everybody; the best is at the %s.", len(pool), source, *regions_at(pool["centre"][:1])
        )
    return pools


def results_stamp(analysis: Analysis) -> Stamp:
    return Stamp(analysis.folder / ".results", analysis.results_key)


def patch_pools(analysis: Analysis, data: Measurements, *, jobs: int) -> list[Pools]:
    """One for each split, then the one on everybody. They are drawn if missing or stale."""
    return _saved_pools(analysis) or _draw(analysis, data, jobs)


def extract_patches(study: Study, config: Config, *, tasks: Sequence[str], jobs: int) -> None:
    for analysis in plan_analyses(study, config, tasks=tasks, jobs=jobs):
        if _saved_pools(analysis):
            log.info("%s: the patches are up to date.", analysis.task.name)
            continue
        announce(analysis)
        with measure(analysis, jobs=jobs) as data:
            _draw(analysis, data, jobs)
