import numpy as np
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from adpipe.learning.voting import choose_share, local_mean_distances

CODES = np.arange(200) % 2


def test_the_rule_runs_from_the_nearest_neighbour_to_the_centroid():
    rng = np.random.default_rng(0)
    X, queries = rng.normal(size=(200, 4)), rng.normal(size=(7, 4))
    nearest, whole = local_mean_distances(queries, X, CODES, [0, 1])
    for code in (0, 1):
        assert_allclose(nearest[:, code], cdist(queries, X[code == CODES], "sqeuclidean").min(axis=1))
        assert_allclose(whole[:, code], ((queries - X[code == CODES].mean(axis=0)) ** 2).sum(axis=1))


def test_many_vote_where_groups_overlap_and_few_where_the_boundary_bends():
    X = np.random.default_rng(0).normal(size=(200, 4))
    assert choose_share(X + 0.5 * CODES[:, None], CODES) == 1
    assert choose_share(X, (X[:, 0] * X[:, 1] > 0).astype(int)) <= 0.2


def test_a_twin_does_not_vote():
    X, codes = np.tile(np.random.default_rng(0).normal(size=(200, 4)) + 0.5 * CODES[:, None], (2, 1)), np.tile(CODES, 2)
    assert choose_share(X, codes) == 0 and choose_share(X, codes, np.arange(400) % 200) == 1
