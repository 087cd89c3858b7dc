"""What a task's wrapper selected, how often, and every subject's features."""

import numpy as np
import pandas as pd

from adpipe.analyses.agreement import agreement_table
from adpipe.analyses.patches import feature_name, pool_table
from adpipe.analyses.sample import Sample
from adpipe.atlases.atlas import Atlas
from adpipe.atlases.template import MAP_GRID
from adpipe.features.patches import patch_box
from adpipe.features.selection import Pools, Regions, Selection
from adpipe.features.sets import Measurements
from adpipe.geometry.volume import Volume
from adpipe.learning.validation import Validation


def _features_table(sample: Sample, data: Measurements, everybody: Selection) -> pd.DataFrame:
    """Tabulate the covariates, regional grey matter and every candidate, before any adjustment."""
    parts = [data.covariates.reset_index()]
    parts[0].insert(1, "diagnosis", sample.target.labels(sample.target.y))
    if "gm" in data.sets and (regions := data.sets["gm"].regions) and isinstance(regions.space, Atlas):
        volumes = pd.DataFrame(regions.values, data.covariates.index, list(regions.space.names.values()))
        # The parcellation's volumes stand wherever everybody has them. Finished maps have only their sums in the atlas.
        own = sample.inventory.regional_tables()["regional_volumes"].set_index("subject").reindex(volumes.index)
        volumes = volumes.assign(**own.dropna(axis=1))
        if "left cerebellum gray matter" in own.dropna(axis=1) and "left vermal lobules 1-5" not in own:
            volumes = volumes.drop(columns=volumes.filter(like="vermal").columns)  # It holds the vermis.
        volumes = volumes.rename(columns=lambda name: f"{name.replace(' ', '_')}_gm_in_atlas_ml")
        parts.append(volumes.astype("f4").reset_index(drop=True))
    for source, candidates in everybody.candidates.items():
        names = [feature_name(source, column) for column in range(candidates.raw.shape[1])]
        parts.append(pd.DataFrame(candidates.raw.astype("f4"), columns=names))
    return pd.concat(parts, axis=1)


def feature_tables(
    sample: Sample, data: Measurements, pools: Pools, everybody: Selection, nested: Validation
) -> dict[str, pd.DataFrame]:
    """Make the tables of features, by file name, from the pools and the selection on everybody."""
    patches = pool_table(pools)
    rows = []
    for name, chosen in everybody.chosen.items():
        weights = np.ones(len(chosen)) if (given := everybody.weights[name]) is None else given
        for order, ((source, column), weight) in enumerate(zip(chosen, weights / weights.sum(), strict=True), 1):
            origin = everybody.candidates[source].origin
            region = origin.names[column] if isinstance(origin, Regions) else None
            rows.append((name, order, feature_name(source, column), source, weight, region))
    selected = pd.DataFrame(rows, columns=["features", "order", "patch", "map", "weight", "region"])
    places = patches.astype(dict.fromkeys(["width", "x_mm", "y_mm", "z_mm"], "Int64"))  # Only patches have them.
    named, selected = selected["region"], selected.drop(columns="region").merge(places, "left", ["patch", "map"])
    return {
        "patches.tsv": patches.assign(selected=patches["patch"].isin(selected["patch"])),
        "selected_patches.tsv": selected.assign(region=named.where(named.notna(), selected["region"])),
        "selection_frequency.tsv": agreement_table([fold.fitted.choices for fold in nested.folds]),
        "features.tsv": _features_table(sample, data, everybody),
    }


def frequency_map(run: Validation, key: tuple[str, str]) -> Volume:
    """Map the share of training folds in which a selected patch covers each voxel, for a feature set and a map."""
    counts = np.zeros(MAP_GRID.shape, "f4")
    for fold in run.folds:
        covered = np.zeros(MAP_GRID.shape, bool)
        for patch in fold.fitted.patches[key]:
            covered[patch_box(patch["centre"], patch["width"])] = True
        counts += covered
    return Volume(counts / len(run.folds), MAP_GRID)
