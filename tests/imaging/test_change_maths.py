import numpy as np
import pytest
from nibabel.affines import from_matvec
from numpy.testing import assert_allclose
from scipy import ndimage
from scipy.spatial.transform import Rotation

from adpipe.geometry.volume import Grid, Volume, box_grid, move
from adpipe.imaging.atrophy import swelling
from adpipe.imaging.distortion import cubics, harmonic_cubics
from adpipe.imaging.regression import SmoothRegression, regress
from adpipe.imaging.spline import AXIS_PAIRS, CURVATURES, SLOPES, VALUE, diffuse, sample_spline


@pytest.mark.parametrize("seed", range(5))
def test_spline_and_its_derivatives_equal_scipys_on_any_grid(seed):
    rng = np.random.default_rng(seed)
    axes = Rotation.random(random_state=seed).as_matrix() * rng.uniform(0.7, 3, 3)
    volume = Volume(rng.random((9, 10, 11), "f4"), Grid((9, 10, 11), from_matvec(axes, rng.normal(0, 5, 3))))
    points_mm = move(volume.grid.affine, rng.uniform(1.5, 6.5, (50, 3)))
    to_voxels, steps = np.linalg.inv(volume.grid.affine), 1e-3 * np.eye(3)

    def scipys(offset_mm):
        voxels = (points_mm + offset_mm) @ to_voxels[:3, :3].T + to_voxels[:3, 3]
        return ndimage.map_coordinates(volume.data.astype("f8"), voxels.T, prefilter=False)

    def slope(axis, offset_mm=0):
        return (scipys(offset_mm + steps[axis]) - scipys(offset_mm - steps[axis])) / 2e-3

    found = sample_spline(volume, points_mm)
    assert_allclose(found[:, VALUE], scipys(0), atol=1e-5)
    assert_allclose(found[:, SLOPES].T, [slope(axis) for axis in range(3)], atol=1e-4)
    curvatures = [(slope(a, steps[b]) - slope(a, -steps[b])) / 2e-3 for a, b in AXIS_PAIRS]
    assert_allclose(found[:, CURVATURES].T, curvatures, atol=3e-3)


def test_diffusion_has_the_variance_asked_for_however_small():
    grid = box_grid(np.full(3, -20), np.full(3, 20), 2)
    points_mm = grid.points_mm()
    blurred = diffuse(Volume(~points_mm.any(-1), grid), np.array([0.02, 0.5, 6]))
    assert_allclose(np.tensordot(blurred.data, points_mm**2, 3), [0.02, 0.5, 6], rtol=0.01)


def test_harmonic_cubics_have_no_laplacian_and_hold_a_gradient_coils_distortion():
    points_mm = np.random.default_rng(0).uniform(-70, 70, (200, 3)).astype("f4")

    def harmonics(at_mm):
        return cubics(at_mm) @ harmonic_cubics()

    around = sum(harmonics(points_mm + step) + harmonics(points_mm - step) for step in 30 * np.eye(3, dtype="f4"))
    assert_allclose(around, 6 * harmonics(points_mm), atol=1e-4)
    x, y, z = points_mm.T / 70
    coil = z * (2 * z**2 - 3 * x**2 - 3 * y**2)
    assert_allclose(harmonics(points_mm) @ np.linalg.lstsq(harmonics(points_mm), coil)[0], coil, atol=1e-3)


def test_regression_equals_numpys_over_many_rows_and_survives_an_empty_regressor():
    rng = np.random.default_rng(0)
    regressors = (rng.normal(1, 1, (5, 300_000)) * [[1], [100], [0.01], [1], [0]]).astype("f4")
    targets = (rng.normal(size=(2, 5)) / [1, 100, 0.01, 1, 1] @ regressors + rng.normal(size=300_000)).astype("f4")
    expected = np.linalg.lstsq(regressors.T.astype("f8"), targets.T.astype("f8"))[0].T
    assert_allclose(regress(regressors, targets), expected, rtol=1e-3, atol=1e-9)


def test_swelling_moves_as_around_a_growing_ball():
    grid = box_grid(np.full(3, -45), np.full(3, 45), 1.5)
    points_mm = grid.points_mm()
    radius_mm = np.linalg.norm(points_mm, axis=-1)
    ball, shell = np.clip(0.5 + (10 - radius_mm) / 3, 0, 1), (radius_mm > 34) & (radius_mm < 42)
    between = (radius_mm > 14) & (radius_mm < 28)
    gauss = ball.sum() * 1.5**3 * points_mm[between] / (4 * np.pi * radius_mm[between, None] ** 3)
    assert_allclose(swelling(grid, ball, shell)[between], gauss, atol=0.03)


def test_regression_tells_a_smooth_amount_from_constant_ones():
    rng, grid = np.random.default_rng(0), box_grid(np.zeros(3), np.array([90, 100, 80]), 3)
    region = np.linalg.norm(grid.points_mm() - 45, axis=-1) < 35
    x, y, z = grid.points_mm()[region].T
    amount = 1 + x / 200 + 0.2 * np.sin(y / 40) * np.cos(z / 50)
    fields, constants = rng.uniform(0.2, 1, (1, len(x))).astype("f4"), rng.random((2, len(x)), "f4")
    constants = np.vstack([constants, 0 * constants[:1]])  # An empty regressor does no harm.
    noise = 0.01 * rng.standard_normal(len(x), "f4")
    regression = SmoothRegression(grid, region, fields, constants, cutoff_mm=30)
    target = amount * fields[0] + 2 * constants[0] - constants[1] + noise
    fit = regression.fit(target)
    assert_allclose(regression.constant_amounts(fit), [2, -1, 0], atol=0.005)
    assert_allclose(regression.field_amount(fit, 0)[region], amount, atol=0.03)
    assert np.corrcoef(regression.residuals(target), noise)[0, 1] > 0.97
