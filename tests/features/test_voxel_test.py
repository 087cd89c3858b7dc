import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from adpipe.features.voxel_test import NO_EVIDENCE_P, VoxelTest, voxel_p_values

TRUTH, ROWS = np.arange(30) < 13, np.arange(5, 35)


def maps():
    return np.random.default_rng(0).normal(100, 0.1, (40, 5000)).astype("f4")


def p_values(X, *test):
    return voxel_p_values(X, [VoxelTest(*test)])[0]


def test_equals_students_t_test_even_far_from_zero():
    X = maps()[ROWS].astype(float)
    expected = stats.ttest_ind(X[TRUTH], X[~TRUTH]).pvalue
    assert_allclose(p_values(maps(), ROWS, TRUTH, np.empty((30, 0))), expected, rtol=2e-3)


def test_with_covariates_equals_the_f_test_of_nested_models():
    nuisance = np.random.default_rng(1).normal(70, 8, (30, 2)) + 5 * TRUTH[:, None]
    reduced = np.column_stack([np.ones(30), nuisance])
    without, full = (
        np.linalg.lstsq(design, maps()[ROWS].astype(float))[1] for design in (reduced, np.c_[reduced, TRUTH])
    )
    assert_allclose(p_values(maps(), ROWS, TRUTH, nuisance), stats.f.sf((without / full - 1) * 26, 1, 26), rtol=2e-3)


def test_a_constant_voxel_is_no_evidence_and_a_perfect_one_is_certain():
    X = maps()
    X[:, 0], X[ROWS, 1] = 7, TRUTH
    p = p_values(X, ROWS, TRUTH, np.empty((30, 0)))
    assert p[0] == NO_EVIDENCE_P
    assert 0 <= p[1] < 1e-15


def test_a_test_is_the_same_beside_others_and_whatever_the_other_rows_hold():
    X, other = maps(), VoxelTest(np.arange(39), np.arange(39) % 3, np.arange(39.0)[:, None])
    together = voxel_p_values(X, [other, VoxelTest(ROWS, TRUTH, np.empty((30, 0)))])
    assert np.array_equal(together[0], p_values(X, *other))
    X[:5] = X[35:] = 1e9
    assert np.array_equal(together[1], p_values(X, ROWS, TRUTH, np.empty((30, 0))))
