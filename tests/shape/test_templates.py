from typing import get_args

import numpy as np
import pytest
from nibabel.affines import from_matvec
from numpy.testing import assert_allclose
from scipy import ndimage
from scipy.spatial.transform import Rotation

from adpipe.atlases.template import ATLAS_IDS, load_atlas
from adpipe.config.shape import MatchingConfig, Structure
from adpipe.errors import ScanError
from adpipe.geometry.mesh import edge_ids, mean_gap_mm
from adpipe.geometry.volume import Grid, Volume, bounding_box
from adpipe.shape.labels import clean_structure, mask_surface
from adpipe.shape.templates import fit_structures, template_surface

NAMES, LEFT = get_args(Structure), "hippocampus_left"


def fit(labels, names=NAMES, **settings):
    return fit_structures(labels, names, MatchingConfig(**settings))


@pytest.fixture(scope="module")
def labels():
    atlas = load_atlas()
    data = sum(np.uint8(label) * (atlas.data == ATLAS_IDS[label]) for label in (17, 53, 18, 54))
    stretch = np.diag([0.9, 1.05, 0.9, 1])
    return atlas.with_data(data).cropped(bounding_box(data > 0, 12)).moved(stretch)


@pytest.fixture(scope="module")
def fits(labels):
    found, faults = fit(labels)
    assert not faults
    return found


@pytest.mark.parametrize("name", NAMES)
def test_each_template_is_a_sphere_on_its_own_side(name):
    mesh = template_surface(name)
    edges, ids = edge_ids(mesh)
    assert (np.bincount(ids) == 2).all()
    assert len(mesh.vertices) - len(edges) + len(mesh.faces) == 2
    assert mesh.volume_ml > 1
    assert (mesh.centre_mm[0] < 0) == name.endswith("left")


def test_the_fitted_surfaces_lie_on_the_labels(labels, fits):
    for name, found in fits.items():
        surface = template_surface(name).with_vertices(found.vertices).moved(found.to_scan)
        assert mean_gap_mm(surface, mask_surface(clean_structure(labels, name))) < 0.25
        assert surface.volume_ml == pytest.approx(found.volume_ml, rel=0.04)


def test_the_order_of_voxels_does_not_matter(labels, fits):
    reorder = np.array([[0, 0, -1, labels.grid.shape[0] - 1], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    data = labels.data[::-1].transpose(1, 2, 0)
    for name, found in fit(Volume(data, Grid(data.shape, labels.grid.affine @ reorder)))[0].items():
        assert_allclose(found.vertices, fits[name].vertices, atol=0.02)


@pytest.mark.parametrize("turn", [[0.4, 0.2, -0.3], [0, np.pi, 0], [2, 1, -1]])
@pytest.mark.parametrize("present", [(17, 53, 18, 54), (17,)])
def test_the_pose_of_the_head_does_not_matter(labels, fits, turn, present):
    posed = labels.moved(from_matvec(Rotation.from_rotvec(turn).as_matrix(), [40, -90, 300]))
    found = fit(posed.with_data(posed.data * np.isin(posed.data, present)))[0]
    assert len(found) == len(present)
    for name, each in found.items():
        assert np.linalg.norm(each.momenta - fits[name].momenta) < 0.6


def test_two_millimetre_labels_give_much_the_same_surface(labels, fits):
    data = labels.data[::2, ::2, ::2]
    coarse = fit(Volume(data, Grid(data.shape, labels.grid.affine @ np.diag([2, 2, 2, 1]))))[0]
    assert np.linalg.norm(coarse[LEFT].vertices - fits[LEFT].vertices, axis=1).mean() < 0.5


def test_islands_and_holes_do_not_reach_the_surface(labels, fits):
    data = labels.data.copy()
    data[ndimage.binary_erosion(data == 17, iterations=3)] = 0
    assert (data == 17).sum() < (labels.data == 17).sum() - 50
    data[:6, :6, :6] = data[-3, 5, 5] = 17
    assert_allclose(fit(labels.with_data(data), [LEFT])[0][LEFT].vertices, fits[LEFT].vertices, atol=1e-3)


def test_a_tail_behind_a_thin_gap_is_kept(labels):
    data = labels.data.copy()
    data[:, bounding_box(data == 17)[1].start + 10] = 0
    assert ndimage.label(data == 17)[1] > 1
    assert clean_structure(labels.with_data(data), LEFT).data.sum() >= (data == 17).sum()


def scattered(data):
    return np.where((np.indices(data.shape) % 3 == 0).all(axis=0) & (data == 0), 17, data)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data * (data != 17), "missing"),
        (lambda data: data[bounding_box(data == 17)[0].start + 3 :], "field of view"),
        (lambda data: np.where(ndimage.binary_erosion(data == 17, iterations=3), 17, data * (data != 17)), "volume"),
        (lambda data: np.where(ndimage.binary_dilation(data == 17, iterations=4) & (data == 0), 17, data), "volume"),
        (scattered, "scattered"),
    ],
)
def test_a_faulty_structure_fails_alone_with_the_cause(labels, damage, cause):
    data = damage(labels.data)
    found, faults = fit(Volume(data, Grid(data.shape, labels.grid.affine)), [LEFT, "amygdala_right"])
    assert list(found) == ["amygdala_right"]
    assert cause in faults[LEFT]


def test_an_unconverged_fit_is_a_fault(labels):
    assert "did not converge" in fit(labels, [LEFT], max_iterations=1)[1][LEFT]


def test_a_mirrored_or_coarse_image_is_refused(labels):
    with pytest.raises(ScanError, match="left and right are swapped"):
        fit(labels.moved(np.diag([-1, 1, 1, 1])))
    assert "voxels are 9.0 mm long" in fit(labels.moved(np.diag([1, 1, 10, 1])))[1][LEFT]
