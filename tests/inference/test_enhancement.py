import numpy as np
import pytest
import tfce
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage

from adpipe.inference.enhancement import Neighbourhood
from adpipe.shape.templates import template_surface


@given(st.integers(0, 1000), st.sampled_from([0, 1, 6]), st.floats(0.3, 1))
def test_voxels_are_enhanced_as_the_tfce_package_does_with_ties_zeros_and_holes(seed, digits, filled):
    rng = np.random.default_rng(seed)
    mask = rng.random((7, 8, 9)) < filled
    t = (8 * ndimage.gaussian_filter(rng.normal(size=mask.shape), 1)).round(digits) * mask
    expected = abs(tfce.tfce(t, connectivity=6, E=0.5, H=2))[mask]
    assert_allclose(Neighbourhood.of_voxels(mask).enhance(t[mask]), expected, rtol=1e-5, atol=1e-12)


def test_a_plateau_has_the_integral_of_the_definition():
    line = Neighbourhood.of_voxels(np.ones((6, 1, 1), bool))
    assert line.enhance(np.array([3, 3, 3, 3, -3, 0])) == pytest.approx([2 * 9] * 4 + [9, 0])


def test_vertices_are_enhanced_as_the_tfce_package_does():
    mesh = template_surface("amygdala_left")
    t = np.sin(mesh.vertices[:, 0] / 2) + np.random.default_rng(0).normal(size=len(mesh.vertices))
    expected = tfce.tfce(t, adjacency=tfce.adjacency_from_faces(mesh.faces + 1, len(t)), E=1, H=2)
    assert_allclose(Neighbourhood.of_mesh(mesh.faces, len(t)).enhance(t), abs(expected), rtol=1e-5)


@given(st.integers(0, 1000), st.floats(0, 1))
def test_clusters_are_scipys_for_each_sign(seed, filled):
    rng = np.random.default_rng(seed)
    signs = rng.choice([-1, 1], (5, 6, 4)) * (rng.random((5, 6, 4)) < filled)
    expected = set()
    for labels, count in (ndimage.label(signs == sign) for sign in (-1, 1)):
        expected |= {tuple(np.flatnonzero(labels == label + 1)) for label in range(count)}
    found = Neighbourhood.of_voxels(np.ones(signs.shape, bool)).clusters(signs.ravel())
    assert set(map(tuple, found)) == expected
