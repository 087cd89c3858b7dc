"""Ridge regression of a number on many features, of which the strongest are penalised least."""

import numpy as np
from sklearn.linear_model import Ridge

from adpipe.learning.evidence import chance_of_leading, strength
from adpipe.learning.target import Target

_COLUMNS, _LEADING = 600, 30
_PENALTIES = np.geomspace(1000, 0.03, 19)  # For a kernel with a mean diagonal of 1: from the mean to a free fit.
_FOLDS = 5


def _prior(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The strongest columns and their prior variances: half for an effect in a few places, half for one in many."""
    strengths = strength(X, y)
    columns = np.argsort(-strengths, kind="stable")[:_COLUMNS]
    return columns, (chance_of_leading(strengths[columns], _LEADING) + 1 / len(columns)) / 2


def ridge_weights(
    X: np.ndarray, y: np.ndarray, families: np.ndarray | None, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Choose columns of a standardised table, strongest first, and the reciprocal of each one's penalty.

    Inner folds choose the columns afresh. They cannot redraw the patches, which flatters a free fit, so the penalty is
    the largest whose error is within half a standard error of the least.
    """
    errors = np.empty((len(_PENALTIES), len(y)))
    for _, _, train, test in Target([], y, families=families).splits(folds=_FOLDS, repeats=1, seed=seed):
        columns, prior = _prior(X[train], y[train])
        scaled = (X[:, columns] - X[np.ix_(train, columns)].mean(axis=0)) * np.sqrt(prior)
        left, values, right = np.linalg.svd(scaled[train], full_matrices=False)
        along = values * (left.T @ (y[train] - y[train].mean())) / (values**2 + _PENALTIES[:, None])
        errors[:, test] = (along @ right @ scaled[test].T + y[train].mean() - y[test]) ** 2
    excess = errors - errors[errors.mean(axis=1).argmin()]
    penalty = _PENALTIES[np.argmax(excess.mean(axis=1) <= excess.std(axis=1) / 2 / np.sqrt(len(y)))]
    columns, prior = _prior(X, y)
    return columns, prior / penalty


def fit_ridge(X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Give the slopes and the intercept, under the penalties of `ridge_weights`."""
    ridge = Ridge(alpha=1).fit(X * np.sqrt(weights), y)
    return ridge.coef_ * np.sqrt(weights), float(ridge.intercept_)
