"""Differences in how the subjects' maps were made, which must not pass for differences between the people."""

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact, mannwhitneyu

from adpipe.config.analysis import ConfoundsConfig
from adpipe.datasets.records import some
from adpipe.datasets.tasks import Task
from adpipe.errors import InputError
from adpipe.features.design import defines_groups
from adpipe.learning.outcomes import is_number
from adpipe.learning.target import Target

_UNEVEN_P = 0.05  # The usual level: below it, the origin of the files goes with the group by more than chance.
_FOLLOWS_AUC = 0.9  # Past this, under a fifth of a group is left to tell the fact's effect from the group's.
_FACTS = {"tiv_method": "skull stripping", "mask_source": "the brain mask", "voxel_mm": "voxel size"}


def mixed_origins(task: Task, y: np.ndarray, column: str, supplied: np.ndarray) -> list[str]:
    """Warn if only some subjects' files were ``supplied`` in a column. Refuses if that goes with the outcome."""
    if supplied.all() or not supplied.any():
        return []
    labels = Target([], y, task.groups).labels(y)
    shares = [f"{supplied[labels == each].sum()} of {(labels == each).sum()} {each}" for each in task.groups]
    mixed = (
        f"The {column} column gives the files of {' and '.join(shares) or f'{supplied.sum()} of {len(y)}'} subjects, "
        "and adpipe made the rest"
    )
    remedy = f"Fill in {column} for everybody or for nobody, and preprocess again."
    if len(set(supplied == y)) == 1 or _association_p(supplied, y) < _UNEVEN_P:
        raise InputError(f"{mixed}, so {task.name} would compare two programs rather than people. {remedy}")
    return [f"{mixed}. Programs differ, which blurs the result. {remedy}"]


def _association_p(flag: np.ndarray, y: np.ndarray) -> float:
    """Test whether a flag goes with a number (Mann and Whitney), or with any one group (Fisher, Bonferroni)."""
    if is_number(y):
        return mannwhitneyu(y[flag], y[~flag]).pvalue
    groups = [y] if y.dtype == bool else [y == code for code in np.unique(y)]
    return len(groups) * min(fisher_exact(pd.crosstab(group, flag)).pvalue for group in groups)


def acquisition_warnings(task: Task, target: Target, covariates: pd.DataFrame, config: ConfoundsConfig) -> list[str]:
    """Warn of each fact of ``config.acquisition`` that varies. Refuses if one follows the outcome."""
    warnings, labels = [], pd.Series(target.labels(target.y) if task.groups else "subjects", covariates.index)
    for name, values in covariates.filter(config.acquisition).items():
        if values.nunique() < 2:
            continue
        counts = labels.groupby(values).value_counts()
        spread = some((f"{count} {group} with {value}" for (value, group), count in counts.items()), 12)
        differs = f"The subjects differ in {_FACTS.get(name, name.replace('_', ' '))} ({name}: {spread})"
        levels = pd.get_dummies(values).to_numpy(float)
        if levels.shape[1] <= len(levels) / 2 and defines_groups(levels, target.y, _FOLLOWS_AUC):
            others = ",".join(each for each in config.acquisition if each != name) or "[]"
            raise InputError(
                f"{differs}. That follows the outcome, so {task.name} would compare ways of making maps rather than "
                "people. Give everybody's images in one form, or exclude subjects until the groups overlap in it. "
                f"If you know it to be harmless, add --set features.confounds.acquisition={others}"
            )
        warnings.append(f"{differs}. That is {'' if config.remove else 'not '}removed as a confound.")
    return warnings
