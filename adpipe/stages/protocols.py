"""The ways a task is validated: nested, published, leaving out a site, and with shuffled labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain

import numpy as np
import pandas as pd

from adpipe.datasets.records import some
from adpipe.errors import InputError
from adpipe.features.selection import Measurements, Pools, Selection, Training
from adpipe.features.validation import Fold, FoldResult, score_folds
from adpipe.learning.scores import METRICS, OutOfFold
from adpipe.learning.splits import Split, repeated_splits, site_splits
from adpipe.stages.analysis import Analysis
from adpipe.stages.progress import parallel_map

NESTED, PUBLISHED, LEAVE_SITE_OUT = "nested", "published", "leave-site-out"

_FOLDS_A_BATCH = 12
_SUBJECTS_A_BATCH = 4000  # Subjects times folds: a batch's patch means take up to 200 MB.


@dataclass(frozen=True, eq=False)
class Validation:
    truth: np.ndarray
    splits: Sequence[Split]
    folds: Sequence[FoldResult]

    @cached_property
    def results(self) -> dict[tuple[str, str], OutOfFold]:
        """By feature set and classifier."""
        return {
            key: OutOfFold.gather(self.truth, self.splits, [fold.scores[key] for fold in self.folds])
            for key in self.folds[0].scores
        }


def _folds(truth: np.ndarray, splits: Sequence[Split], pools: Sequence[Pools] = ()) -> list[Fold]:
    return [
        Fold(Training(split.train, truth[split.train], pools[index] if pools else None), split.test)
        for index, split in enumerate(splits)
    ]


def _run(
    analysis: Analysis, data: Measurements, folds: list[Fold], jobs: int, label: str, fixed: Selection | None = None
) -> list[FoldResult]:
    size = max(1, min(_FOLDS_A_BATCH, _SUBJECTS_A_BATCH // len(analysis.truth), len(folds) // (2 * jobs)))
    batches = [folds[start : start + size] for start in range(0, len(folds), size)]
    score = partial(score_folds, data=data, config=analysis.config, fixed=fixed)
    return list(chain.from_iterable(parallel_map(score, batches, jobs=jobs, label=label)))


def nested(analysis: Analysis, data: Measurements, pools: Sequence[Pools], *, repeats: int, jobs: int) -> Validation:
    splits = [split for split in analysis.splits if split.repeat < repeats]
    folds = _folds(analysis.truth, splits, pools)
    return Validation(analysis.truth, splits, _run(analysis, data, folds, jobs, "Nested validation"))


def published(analysis: Analysis, data: Measurements, everybody: Selection, *, jobs: int) -> Validation:
    """Optimistic: the features were selected on everybody, the test subjects included."""
    folds = _folds(analysis.truth, analysis.splits)
    results = _run(analysis, data, folds, jobs, "Published protocol (optimistic)", everybody)
    return Validation(analysis.truth, analysis.splits, results)


def _sites(analysis: Analysis) -> pd.Series:
    return analysis.table.get("site", pd.Series(index=analysis.table.index, dtype=object))


def splits_by_site(analysis: Analysis) -> list[Split]:
    """Raises InputError unless every site can be held out."""
    sites, remedy = _sites(analysis), "or drop validation.leave_site_out."
    if sites.isna().any():
        unknown = some(sites.index[sites.isna()])
        raise InputError(f"{analysis.task.name}: no site is given for {unknown}. Fill in the site column, {remedy}")
    splits = site_splits(sites.to_numpy(str)) if sites.nunique() > 1 else []
    needed = [sites.iloc[s.test[0]] for s in splits if np.bincount(analysis.truth[s.train], minlength=2).min() < 2]
    if needed or not splits:
        raise InputError(
            f"{analysis.task.name}: without the site {some(needed or sites[:1])}, fewer than two subjects of a group "
            f"are left to train on. Add subjects from other sites, {remedy}"
        )
    return splits


def leave_site_out(analysis: Analysis, data: Measurements, *, jobs: int) -> Validation:
    splits = splits_by_site(analysis)
    folds = _folds(analysis.truth, splits)
    return Validation(analysis.truth, splits, _run(analysis, data, folds, jobs, "Leaving out each site"))


def permutation_table(analysis: Analysis, data: Measurements, *, jobs: int) -> pd.DataFrame:
    """One nested repeat with the true labels (permutation 0), and one with each shuffle of them within sites."""
    config, sites = analysis.config, pd.factorize(_sites(analysis))[0]
    labels, rng = [analysis.truth], np.random.default_rng(config.seed)
    for _ in range(config.validation.permutations):
        shuffled = np.empty_like(analysis.truth)
        shuffled[np.argsort(sites, kind="stable")] = analysis.truth[np.lexsort((rng.random(len(sites)), sites))]
        labels.append(shuffled)
    count = config.validation.folds
    splits = [repeated_splits(truth, folds=count, repeats=1, seed=config.seed) for truth in labels]
    results = _run(analysis, data, list(chain.from_iterable(map(_folds, labels, splits))), jobs, "Permutations")
    rows = [
        (index, *key, *result.means())
        for index, truth in enumerate(labels)
        for key, result in Validation(truth, splits[index], results[index * count :][:count]).results.items()
    ]
    return pd.DataFrame(rows, columns=["permutation", "features", "classifier", *METRICS])
