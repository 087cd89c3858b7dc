import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from adpipe.learning.classifiers import neighbour_scores
from adpipe.learning.neighbours import class_distances


@pytest.mark.parametrize("classes", [2, 4])
def test_distances_are_exact_far_from_the_origin(classes):
    rng = np.random.default_rng(0)
    X, queries, y = rng.normal(1e6, size=(80, 3)), rng.normal(1e6, size=(700, 3)), rng.integers(classes, size=80)
    expected = np.transpose([cdist(queries, X[y == code]).min(axis=1) for code in range(classes)])
    assert_allclose(class_distances(queries, X, y), expected, rtol=1e-12)


def test_score_is_the_ratio_of_distances_and_positive_for_the_second_class():
    scores = neighbour_scores(np.array([[4.0], [0.0]]), np.array([True, False]), np.array([[0.0], [1], [2], [3], [8]]))
    assert_allclose(scores, [-1, -0.5, 0, 0.5, 1 / 3])


def test_a_sample_in_both_classes_scores_zero():
    assert neighbour_scores(np.ones((2, 1)), np.array([False, True]), np.ones((1, 1))) == 0
