"""What a task's wrapper selected, how often, and every subject's features."""

from collections import Counter

import numpy as np
import pandas as pd

from adpipe.atlases.template import MAP_GRID, region_names
from adpipe.features.maps import regions_at
from adpipe.features.patches import patch_box
from adpipe.features.selection import Measurements, Pools, Selection
from adpipe.geometry.volume import Volume
from adpipe.stages.analysis import Analysis
from adpipe.stages.patches import feature_name, pool_table
from adpipe.stages.protocols import Validation


def selected_table(pools: Pools, everybody: Selection) -> pd.DataFrame:
    """The final models' features, in the wrapper's order. A component of shape has no place."""
    rows = [
        (name, order, feature_name(source, column), source)
        for name, chosen in everybody.chosen.items()
        for order, (source, column) in enumerate(chosen, 1)
    ]
    selected = pd.DataFrame(rows, columns=["features", "order", "patch", "map"])
    return selected.merge(
        pool_table(pools).astype(dict.fromkeys(["width", "x_mm", "y_mm", "z_mm"], "Int64")), "left", ["patch", "map"]
    )


def features_table(analysis: Analysis, data: Measurements, everybody: Selection) -> pd.DataFrame:
    """Before any adjustment: covariates, regional GM volumes, and every candidate."""
    table = data.covariates.reset_index()
    table.insert(1, "diagnosis", analysis.groups(analysis.truth))
    parts = [table]
    if "gm" in data.regions:
        names = [f"{name.replace(' ', '_')}_gm_in_atlas_ml" for name in region_names().values()]
        parts.append(pd.DataFrame(data.regions["gm"].astype("f4"), columns=names))
    for source, candidates in everybody.candidates.items():
        names = [feature_name(source, column) for column in range(candidates.raw.shape[1])]
        parts.append(pd.DataFrame(candidates.raw.astype("f4"), columns=names))
    return pd.concat(parts, axis=1)


def frequency_table(run: Validation) -> pd.DataFrame:
    """The share of training folds that selected a patch centred in each region."""
    counts = Counter(
        (*key, region)
        for fold in run.folds
        for key, patches in fold.patches.items()
        for region in sorted(set(regions_at(patches["centre"])))
    )
    rows = [(*key, count / len(run.folds)) for key, count in counts.most_common()]
    return pd.DataFrame(rows, columns=["features", "map", "region", "frequency"])


def frequency_map(run: Validation, feature_set: str, source: str) -> Volume:
    """The share of training folds in which a selected patch covers each voxel."""
    counts = np.zeros(MAP_GRID.shape, "f4")
    for fold in run.folds:
        covered = np.zeros(MAP_GRID.shape, bool)
        for patch in fold.patches[feature_set, source]:
            covered[patch_box(patch["centre"], patch["width"])] = True
        counts += covered
    return Volume(counts / len(run.folds), MAP_GRID)
