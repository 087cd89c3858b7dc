import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from adpipe.learning.by_dimension import score_dimensions

TRUTH = np.arange(200) % 2 == 0
DATA = np.random.default_rng(0).normal(size=(200, 12)) + TRUTH[:, None] * np.linspace(1, 0, 12)
TRAIN, TEST, Y = DATA[:140], DATA[140:], TRUTH[:140]
DIMENSIONS = np.array([1, 4, 12])


def scores(name):
    return zip(DIMENSIONS, score_dimensions(name, TRAIN, Y, TEST, DIMENSIONS, 0), strict=True)


def test_lda_equals_scikit_learns_at_every_dimension():
    for d, found in scores("lda"):
        expected = LinearDiscriminantAnalysis(solver="lsqr").fit(TRAIN[:, :d], Y).decision_function(TEST[:, :d])
        assert_allclose(found, expected * 138 / 140, atol=1e-4)  # scikit-learn divides by n, not n - 2.


@pytest.mark.parametrize("k", [30, 60])
def test_nearest_neighbours_equal_scikit_learns(k):
    for d, found in scores(f"{k}-nn"):
        assert_allclose(found + 0.5, KNeighborsClassifier(k).fit(TRAIN[:, :d], Y).predict_proba(TEST[:, :d])[:, 1])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_svms_equal_scikit_learns(kernel):
    for d, found in scores(f"svm-{kernel}"):
        unit = np.sqrt(TRAIN[:, :d].var(axis=0).sum())
        expected = SVC(kernel=kernel, gamma=0.5).fit(TRAIN[:, :d] / unit, Y).decision_function(TEST[:, :d] / unit)
        assert_allclose(found, expected, atol=0.02)


def test_the_forest_votes_like_scikit_learns():
    for d, found in list(scores("random-forest"))[1:]:
        expected = RandomForestClassifier(200, random_state=0).fit(TRAIN[:, :d], Y).predict_proba(TEST[:, :d])[:, 1]
        assert abs(found + 0.5 - expected).mean() < 0.05


@pytest.mark.parametrize("name", ["lda", "random-forest", "svm-linear", "svm-rbf", "30-nn"])
def test_a_small_group_is_not_outvoted(name):
    rows = ~Y | (np.arange(140) % 8 == 0)
    predicted = score_dimensions(name, TRAIN[rows], Y[rows], TEST, np.array([4]), 0)[0] > 0
    assert predicted[TRUTH[140:]].mean() > 0.45
