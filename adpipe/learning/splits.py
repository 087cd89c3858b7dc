"""Who trains and who is tested in each fold."""

from typing import NamedTuple

import numpy as np
from sklearn.model_selection import LeaveOneGroupOut, RepeatedStratifiedKFold


class Split(NamedTuple):
    """Ascending row numbers. The test folds of one repeat hold every subject once."""

    repeat: int
    fold: int
    train: np.ndarray
    test: np.ndarray


def repeated_splits(labels: np.ndarray, *, folds: int, repeats: int, seed: int) -> list[Split]:
    """Draw stratified splits. Asking for more repeats leaves the earlier ones as they were."""
    splitter = RepeatedStratifiedKFold(n_splits=folds, n_repeats=repeats, random_state=seed)
    return [Split(*divmod(index, folds), *rows) for index, rows in enumerate(splitter.split(labels, labels))]


def family_splits(labels: np.ndarray, families: np.ndarray, *, folds: int, repeats: int, seed: int) -> list[Split]:
    """Stratified splits that keep each family in one fold.

    The largest families go first, each to the fold that has fewest of its members' labels. scikit-learn's
    StratifiedGroupKFold does much the same, but takes seconds for a hundred repeats.
    """
    family, label = (np.unique(values, return_inverse=True)[1] for values in (families, labels))
    members = np.zeros((family.max() + 1, label.max() + 1))
    np.add.at(members, (family, label), 1)
    folds, rng, splits = min(folds, len(members)), np.random.default_rng(seed), []
    for repeat in range(repeats):
        held, fold_of = np.zeros((folds, members.shape[1])), np.empty(len(members), int)
        for each in np.lexsort((rng.random(len(members)), -members.sum(axis=1))):
            fold_of[each] = np.lexsort((held.sum(axis=1), held @ members[each]))[0]
            held[fold_of[each]] += members[each]
        tested = (fold_of[family] == fold for fold in range(folds))
        splits += [Split(repeat, i, np.flatnonzero(~rows), np.flatnonzero(rows)) for i, rows in enumerate(tested)]
    return splits


def site_splits(sites: np.ndarray) -> list[Split]:
    """Hold out each site in turn, as the folds of one repeat."""
    return [Split(0, index, *rows) for index, rows in enumerate(LeaveOneGroupOut().split(sites, groups=sites))]
