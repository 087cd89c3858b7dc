"""How strongly each column goes with the outcome, and how sure its place among the strongest is."""

import numpy as np
from scipy import special

from adpipe.learning.outcomes import outcome_columns


def strength(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Give each column's absolute t or, for several groups, the root of its chi-squared. A constant has 0."""
    outcome, centred = outcome_columns(y), X - X.mean(axis=0)
    basis = np.linalg.qr(outcome - outcome.mean(axis=0))[0]
    explained, total = ((basis.T @ centred) ** 2).sum(axis=0), (centred**2).sum(axis=0)
    return np.sqrt(len(y) * explained / np.maximum(total - explained, 1e-9 * total + 1e-30))


def chance_of_leading(strengths: np.ndarray, count: int) -> np.ndarray:
    """Give weights that sum to 1: each column's chance of being among the ``count`` strongest in another sample.

    A t statistic has a standard error of 1, so this is the average of that selection over resamples, in closed form.
    """
    chance = special.ndtr(strengths - np.sort(strengths)[-min(count, len(strengths))])
    return chance / chance.sum()
