"""Metrics, intervals and paired comparisons from out-of-fold predictions.

Repeated folds share subjects, so more repeats must not shrink an interval to nothing. Variances are those of
Nadeau and Bengio (2003), and never less than one test set of all the subjects would have.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special
from sklearn.metrics import roc_curve

from adpipe.learning.splits import Split

METRICS = ("accuracy", "sensitivity", "specificity", "balanced_accuracy", "auc")
_BALANCED = METRICS.index("balanced_accuracy")
_UPPER = 0.975  # Two-sided 95% intervals.


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Each subject's score in each repeat. A score above zero predicts the positive group."""

    y: np.ndarray
    """(subjects,) booleans."""
    score: np.ndarray
    """(repeats, subjects)."""
    splits: Sequence[Split]

    @classmethod
    def gather(cls, y: np.ndarray, splits: Sequence[Split], scores: Sequence[np.ndarray]) -> "OutOfFold":
        """Assemble the scores of each split's test subjects into a row for each repeat."""
        score = np.empty((splits[-1].repeat + 1, len(y)))
        for split, values in zip(splits, scores, strict=True):
            score[split.repeat, split.test] = values
        return cls(np.asarray(y, bool), score, splits)

    @property
    def predicted(self) -> np.ndarray:
        return self.score > 0

    def means(self) -> np.ndarray:
        """Compute `METRICS`, each pooled over a repeat's folds and averaged over the repeats."""
        return np.mean([metrics(self.y, row) for row in self.score], axis=0)

    def by_fold(self) -> np.ndarray:
        """Compute `METRICS` in each test fold, as a (folds, metrics) array."""
        return np.array([metrics(self.y[s.test], self.score[s.repeat, s.test]) for s in self.splits])


def metrics(y: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Compute `METRICS` for one set of scores, with NaN for those that need a group that is absent."""
    positive, negative = score[y], np.sort(score[~y])
    hits, rejections = np.sum(positive > 0), np.sum(negative <= 0)
    below = (np.searchsorted(negative, positive, "left") + np.searchsorted(negative, positive, "right")).sum() / 2
    with np.errstate(invalid="ignore"):
        sensitivity, specificity = hits / len(positive), rejections / len(negative)
        auc = below / (len(positive) * len(negative))
    return np.array([(hits + rejections) / len(score), sensitivity, specificity, (sensitivity + specificity) / 2, auc])


def merit(y: np.ndarray, score: np.ndarray) -> float:
    """Add balanced accuracy and AUC, for inner validation. The AUC steadies a choice that a few errors would make."""
    return float(metrics(y, score)[[_BALANCED, METRICS.index("auc")]].sum())


def mean_roc(result: OutOfFold, false_positive_rates: np.ndarray) -> np.ndarray:
    """The sensitivity at each rate, averaged over the repeats."""
    curves = (roc_curve(result.y, row)[:2] for row in result.score)
    return np.mean([np.interp(false_positive_rates, *curve) for curve in curves], axis=0)


def _corrected_variance(by_fold: np.ndarray, splits: Sequence[Split]) -> float:
    """Nadeau and Bengio's variance of the mean over folds."""
    known = by_fold[np.isfinite(by_fold)]
    test_per_train = np.mean([len(split.test) / len(split.train) for split in splits])
    return float(known.var(ddof=1) * (1 / len(known) + test_per_train)) if len(known) > 1 else 0.0


def _independent_trials(y: np.ndarray, auc: float) -> list[float]:
    """For each of METRICS, the binomial sample size of one test set. The AUC's is from Newcombe (2006), method 5."""
    positives, negatives = y.sum(), (~y).sum()
    shared = 1 + (len(y) / 2 - 1) * ((1 - auc) / (2 - auc) + auc / (1 + auc))
    return [len(y), positives, negatives, 4 / (1 / positives + 1 / negatives), positives * negatives / shared]


def _wilson(share: float, trials: float) -> tuple[float, float]:
    spread = special.ndtri(_UPPER) ** 2 / trials
    centre, half = share + spread / 2, np.sqrt(spread * (share * (1 - share) + spread / 4))
    low, high = (centre - half) / (1 + spread), (centre + half) / (1 + spread)
    return float(np.clip(low, 0, share)), float(np.clip(high, share, 1))


def summarise(result: OutOfFold) -> dict[str, float]:
    """Each of METRICS, then its 95% interval as ``<metric>_low`` and ``<metric>_high``."""
    means = result.means()
    summary = dict(zip(METRICS, means.tolist(), strict=True))
    sizes = _independent_trials(result.y, summary["auc"])
    for name, mean, by_fold, trials in zip(METRICS, means, result.by_fold().T, sizes, strict=True):
        variance = _corrected_variance(by_fold, result.splits)
        if variance * trials > mean * (1 - mean) > 0:
            trials = mean * (1 - mean) / variance
        summary[f"{name}_low"], summary[f"{name}_high"] = _wilson(mean, trials)
    return summary


def compare(first: OutOfFold, second: OutOfFold) -> dict[str, float]:
    """Test the first's gain in balanced accuracy on the same splits, with its 95% interval and two-sided p."""
    y = first.y
    gain = ((first.predicted == y).astype(float) - (second.predicted == y)).mean(axis=0)
    groups = gain[y], gain[~y]
    difference = float(sum(group.mean() for group in groups) / 2)
    variance = max(
        _corrected_variance((first.by_fold() - second.by_fold())[:, _BALANCED], first.splits),
        sum(group.var(ddof=1) / len(group) for group in groups) / 4,
        1 / len(y) ** 2,  # A difference is never known to better than one subject.
    )
    error, freedom = float(np.sqrt(variance)), min(len(first.splits), len(y)) - 1
    half = float(special.stdtrit(freedom, _UPPER)) * error
    return {
        "difference": difference,
        "difference_low": max(difference - half, -1.0),
        "difference_high": min(difference + half, 1.0),
        "p": float(2 * special.stdtr(freedom, -abs(difference) / error)),
    }
