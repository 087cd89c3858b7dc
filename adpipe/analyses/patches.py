"""`adpipe extract-patches`: the splits, a pool for each training fold, and one on everybody."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine

from adpipe.analyses.agreement import covered_regions
from adpipe.analyses.measurements import measurements
from adpipe.analyses.sample import Sample, choose_target, require_trainable
from adpipe.atlases.template import MAP_GRID
from adpipe.config import Config
from adpipe.config.analysis import sources_of
from adpipe.datasets.records import some
from adpipe.datasets.tasks import Task
from adpipe.errors import InputError
from adpipe.features.maps import ODD_SCALE, has_odd_scale
from adpipe.features.selection import Pools, draw_pools
from adpipe.features.sets import Measurements
from adpipe.learning.splits import Split
from adpipe.learning.validation import Fold
from adpipe.parallel import batches, parallel_map
from adpipe.study.files import read_table, write_table
from adpipe.study.store import Draft
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.steps import FEATURES, features_of

log = logging.getLogger(__name__)

_POOLS_A_BATCH = 24  # Enough to share the cost of a pass over the maps.


def usable_sets(features: Sequence[str], config: Config) -> list[str]:
    """Pick the entries of ``features.sets`` that these features allow, with gm alone for people who have one scan."""
    sets = [name for name in config.features.sets if set(sources_of(name)) <= set(features)] or list(features)
    if "gm" not in sets and "gm" in features_of(sets):
        sets.insert(0, "gm")
    return list(dict.fromkeys(sets))


def _lacking(inventory: Inventory, feature: str, config: Config) -> dict[str, str]:
    """Say why each usable subject who lacks a feature does."""
    reasons, notes = {}, inventory.table.set_index("subject")[["pairing_note", "reason"]]
    for subject, results in inventory.usable.items():
        if not results.feature_file(feature, config.features.maps.modulated):
            why = notes.loc[subject].dropna().tolist()[:1] if FEATURES[feature].is_change else []
            reasons[subject] = ": ".join([f"has no {FEATURES[feature].noun}", *why])
    return reasons


def plan(inventory: Inventory, task: Task, config: Config) -> Sample:
    """Choose those who have every feature asked for. A feature that would leave too few subjects is given up."""
    lacking = {feature: _lacking(inventory, feature, config) for feature in features_of(config.features.sets)}
    choose = partial(choose_target, inventory.table, task, config, min_group=config.validation.min_group)
    kept, missing, errors = [], dict[str, str](), []
    for feature, reasons in lacking.items():
        try:
            target, left_out = choose(missing=reasons | missing)
        except InputError as error:
            errors.append(error)
        else:
            kept.append(feature)
            missing = reasons | missing
    if not kept:
        raise errors[0]
    sets = usable_sets(kept, config)
    warnings = [
        f"{'No subject has' if len(reasons) == len(inventory.usable) else 'Too few subjects in a group have'} "
        f"{feature} features, so only {', '.join(sets)} can be classified."
        for feature, reasons in lacking.items()
        if feature not in kept
    ]
    if incomplete := sorted(missing.keys() & left_out.keys() - lacking[kept[0]].keys()):
        warnings.append(
            f"Every feature set uses the same subjects, which leaves out {some(incomplete)}. "
            f"To include them, classify with --set features.sets={kept[0]}."
        )
    splits_of(sample := Sample(inventory, task, config, kept, target, left_out, warnings))
    return sample


def splits_of(sample: Sample) -> list[Split]:
    """Draw the splits. Raises InputError if families leave one with too few to train on."""
    validation = sample.config.validation
    splits = sample.target.splits(folds=validation.folds, repeats=validation.repeats, seed=sample.config.seed)
    require_trainable(sample.target, splits)
    return splits


def whole_fold(sample: Sample, pools: Pools | None = None) -> Fold:
    """Make the fold that trains on everybody, for display and the final model."""
    return Fold.of(sample.target, np.arange(len(sample.target.y)), np.arange(0), pools)


def describe_patches(centres: np.ndarray, widths: np.ndarray) -> pd.DataFrame:
    """Make the columns that say where patches lie, from (patches, 3) voxels of the 2 mm grid."""
    table = pd.DataFrame(apply_affine(MAP_GRID.affine, centres).round().astype(int), columns=["x_mm", "y_mm", "z_mm"])
    table.insert(0, "width", widths.astype(int))
    cubes = zip(map(tuple, centres.tolist()), widths.tolist(), strict=True)
    return table.assign(region=["; ".join(covered_regions(*cube)) for cube in cubes])


def feature_name(source: str, column: int) -> str:
    return f"{source}_{column + 1:04}"


def pool_table(pools: Pools) -> pd.DataFrame:
    """Make the rows of patches.tsv, by ascending mean p."""
    parts = [pd.DataFrame(columns=["patch", "map", "width", "x_mm", "y_mm", "z_mm", "region", "mean_p"])]
    for source, pool in pools.items():
        names = [feature_name(source, column) for column in range(len(pool))]
        where = describe_patches(pool["centre"], pool["width"])
        parts.append(where.assign(patch=names, map=source, mean_p=pool["mean_p"])[parts[0].columns])
    return pd.concat(parts[1:] or parts).sort_values("mean_p", kind="stable")


def write_pools(sample: Sample, data: Measurements, draft: Draft, jobs: int) -> None:
    """Draw and write the pools of each split, and those on everybody."""
    splits = splits_of(sample)
    folds = [*(Fold.of(sample.target, split.train, split.test) for split in splits), whole_fold(sample)]
    draw, shares = partial(draw_pools, data, config=sample.config), batches(folds, _POOLS_A_BATCH, jobs)
    pools = list(chain.from_iterable(parallel_map(draw, shares, jobs=jobs, label="Patch pools")))
    named = zip([*range(len(splits)), "everybody"], pools, strict=True)
    arrays: dict = {f"{source}_{name}": pool for name, drawn in named for source, pool in drawn.items()}
    np.savez(draft(sample.folder / "pools.npz"), **arrays)
    rows = [(sample.target.subjects[row], split.repeat, split.fold) for split in splits for row in split.test]
    table, target = pd.DataFrame(rows, columns=["subject", "repeat", "fold"]), sample.target
    if target.groups:
        table["diagnosis"] = table["subject"].map(dict(zip(target.subjects, target.labels(target.y), strict=True)))
    write_table(table, draft(sample.folder / "splits.tsv"))
    write_table(pool_table(pools[-1]), draft(sample.folder / "patches.tsv"))


def read_pools(sample: Sample, data: Measurements) -> list[Pools]:
    """Read the pools of each split, and then those on everybody."""
    with np.load(sample.folder / "pools.npz") as saved:
        names = [*range(len(splits_of(sample))), "everybody"]
        return [{source: saved[f"{source}_{name}"] for source in data.maps} for name in names]


@contextmanager
def comparable_measurements(sample: Sample, *, jobs: int) -> Iterator[Measurements]:
    """Read the features, once the sample has lost those whose grey matter is in other units than most.

    One map stored as 0 to 255 among maps of 0 to 1 would swamp every t-test.
    """
    warnings = list(sample.warnings)
    with measurements(sample, jobs=jobs) as data:
        totals = data.regions["gm"].sum(axis=1) if "gm" in data.regions else np.ones(len(sample.target.y))
        if totals.min() < 0 or (odd := sample.table.index[has_odd_scale(totals)]).empty:  # Signed maps have no scale.
            yield data
            return
    fault = f"over {ODD_SCALE} times as bright or as dark as most"
    missing = sample.left_out | dict.fromkeys(odd, f"their gm map is {fault}")
    sample.target, sample.left_out = choose_target(
        sample.inventory.table,
        sample.task,
        sample.config,
        min_group=sample.config.validation.min_group,
        missing=missing,
    )
    del sample.table
    sample.warnings = [*warnings, f"Left out: the gm map of {some(odd)} is {fault}. Give all maps in the same units."]
    log.warning("%s", sample.warnings[-1])
    with measurements(sample, jobs=jobs) as data:
        yield data


def compute(sample: Sample, draft: Draft, jobs: int) -> None:
    with comparable_measurements(sample, jobs=jobs) as data:
        write_pools(sample, data, draft, jobs)


def show(sample: Sample) -> list[str]:
    for source, pool in read_table(sample.folder / "patches.tsv").groupby("map", sort=False):
        log.info("%d %s patches on everybody; the best covers: %s.", len(pool), source, pool["region"].iloc[0])
    return []
