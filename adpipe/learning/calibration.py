"""Scores to probabilities, by Platt's (1999) sigmoid or, for several groups, a softmax of one slope."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, special

from adpipe.learning.outcomes import memberships
from adpipe.learning.scores import OutOfFold


def probability(scores: np.ndarray, sigmoid: tuple[float, float]) -> np.ndarray:
    return special.expit(sigmoid[0] * scores + sigmoid[1])


def group_probabilities(scores: np.ndarray, sigmoid: tuple[float, float], groups: int) -> np.ndarray:
    """(..., groups) probabilities in the task's order, where the groups are equally common."""
    if groups > 2:
        return special.softmax(sigmoid[0] * scores, axis=-1)
    return np.stack([positive := probability(scores, sigmoid), 1 - positive], axis=-1)


def at_prevalence(probabilities: np.ndarray, prevalence: Sequence[float]) -> np.ndarray:
    """Apply Bayes' rule to `group_probabilities`, for a population with these shares of the groups."""
    weighted = probabilities * prevalence
    return weighted / weighted.sum(axis=-1, keepdims=True)


def _fit_softmax(scores: np.ndarray, y: np.ndarray) -> float:
    sizes, member = np.bincount(y)[y, None], memberships(y)
    target = (member * sizes + 1) / (sizes + member.shape[1])

    def loss(log_slope: float) -> float:
        return -np.sum(target / sizes * special.log_softmax(np.exp(log_slope) * scores, axis=-1))

    return float(np.exp(optimize.minimize_scalar(loss, bounds=(-5, 7), method="bounded").x))


def fit_sigmoid(scores: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Fit Platt's slope and intercept to (repeats, subjects) out-of-fold scores. The slope is kept positive.

    Platt's soft targets count each subject once, however many repeats there are, so a small cohort is never certain.
    The groups weigh the same. Otherwise a small group's probabilities would seldom reach one half.
    """
    if y.dtype != bool:
        return _fit_softmax(scores, y), 0.0
    positives, negatives = y.sum(), (~y).sum()
    target = np.where(y, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    weights = len(y) / (2 * np.where(y, positives, negatives))

    def loss(sigmoid: np.ndarray) -> tuple[float, np.ndarray]:
        logit = sigmoid[0] * scores + sigmoid[1]
        error = weights * (special.expit(logit) - target)
        misfit = np.mean(weights * (np.logaddexp(0, logit) - target * logit))
        return misfit, np.array([np.mean(error * scores), error.mean()])

    slope, intercept = optimize.minimize(loss, [1.0, 0.0], jac=True, bounds=[(0.01, None), (None, None)], tol=1e-12).x
    return float(slope), float(intercept)


def calibrated(result: OutOfFold) -> OutOfFold:
    """Each test fold's probabilities less one half, by a sigmoid fitted to the other folds' scores.

    A probability of one half need not lie at a score of zero, so it may label people differently.
    """
    if result.y.dtype != bool:  # A softmax keeps the order of the groups, and a number has no probability.
        return result
    scores = []
    for repeat, _, train, test in result.splits:
        sigmoid = fit_sigmoid(result.score[repeat, train][None], result.y[train])
        scores.append(probability(result.score[repeat, test], sigmoid) - 0.5)
    return OutOfFold.gather(result.y, result.splits, scores, result.families)
