"""The ways a classification is validated: nested, published, leaving out a site, and with shuffled labels."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from adpipe.analyses.patch_folds import score_folds
from adpipe.analyses.patches import splits_of
from adpipe.analyses.sample import Sample
from adpipe.config import Config
from adpipe.datasets.records import some
from adpipe.errors import InputError
from adpipe.features.selection import Pools, Selection
from adpipe.features.sets import Measurements
from adpipe.learning.scores import metric_names
from adpipe.learning.splits import Split, site_splits
from adpipe.learning.target import Target
from adpipe.learning.validation import Validation, cross_validate

NESTED, PUBLISHED, LEAVE_SITE_OUT = "nested", "published", "leave-site-out"
_CALIBRATION_REPEATS = 5  # A sigmoid has two parameters, and more repeats hardly move them.


def _sites(sample: Sample) -> pd.Series:
    return sample.covariates.get("site", pd.Series(index=sample.table.index, dtype=object))


def splits_by_site(sample: Sample) -> list[Split]:
    """Hold out each site in turn. Raises InputError unless every site can be."""
    sites, remedy = _sites(sample), "or drop validation.leave_site_out."
    if sites.isna().any():
        unknown = some(sites.index[sites.isna()])
        raise InputError(f"{sample.task.name}: no site is given for {unknown}. Fill in the site column, {remedy}")
    splits = site_splits(sites.to_numpy(str)) if sites.nunique() > 1 else []
    if (families := sample.target.families) is not None:  # Relatives at other sites must not train the model either.
        splits = [s._replace(train=s.train[~np.isin(families[s.train], families[s.test])]) for s in splits]
    needed = [sites.iloc[s.test[0]] for s in splits if not sample.target.can_train_on(s.train)]
    if needed or not splits:
        raise InputError(
            f"{sample.task.name}: without the site {some(needed or sites[:1])}, fewer than two subjects of a group "
            f"are left to train on. Add subjects from other sites, {remedy}"
        )
    return splits


def validate(
    sample: Sample, data: Measurements, config: Config, pools: Sequence[Pools], everybody: Selection, jobs: int
) -> tuple[Validation, dict[str, Validation]]:
    """Run nested validation, which calibrates the model even if it is not reported; and each reported protocol."""
    settings, splits, score = config.validation, splits_of(sample), partial(score_folds, data=data, config=config)
    used = [split for split in splits if settings.protocol == NESTED or split.repeat < _CALIBRATION_REPEATS]
    [nested] = cross_validate(score, [(sample.target, used)], prepared=pools, jobs=jobs, label="Nested validation")
    reported: dict[str, Validation] = {NESTED: nested} if settings.protocol == NESTED else {}
    if settings.protocol == PUBLISHED or settings.also_published:
        leaky, label = partial(score, fixed=everybody), "Published protocol (optimistic)"
        [reported[PUBLISHED]] = cross_validate(leaky, [(sample.target, splits)], jobs=jobs, label=label)
    if settings.leave_site_out:
        runs = [(sample.target, splits_by_site(sample))]
        [reported[LEAVE_SITE_OUT]] = cross_validate(score, runs, jobs=jobs, label="Leaving out each site")
    return nested, reported


def permutation_table(sample: Sample, data: Measurements, config: Config, jobs: int) -> pd.DataFrame:
    """Run one nested repeat with the true labels (permutation 0), and one with each shuffle of them within sites."""
    sites, rng = pd.factorize(_sites(sample))[0], np.random.default_rng(config.seed)
    runs: list[tuple[Target, list[Split]]] = []
    while len(runs) <= config.validation.permutations:
        target = sample.target.shuffled(sites, rng) if runs else sample.target
        splits = target.splits(folds=config.validation.folds, repeats=1, seed=config.seed)
        if all(target.can_train_on(split.train) for split in splits):  # A small group can fall to one family.
            runs.append((target, splits))
    found = cross_validate(partial(score_folds, data=data, config=config), runs, jobs=jobs, label="Permutations")
    rows = [(index, *key, *result.means()) for index, run in enumerate(found) for key, result in run.results.items()]
    return pd.DataFrame(rows, columns=["permutation", "features", "classifier", *metric_names(sample.target.y)])
