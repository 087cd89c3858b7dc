"""The three kinds of outcome, told apart by the type of the array ``y``.

Booleans are two groups, true for the first. Integers number three or more groups from 0. Floats are a number.
"""

import numpy as np
from scipy.stats import rankdata


def is_number(y: np.ndarray) -> bool:
    return y.dtype.kind == "f"


def outcome_columns(y: np.ndarray) -> np.ndarray:
    """(subjects, k) columns that stand for the outcome in a linear model. The last of several groups has none."""
    if y.dtype.kind in "bf":
        return y.astype(float)[:, None]
    return (y[:, None] == np.unique(y)[:-1]).astype(float)


def memberships(y: np.ndarray) -> np.ndarray:
    """(subjects, groups) booleans. Of two groups, the first is the second column: columns follow ``y``'s values."""
    return y[:, None] == np.arange(max(int(y.max(initial=0)) + 1, 2))


def balancing_weights(y: np.ndarray) -> np.ndarray:
    """Weigh each subject so that the groups count alike. scikit-learn's ``class_weight`` doubles a small fit's time."""
    _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    return (len(y) / (len(sizes) * sizes))[codes]


def strata(y: np.ndarray, size: int) -> np.ndarray:
    """Give the groups or, for a number, bands of its ranks with at least ``size`` subjects in each."""
    if not is_number(y):
        return y
    return ((rankdata(y, "ordinal") - 1) * max(len(y) // size, 1) // len(y)).astype(int)
