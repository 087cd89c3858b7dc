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


def site_splits(sites: np.ndarray) -> list[Split]:
    """Hold out each site in turn, as the folds of one repeat."""
    return [Split(0, index, *rows) for index, rows in enumerate(LeaveOneGroupOut().split(sites, groups=sites))]
