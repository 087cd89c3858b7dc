import numpy as np
from sklearn.datasets import make_circles
from sklearn.svm import SVC

from adpipe.learning.svm import gaussian_svm_scores, linear_svm_scores, svm_scores


def test_linear_svm_on_inner_products_equals_one_on_the_columns():
    truth, train, test = np.arange(60) % 3 == 0, np.arange(40), np.arange(40, 60)
    X = np.random.default_rng(0).normal(size=(60, 500)) + 0.4 * truth[:, None]
    X -= X[train].mean(axis=0)
    scores = linear_svm_scores([X @ X.T], train, truth[train], test, 0)
    expected = SVC(kernel="linear", C=1e3).fit(X[train], truth[train]).decision_function(X[test])
    assert np.corrcoef(scores, expected)[0, 1] > 0.99
    assert np.mean((scores > 0) == truth[test]) > 0.9


def test_unequal_groups_in_many_dimensions_are_not_all_sent_to_the_larger():
    truth, train, test = np.arange(200) % 3 == 0, np.arange(100), np.arange(100, 200)
    X = np.random.default_rng(0).normal(size=(200, 20_000)) + 0.07 * truth[:, None]
    X -= X[train].mean(axis=0)
    assert not SVC(kernel="linear", class_weight="balanced").fit(X[train], truth[train]).predict(X[test]).any()
    assert np.mean((linear_svm_scores([X @ X.T], train, truth[train], test, 0) > 0) == truth[test]) > 0.9


def test_each_cost_scores_as_its_own_fit_although_hard_margins_share_one():
    y, costs = np.arange(40) % 3 == 0, (10, 1, 0.1, 100, 0.01)
    X = np.random.default_rng(0).normal(size=(50, 100)) / 10
    inner, across = X[:40] @ X[:40].T, X[40:] @ X[:40].T
    found = list(svm_scores(inner, y, across, costs))
    assert found[3] is found[0]
    for cost, scores in zip(costs, found, strict=True):
        svm = SVC(C=cost, kernel="precomputed", class_weight="balanced").fit(inner, y)
        np.testing.assert_allclose(scores[0], svm.decision_function(across), atol=1e-9)


def test_gaussian_svm_separates_rings():
    X, y = make_circles(100, noise=0.05, factor=0.5, random_state=0)
    assert np.mean((gaussian_svm_scores(X[:60], y[:60] == 1, X[60:], 0) > 0) == y[60:]) > 0.95
