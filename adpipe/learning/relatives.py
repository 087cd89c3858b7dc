"""How much less a cohort with relatives says of a metric than one of as many unrelated people.

A metric's error is a sum of one term for each subject, their influence. Relatives' terms tend to agree, which raises
the variance of that sum by the design effect (Kish 1965).
"""

import numpy as np
from scipy.stats import rankdata


def design_effect(influence: np.ndarray, families: np.ndarray | None) -> float:
    """Give the factor, at least 1, by which families raise the variance of a sum of (..., subjects) influences.

    A subject whose influence is NaN has no part in the metric. Where nearly all are right, the errors say little of how
    alike relatives are, so one more subject's worth of evidence is added that they are wholly alike.
    """
    influence = np.atleast_2d(influence)
    counted = np.isfinite(influence).all(axis=0)
    if families is None or not counted.any():
        return 1.0
    influence, families = influence[:, counted], families[counted]
    worst, squares = np.sum(np.bincount(families) ** 2) / len(families), influence**2
    if squares.max() < 1e-24:
        return float(worst)
    seen = sum(np.sum(np.bincount(families, row) ** 2) for row in influence) / squares.sum()
    telling = squares.sum() ** 2 / np.sum(squares**2) / len(influence)  # The subjects who make up the variance.
    return float(max((telling * seen + worst) / (telling + 1), 1))


def influence_on_means(values: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Give each subject's influence on the sum of some sets' means of (sets, repeats, subjects) values.

    ``members`` is (sets, subjects). Those who are in no set get NaN.
    """
    weights = (members / np.maximum(members.sum(axis=1, keepdims=True), 1))[:, None]
    influence = np.sum(weights * (values - np.sum(weights * values, axis=-1, keepdims=True)), axis=0)
    return np.where(members.any(axis=0), influence, np.nan)


def influence_on_auc(member: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Give each subject's influence on the AUC of (repeats, subjects) scores, by DeLong's placement values."""
    beaten = rankdata(score, axis=1)  # Less the rank in their own group, it counts the others whom they outscore.
    for side in (member, ~member):
        beaten[:, side] = (beaten[:, side] - rankdata(score[:, side], axis=1)) / max(np.sum(~side), 1)
    return influence_on_means(np.array([beaten, -beaten]), np.array([member, ~member]))
