"""Metrics, intervals and paired comparisons from out-of-fold predictions.

Repeated folds share subjects, so more repeats must not shrink an interval to nothing. Variances are those of
Nadeau and Bengio (2003), and never less than one test set of all the subjects would have, given its families.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special
from sklearn.metrics import roc_curve

from adpipe.learning.outcomes import is_number
from adpipe.learning.relatives import design_effect, influence_on_auc, influence_on_means
from adpipe.learning.splits import Split

METRICS = ("accuracy", "sensitivity", "specificity", "balanced_accuracy", "auc")
NUMBER_METRICS = ("r", "r2", "mae")
_BALANCED = METRICS.index("balanced_accuracy")
_UPPER = 0.975  # Two-sided 95% intervals.


def metric_names(y: np.ndarray) -> tuple[str, ...]:
    return NUMBER_METRICS if is_number(y) else METRICS


def decide(y: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Turn scores into predictions of ``y``'s kind."""
    return score if is_number(y) else score > 0 if y.dtype == bool else score.argmax(axis=-1)


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Each subject's score in each repeat.

    Of two groups, a score above zero predicts the positive one. Several groups have a score each, and the highest
    wins. A number's score is its prediction.
    """

    y: np.ndarray
    """(subjects,); see `outcomes`."""
    score: np.ndarray
    """(repeats, subjects), or (repeats, subjects, groups) for several groups."""
    splits: Sequence[Split]
    """Empty where one fixed model scored everybody."""
    families: np.ndarray | None = None
    """See `Target.families`."""

    @classmethod
    def gather(
        cls, y: np.ndarray, splits: Sequence[Split], scores: Sequence[np.ndarray], families: np.ndarray | None = None
    ) -> "OutOfFold":
        """From the scores of each split's test subjects."""
        score = np.empty((splits[-1].repeat + 1, len(y), *scores[0].shape[1:]))
        for split, values in zip(splits, scores, strict=True):
            score[split.repeat, split.test] = values
        return cls(y, score, splits, families)

    @property
    def units(self) -> int:
        """The number of families, in which a person without relatives is one."""
        return len(self.y if self.families is None else np.unique(self.families))

    @property
    def predicted(self) -> np.ndarray:
        return decide(self.y, self.score)

    def means(self) -> np.ndarray:
        """The metrics, each pooled over a repeat's folds and averaged over the repeats."""
        return np.mean([metrics(self.y, row) for row in self.score], axis=0)

    def by_fold(self) -> np.ndarray:
        """(folds, metrics)."""
        found = [metrics(self.y[s.test], self.score[s.repeat, s.test]) for s in self.splits]
        return np.reshape(found, (len(found), len(metric_names(self.y))))

    def contrasts(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each group against the rest, as booleans and (repeats, subjects) scores. Two groups are one contrast."""
        if self.score.ndim == 2:
            return [(self.y, self.score)]
        return [(self.y == code, self.score[..., code]) for code in range(self.score.shape[2])]


def auc(y: np.ndarray, score: np.ndarray) -> float:
    """The chance that a subject for whom ``y`` is true outscores one for whom it is not; NaN without both."""
    positive, negative = score[y], np.sort(score[~y])
    below = (np.searchsorted(negative, positive, "left") + np.searchsorted(negative, positive, "right")).sum() / 2
    return float(below / (len(positive) * len(negative))) if len(positive) and len(negative) else np.nan


def _number_metrics(y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    errors, spread = predicted - y, y.std()
    if not np.ptp(y):
        return np.array([np.nan, np.nan, np.abs(errors).mean()])
    r = np.corrcoef(y, predicted)[0, 1] if predicted.std() > 1e-12 * spread else 0
    return np.array([r, 1 - np.mean(errors**2) / spread**2, np.abs(errors).mean()])


def metrics(y: np.ndarray, score: np.ndarray) -> np.ndarray:
    """Compute the `metric_names` of one set of predictions; NaN for those that need a group that is absent.

    With several groups, each but the accuracy is a mean over the groups, each taken against the rest.
    """
    if is_number(y):
        return _number_metrics(y, score)
    predicted = decide(y, score)
    sides = [(True, score)] if y.dtype == bool else list(enumerate(score.T))
    found = []
    for code, values in sides:
        member, called = y == code, predicted == code
        with np.errstate(invalid="ignore"):
            rates = np.sum(called & member) / member.sum(), np.sum(~called & ~member) / np.sum(~member)
        found.append((*rates, auc(member, values)))
    sensitivity, specificity, area = np.mean(found, axis=0)
    balanced = (sensitivity + specificity) / 2 if y.dtype == bool else sensitivity
    return np.array([np.mean(predicted == y), sensitivity, specificity, balanced, area])


def merit(y: np.ndarray, score: np.ndarray) -> float:
    """Add balanced accuracy and AUC, for inner validation. The AUC steadies a choice that a few errors would make."""
    return float(metrics(y, score)[[_BALANCED, METRICS.index("auc")]].sum())


def mean_roc(result: OutOfFold, false_positive_rates: np.ndarray) -> np.ndarray:
    """The sensitivity at each rate, averaged over the repeats, and over several groups."""
    curves = (roc_curve(y, row)[:2] for y, score in result.contrasts() for row in score)
    return np.mean([np.interp(false_positive_rates, *curve) for curve in curves], axis=0)


def _corrected_variance(by_fold: np.ndarray, splits: Sequence[Split]) -> float:
    """Nadeau and Bengio's variance of the mean over folds."""
    known = by_fold[np.isfinite(by_fold)]
    if len(known) < 2:
        return 0.0
    test_per_train = np.mean([len(split.test) / len(split.train) for split in splits])
    return float(known.var(ddof=1) * (1 / len(known) + test_per_train))


def _independent_trials(result: OutOfFold, area: float) -> list[float]:
    """For each of METRICS, the binomial sample size of one test set. The AUC's is from Newcombe (2006), method 5."""
    size = len(result.y)
    positives = np.array([member.sum() for member, _ in result.contrasts()], float)
    negatives = size - positives
    groups = positives if len(positives) > 1 else np.r_[positives, negatives]
    shared = 1 + (size / 2 - 1) * ((1 - area) / (2 - area) + area / (1 + area))

    def of_mean(sizes: np.ndarray) -> float:
        return min(len(sizes) ** 2 / (1 / sizes).sum(), size) if sizes.all() else np.nan

    return [size, of_mean(positives), of_mean(negatives), of_mean(groups), np.mean(positives * negatives) / shared]


def _design_effects(result: OutOfFold) -> np.ndarray:
    """For each of METRICS, the factor by which families shrink its sample size."""
    if result.families is None:
        return np.ones(len(METRICS))
    y, contrasts = result.y, result.contrasts()
    members, right = np.array([member for member, _ in contrasts]), (result.predicted == y)[None]
    called = np.array([result.predicted == code for code in ([True] if y.dtype == bool else range(len(members)))])
    influences = [
        influence_on_means(right, np.ones((1, len(y)), bool)),
        influence_on_means(called, members),
        influence_on_means(~called, ~members),
        influence_on_means(right, y == np.unique(y)[:, None]),
        np.sum([influence_on_auc(member, score) for member, score in contrasts], axis=0),
    ]
    # The effect is estimated from the families, so it has their degrees of freedom (Korn and Graubard 1998).
    few = special.stdtrit(max(result.units - 1, 1), _UPPER) / special.stdtrit(len(y) - 1, _UPPER)
    return few**2 * np.array([design_effect(influence, result.families) for influence in influences])


def _wilson(share: float, trials: float) -> tuple[float, float]:
    spread = special.ndtri(_UPPER) ** 2 / trials
    centre, half = share + spread / 2, np.sqrt(spread * (share * (1 - share) + spread / 4))
    low, high = (centre - half) / (1 + spread), (centre + half) / (1 + spread)
    return float(np.clip(low, 0, share)), float(np.clip(high, share, 1))


def _share_intervals(result: OutOfFold, means: np.ndarray, variances: list[float]) -> Iterator[tuple[float, float]]:
    effective = _independent_trials(result, means[-1]) / _design_effects(result)
    for mean, variance, trials in zip(means, variances, effective, strict=True):
        yield _wilson(mean, mean * (1 - mean) / variance if variance * trials > mean * (1 - mean) > 0 else trials)


def _number_intervals(result: OutOfFold, means: np.ndarray, variances: list[float]) -> Iterator[tuple[float, float]]:
    """Fisher's interval for r. Those of 1 - r2 and the mean error are normal in their logarithms."""
    y, errors, (r, r2, mae) = result.y, result.score - result.y, means
    z, r = special.stdtrit(result.units - 1, _UPPER), np.clip(r, -1 + 1e-9, 1 - 1e-9)
    a, b = ((v - v.mean(-1, keepdims=True)) / np.maximum(v.std(-1, keepdims=True), 1e-300) for v in (y, result.score))
    size = len(y) / design_effect(a * b - r * (a**2 + b**2) / 2, result.families)
    half = z * np.sqrt(max(1 / max(size - 3, 1e-9), variances[0] / (1 - r**2) ** 2))
    yield np.tanh(np.arctanh(r) - half), np.tanh(np.arctanh(r) + half)

    def around(value: float, by_subject: np.ndarray, variance: float) -> np.ndarray:
        effect = design_effect(by_subject - by_subject.mean(axis=1, keepdims=True), result.families)
        error = np.sqrt(max(effect * by_subject.var(axis=1).mean() / max(len(y) - 1, 1), variance))
        return value * np.exp(np.array([-1, 1]) * min(z * error / max(value, 1e-12), 10))

    influence = (errors**2 - (1 - r2) * (y - y.mean()) ** 2) / (y.var() or np.nan)
    yield tuple(1 - around(1 - r2, influence, variances[1])[::-1])
    yield tuple(around(mae, np.abs(errors), variances[2]))


def summarise(result: OutOfFold) -> dict[str, float]:
    """Each metric, then its 95% interval as ``<metric>_low`` and ``<metric>_high``."""
    names, means = metric_names(result.y), result.means()
    summary = dict(zip(names, means.tolist(), strict=True))
    variances = [_corrected_variance(by_fold, result.splits) for by_fold in result.by_fold().T]
    intervals = (_number_intervals if is_number(result.y) else _share_intervals)(result, means, variances)
    for name, (low, high) in zip(names, intervals, strict=True):
        summary[f"{name}_low"], summary[f"{name}_high"] = float(low), float(high)
    return summary


def compare(first: OutOfFold, second: OutOfFold) -> dict[str, float]:
    """First minus second on the same splits, with its 95% interval and two-sided p.

    The difference is in balanced accuracy or, for a number, in mean absolute error.
    """
    y = first.y
    if is_number(y):
        gain, members = (np.abs(first.score - y) - np.abs(second.score - y)).mean(axis=0), np.ones((1, len(y)), bool)
        metric, least, limit = NUMBER_METRICS.index("mae"), 1e-12, np.inf
    else:
        gain = ((first.predicted == y).astype(float) - (second.predicted == y)).mean(axis=0)
        members = y == np.unique(y)[:, None]
        metric, least, limit = _BALANCED, 1 / len(y), 1.0  # A difference is never known to better than one subject.
    groups, effect = [gain[rows] for rows in members], design_effect(influence_on_means(gain, members), first.families)
    difference = float(np.mean([group.mean() for group in groups]))
    variance = max(
        _corrected_variance((first.by_fold() - second.by_fold())[:, metric], first.splits),
        effect * sum(group.var(ddof=1) / len(group) for group in groups) / len(groups) ** 2,
        least**2,
    )
    error, freedom = float(np.sqrt(variance)), min(len(first.splits), first.units) - 1
    half = float(special.stdtrit(freedom, _UPPER)) * error
    return {
        "difference": difference,
        "difference_low": max(difference - half, -limit),
        "difference_high": min(difference + half, limit),
        "p": float(2 * special.stdtr(freedom, -abs(difference) / error)),
    }
