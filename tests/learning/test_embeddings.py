import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.decomposition import PCA
from sklearn.manifold import Isomap

from adpipe.learning.embeddings import embed

TRAIN, TEST = np.arange(60), np.arange(60, 70)


def points(columns):
    return np.random.default_rng(0).normal(size=(70, columns)) / np.arange(1, columns + 1)


def assert_equal_but_for_signs(found, expected):
    signs = np.sign(np.sum(found[0] * expected[0], axis=0))
    assert_allclose(np.vstack(found) * signs, np.vstack(expected), atol=1e-7)


@pytest.mark.parametrize("columns", [8, 100])
def test_pca_and_mds_of_euclidean_distances_equal_scikit_learns_pca(columns):
    data = points(columns)
    reference = PCA(5, svd_solver="full").fit(data[TRAIN])
    expected = reference.transform(data[TRAIN]), reference.transform(data[TEST])
    assert_equal_but_for_signs(embed("pca", data @ data.T, TRAIN, TEST, 5, 10), expected)
    assert_equal_but_for_signs(embed("mds", cdist(data, data), TRAIN, TEST, 5, 10), expected)


def test_isomap_equals_scikit_learns_on_the_training_fold():
    data = points(8)
    found, expected = embed("isomap", cdist(data, data), TRAIN, TEST, 3, 10), Isomap(n_neighbors=10, n_components=3)
    assert_equal_but_for_signs(found[:1], [expected.fit_transform(data[TRAIN])])


@pytest.mark.parametrize("kind", ["isomap", "laplacian"])
def test_a_spiral_is_unrolled_for_training_and_test_points_alike(kind):
    angle = np.random.default_rng(0).permutation(np.sqrt(np.linspace(16, 144, 70)))
    data = angle[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    first = np.vstack(embed(kind, cdist(data, data), TRAIN, TEST, 1, 4))
    assert abs(spearmanr(first, angle).statistic) > 0.99


@pytest.mark.parametrize("kind", ["mds", "isomap", "laplacian"])
def test_far_clusters_and_duplicates_give_finite_coordinates(kind):
    data = points(8) + 1000 * (np.arange(70) % 2)[:, None]
    data[2], data[-1] = data[0], 1e5
    train, test = embed(kind, cdist(data, data), TRAIN, TEST, 5, 5)
    assert np.isfinite(np.r_[train, test]).all()
    assert abs(np.corrcoef(train[:, 0], TRAIN % 2)[0, 1]) > 0.95
