from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.spatial.distance import cdist
from sklearn import metrics as reference

from adpipe.learning.scores import OutOfFold, compare, mean_roc, metrics, summarise
from adpipe.learning.splits import family_splits, repeated_splits

TRUTH = np.arange(60) < 24


def stable(score, repeats):
    return OutOfFold(TRUTH, np.tile(score, (repeats, 1)), repeated_splits(TRUTH, folds=3, repeats=repeats, seed=0))


def test_metrics_equal_scikit_learns_with_tied_scores():
    score = np.random.default_rng(0).integers(-2, 3, 60) + TRUTH
    expected = [
        reference.accuracy_score(TRUTH, score > 0),
        reference.recall_score(TRUTH, score > 0),
        reference.recall_score(~TRUTH, score <= 0),
        reference.balanced_accuracy_score(TRUTH, score > 0),
        reference.roc_auc_score(TRUTH, score),
    ]
    assert_allclose(metrics(TRUTH, score), expected)


def test_a_perfect_result_has_the_wilson_interval_of_its_subjects():
    summary = summarise(stable(TRUTH - 0.5, 50))
    assert summary["accuracy_low"] == pytest.approx(stats.binomtest(60, 60).proportion_ci(method="wilson").low)
    assert summary["sensitivity_low"] == pytest.approx(stats.binomtest(24, 24).proportion_ci(method="wilson").low)
    assert summary["auc_low"] < summary["auc"] == summary["auc_high"] == 1


def test_repeats_do_not_shrink_the_interval_away():
    summary = summarise(stable(np.random.default_rng(0).normal(size=60) + 2 * TRUTH - 1, 100))
    assert summary["accuracy_high"] - summary["accuracy_low"] > 0.15


def test_intervals_cover_chance_and_equal_classifiers_seldom_differ():
    rng, splits = np.random.default_rng(0), repeated_splits(TRUTH, folds=3, repeats=5, seed=0)

    def on_noise():
        X = rng.normal(size=(60, 3))
        fits = (TRUTH[s.train][cdist(X[s.test], X[s.train]).argmin(axis=1)] - 0.5 for s in splits)
        return OutOfFold.gather(TRUTH, splits, list(fits))

    results = [on_noise() for _ in range(60)]
    assert (
        np.mean([s["balanced_accuracy_low"] < 0.5 < s["balanced_accuracy_high"] for s in map(summarise, results)]) > 0.9
    )
    assert np.mean([compare(a, b)["p"] < 0.05 for a, b in pairwise(results)]) < 0.1


def test_comparison_finds_a_real_gap_and_no_gap_between_twins():
    good, guess = stable(TRUTH - 0.5, 10), stable(np.arange(60) % 2 - 0.5, 10)
    assert compare(good, guess)["difference"] == pytest.approx(0.5)
    assert compare(good, guess)["p"] < 0.001
    assert compare(good, good)["p"] == 1


def test_area_under_the_mean_roc_is_the_auc():
    result, rates = stable(np.random.default_rng(0).normal(size=60) + TRUTH, 2), np.linspace(0, 1, 2001)
    assert np.trapezoid(mean_roc(result, rates), rates) == pytest.approx(summarise(result)["auc"], abs=1e-3)


def test_several_groups_and_a_number_match_scikit_learn():
    rng, y = np.random.default_rng(0), np.arange(70) % 7 % 3
    score = special.softmax(rng.normal(size=(70, 3)) + np.eye(3)[y], axis=1)
    expected = (
        reference.balanced_accuracy_score(y, score.argmax(axis=1)),
        reference.roc_auc_score(y, score, multi_class="ovr"),
    )
    assert metrics(y, score)[3:] == pytest.approx(expected)
    true, predicted = y + score[:, 0], y + score[:, 1]
    expected = (
        stats.pearsonr(true, predicted)[0],
        reference.r2_score(true, predicted),
        reference.mean_absolute_error(true, predicted),
    )
    assert metrics(true, predicted) == pytest.approx(expected)


def test_a_numbers_intervals_cover_the_truth():
    rng, truth, covered = np.random.default_rng(0), {"r": 0.6, "r2": 0.36, "mae": 0.8 * np.sqrt(2 / np.pi)}, []
    for signal, noise in rng.normal(size=(400, 2, 80)):
        summary = summarise(OutOfFold(0.6 * signal + 0.8 * noise, 0.6 * signal[None], []))
        covered.append([summary[f"{name}_low"] < value < summary[f"{name}_high"] for name, value in truth.items()])
    assert np.mean(covered, axis=0) == pytest.approx([0.95] * 3, abs=0.035)


@pytest.mark.parametrize("kind", ["two", "three", "number"])
def test_a_copy_of_each_person_narrows_no_interval(kind):
    rng, codes = np.random.default_rng(0), np.arange(90) % 3
    y = {"two": codes == 0, "three": codes, "number": rng.normal(size=90)}[kind]
    signal = np.eye(3)[codes] if kind == "three" else y - 0.5

    def widths(rows, families):
        splits = family_splits(np.zeros(len(rows)), rows, folds=30, repeats=1, seed=0)
        first, second = (OutOfFold(y[rows], score[None, rows], [], families) for score in scores)
        found = summarise(first) | compare(*(replace(each, splits=splits) for each in (first, second)))
        return np.array([found[name[:-3] + "high"] - found[name] for name in found if name.endswith("_low")])

    scores, twice = signal + rng.normal(0, 0.7, (2, *signal.shape)), np.arange(180) // 2
    once = widths(np.arange(90), None)
    assert_allclose(widths(twice, twice), once, rtol=0.03)
    assert np.all(widths(twice, None)[:-1] < 0.75 * once[:-1])


def test_relatives_whose_errors_differ_cost_little_unless_nobody_errs():
    y, families = np.arange(600) < 300, np.arange(600) // 3
    noisy = y - 0.5 + np.random.default_rng(0).normal(size=600)
    for score, low, high in ((noisy, 1, 1.1), (y - 0.5, 2.9, 3.1)):
        related, unrelated = (summarise(OutOfFold(y, score[None], [], each)) for each in (families, None))
        ratio = (related["accuracy_high"] - related["accuracy_low"]) / (
            unrelated["accuracy_high"] - unrelated["accuracy_low"]
        )
        assert low <= ratio < high
