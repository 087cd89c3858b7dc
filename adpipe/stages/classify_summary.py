"""classification.json: what was done for a task, to whom, and what a reader should be warned of."""

from collections import Counter
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from adpipe import __version__
from adpipe.datasets.records import some
from adpipe.features.design import DEFINES_GROUPS, TOO_FEW
from adpipe.features.selection import Measurements, Selection
from adpipe.features.validation import COVARIATES_ALONE, fullest
from adpipe.stages.analysis import Analysis
from adpipe.stages.protocols import PUBLISHED, Validation

_ODD_SCALE = 3
_OPTIMISTIC = "The published protocol selects patches on everybody, test subjects included, so it is optimistic."


def scale_warnings(analysis: Analysis, data: Measurements) -> list[str]:
    """One map stored as 0 to 255 among maps of 0 to 1 swamps every t-test, and no brain differs that much."""
    if "gm" not in data.regions or (totals := data.regions["gm"].sum(axis=1)).min() < 0:  # Signed maps have no scale.
        return []
    typical = np.median(totals)
    odd = analysis.table.index[(totals > _ODD_SCALE * typical) | (totals < typical / _ODD_SCALE)]
    return [
        f"The gm map of {some(odd)} is over {_ODD_SCALE} times as bright or as dark as most, which can spoil the whole "
        "result. Give all maps in the same units, or use `adpipe exclude`."
    ] * bool(len(odd))


def validation_warnings(analysis: Analysis, nested: Validation, reported: dict[str, Validation]) -> list[str]:
    warnings, counts = [], Counter(item for fold in nested.folds for item in fold.left_in.items())
    if scarce := [name for name, why in counts if why == TOO_FEW]:
        warnings.append(f"There are too few training subjects to remove {some(scarce)}.")
    for (name, why), count in counts.items():
        where = "" if count == len(nested.folds) else f" in {count} of {len(nested.folds)} training folds"
        advice = f" The results cannot tell the groups' difference from {name}'s." if why == DEFINES_GROUPS else ""
        if why != TOO_FEW:
            warnings.append(f"{name} {why}{where}, so it is not removed.{advice}")
    sizes = analysis.covariates.get("site", pd.Series()).value_counts()
    confounds, folds = analysis.config.features.confounds, analysis.config.validation.folds
    small = sizes[sizes * (folds - 1) / folds < confounds.min_site_size]
    if confounds.remove and confounds.harmonise_sites and 0 < len(small) < len(sizes):
        warnings.append(
            f"A site is not harmonised in a fold where it has under {confounds.min_site_size} training subjects. That "
            f"is usual for {len(small)} of {len(sizes)} sites, with {small.sum()} of {sizes.sum()} subjects."
        )
    if COVARIATES_ALONE not in nested.results:
        warnings.append("No covariate is given, so confounding could not be checked. Add age, sex and site.")
    return warnings + [_OPTIMISTIC] * (PUBLISHED in reported)


def task_summary(analysis: Analysis, everybody: Selection, warnings: list[str], files: list[str]) -> dict[str, Any]:
    config, groups = analysis.config, analysis.groups(analysis.truth)
    return {
        "adpipe_version": __version__,
        "task": asdict(analysis.task),
        "simulated": analysis.study.simulated,
        "headline": {
            "features": fullest(config.features.sets),
            "classifier": "ml-tps",
            "protocol": config.validation.protocol,
        },
        "subjects": dict(zip(analysis.subjects.ids, groups, strict=True)),
        "left_out": analysis.subjects.left_out,
        "covariates_alone": [name for name, values in analysis.covariates.items() if values.nunique() > 1],
        "confounds": {
            source: {
                "removed": [covariate.name for covariate in candidates.adjustment.design.covariates],
                "harmonised_sites": candidates.adjustment.design.sites,
                "left_in": candidates.left_in,
            }
            for source, candidates in everybody.candidates.items()
        },
        "warnings": analysis.warnings + warnings,
        "settings": config.model_dump(mode="json", include={"seed", "features", "classify", "validation"}),
        "files": files,
    }
