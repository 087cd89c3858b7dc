import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import apply_affine, from_matvec
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.spatial.transform import Rotation

from adpipe.geometry.displacement import Displacement
from adpipe.geometry.sampling import along_axes, downsample, gradient, inside, sample, smooth
from adpipe.geometry.volume import Grid, Volume, contiguous

seeds = st.integers(0, 10**6)


def oblique_grid(rng, shape=(9, 10, 11)):
    axes = Rotation.random(random_state=rng).as_matrix() * rng.uniform(0.6, 2.5, 3) * rng.choice([-1, 1], 3)
    return Grid(shape, from_matvec(axes, rng.uniform(-100, 100, 3)))


@given(seeds)
def test_sampling_equals_scipy(seed):
    rng = np.random.default_rng(seed)
    grid = oblique_grid(rng)
    volume, voxels = Volume(rng.random(grid.shape), grid), rng.uniform(-2, 12, (50, 3))
    points_mm = apply_affine(grid.affine, voxels)
    for order in (0, 1):
        expected = ndimage.map_coordinates(volume.data, voxels.T, order=order, mode="nearest")
        assert_allclose(sample(volume, points_mm, nearest=order == 0), expected, atol=1e-3)
    assert_array_equal(inside(grid, points_mm), ((voxels > -0.5) & (voxels < np.array(grid.shape) - 0.5)).all(1))


@given(seeds)
def test_a_ramp_keeps_its_slope_and_place_when_downsampled(seed):
    rng = np.random.default_rng(seed)
    grid, slope = oblique_grid(rng, (40, 41, 42)), rng.normal(size=3)
    ramp = Volume(grid.points_mm() @ slope, grid)
    assert_allclose(gradient(ramp), np.broadcast_to(slope, (*grid.shape, 3)), atol=1e-3)
    small = downsample(ramp, 3, 2)
    centre_mm = apply_affine(grid.affine, [20, 20, 20])
    assert_allclose(sample(small, centre_mm), centre_mm @ slope, atol=0.02)


@given(seeds)
def test_an_enclosing_grid_holds_every_voxel(seed):
    grid = oblique_grid(np.random.default_rng(seed))
    assert inside(grid.enclosing(2), grid.points_mm()).all()


@given(seeds)
def test_jacobian_of_a_linear_map_is_its_determinant(seed):
    rng = np.random.default_rng(seed)
    grid, matrix = oblique_grid(rng), np.eye(3) + rng.normal(0, 0.2, (3, 3))
    field = Displacement.leading_to(grid.points_mm() @ matrix.T, grid)
    assert_allclose(field.jacobian().data, np.linalg.det(matrix), atol=1e-3)


def swirl(seed, size_mm):
    rng = np.random.default_rng(seed)
    grid = oblique_grid(rng, (30, 30, 30))
    velocity = ndimage.gaussian_filter(rng.normal(size=(*grid.shape, 3)), (4, 4, 4, 0), mode="wrap")
    return Displacement((velocity * size_mm / velocity.std()).astype("f4"), grid)


@given(seeds)
def test_origins_invert_the_map(seed):
    flow = swirl(seed, 1).exponential()
    points_mm = flow.grid.points_mm()[8:-8:2, 8:-8:2, 8:-8:2]
    assert_allclose(flow.origins_mm(flow(points_mm)), points_mm, atol=0.05)


def test_unfolding_removes_a_fold_and_leaves_the_rest():
    field = swirl(0, 0.2)
    field.data[15, 15, 15] += 8 * field.grid.affine[:3, 0]
    assert field.jacobian().data.min() < 0
    mended = field.unfolded(0.05)
    assert mended.jacobian().data.min() >= 0.05
    assert_array_equal(mended.data[:10], field.data[:10])


def test_smoothing_equals_scipy_away_from_the_faces():
    rng = np.random.default_rng(0)
    volume = Volume(rng.random((30, 31, 32, 2)), Grid((30, 31, 32), np.diag([-1.0, 2, 1.5, 1])))
    expected = ndimage.gaussian_filter(volume.data, (2, 0, 1, 0))
    assert_allclose(smooth(volume, np.array([2, 0, 1.5])).data[9:-9, :, 5:-5], expected[9:-9, :, 5:-5], atol=1e-4)


@given(
    st.permutations(range(3)), st.lists(st.integers(1, 5), min_size=3, max_size=4), st.sampled_from("CF"), st.booleans()
)
def test_any_layout_becomes_contiguous_with_its_values(axes, shape, order, flipped):
    data = np.arange(np.prod(shape)).reshape(shape).transpose(*axes, *range(3, len(shape)))[:: -1 if flipped else 1]
    result = contiguous(data, order, "f4")
    assert result.flags[f"{order}_CONTIGUOUS"] and result.dtype == "f4"
    assert np.array_equal(result, data)


@given(seeds, st.sampled_from([(1, 5, 4), (2, 1, 3), (3, 4, 1)]), st.integers(1, 9))
def test_sampling_of_thin_grids_and_many_channels_equals_scipy(seed, shape, channels):
    rng = np.random.default_rng(seed)
    data, voxels = rng.random((*shape, channels)), rng.uniform(-2, 6, (600, 3))  # More points than a batch.
    expected = [ndimage.map_coordinates(each, voxels.T, order=1, mode="nearest") for each in np.moveaxis(data, 3, 0)]
    assert_allclose(sample(Volume(data, Grid(shape, np.eye(4))), voxels).T, expected, atol=1e-5)


@given(seeds, st.integers(1, 5), st.integers(0, 60))
def test_products_along_axes_equal_einsum_whatever_the_band(seed, channels, band):
    rng = np.random.default_rng(seed)
    old, new = rng.permutation([3, 9, 70]), rng.integers(1, 80, 3)
    matrices = [np.tril(np.triu(rng.normal(size=size), -band), band) for size in zip(new, old, strict=True)]
    values = rng.normal(size=(*old, channels))
    expected = np.einsum("ai,bj,ck,ijkm->abcm", *matrices, values, optimize=True)
    assert_allclose(along_axes(matrices, values), expected, atol=1e-9)
