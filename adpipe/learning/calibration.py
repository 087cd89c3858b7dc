"""Scores to probabilities, by Platt's (1999) sigmoid."""

import numpy as np
from scipy import optimize, special

from adpipe.learning.scores import OutOfFold


def probability(scores: np.ndarray, sigmoid: tuple[float, float]) -> np.ndarray:
    return special.expit(sigmoid[0] * scores + sigmoid[1])


def fit_sigmoid(scores: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Fit Platt's slope and intercept to (repeats, subjects) out-of-fold scores. The slope is kept positive.

    Platt's soft targets count each subject once, however many repeats there are, so a small cohort is never certain.
    The groups weigh the same. Otherwise a small group's probabilities would seldom reach one half.
    """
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
    scores = []
    for repeat, _, train, test in result.splits:
        sigmoid = fit_sigmoid(result.score[repeat, train][None], result.y[train])
        scores.append(probability(result.score[repeat, test], sigmoid) - 0.5)
    return OutOfFold.gather(result.y, result.splits, scores)
