"""Diseased and damaged copies of a simulated head give the right volumes, or are refused for the right cause."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from adpipe.config.imaging import SegmentationConfig
from adpipe.errors import ScanError
from adpipe.geometry.sampling import smooth
from adpipe.geometry.volume import move
from adpipe.imaging.affine import align_template
from adpipe.imaging.anatomy import analyse_scan
from adpipe.imaging.conditioning import condition
from adpipe.imaging.quality import assess, require_plausible, require_usable
from adpipe.imaging.segmentation import find_cranium
from adpipe.imaging.structures import fullest_voxels


def measures_of(scan):
    return analyse_scan(scan, None, SegmentationConfig()).measures


def quality_of(scan):
    return assess(find_cranium(scan, bias_cutoff_mm=40))


@pytest.fixture(scope="module")
def white(head, anatomy):
    return np.median(head.data[anatomy.wm.data > 0.9])


@pytest.mark.parametrize("scales", [(0.78, 0.78, 0.78), (1.15, 1.15, 1.15), (0.85, 1.15, 1), (1.15, 1, 0.85)])
def test_the_affine_follows_a_head_of_any_size_with_a_bright_scalp(head, anatomy, scales):
    is_scalp = (smooth(anatomy.brain_mask, 3).data < 0.02) & (head.data > 300)
    scan = condition(head.with_data(np.where(is_scalp, 3.0 * head.data, head.data)))
    change = from_matvec(Rotation.from_euler("x", 20, degrees=True).as_matrix() @ np.diag(scales), [30, 0, -40])
    corners_mm = 60 * np.vstack([np.eye(3), -np.eye(3)])
    expected_mm = move(change @ align_template(condition(head)), corners_mm)
    assert_allclose(move(align_template(scan.moved(change)), corners_mm), expected_mm, atol=3)


def test_strong_shading_and_a_noisy_background_change_no_volume(head, anatomy, white):
    radii_mm = np.linalg.norm(head.grid.points_mm() - [0, -18, 10], axis=-1)
    shaded = head.data * (0.45 + 0.75 * np.exp(-0.5 * (radii_mm / 50) ** 2))
    noise = np.random.default_rng(0).uniform(0, 1.3 * white, head.grid.shape)
    measures = measures_of(head.with_data(np.where(head.data < 0.1 * white, noise, shaded)))
    for name in ("tiv_ml", "gm_ml", "wm_ml", "hippocampus_left_ml"):
        assert_allclose(measures[name], anatomy.measures[name], rtol=0.04)


def test_a_cavity_and_half_a_hippocampus_cost_what_they_replaced(head, anatomy):
    x, y, z = np.moveaxis(head.grid.points_mm(), -1, 0)
    stroke = (((x - 40) / 20) ** 2 + ((y + 10) / 35) ** 2 + ((z - 35) / 18) ** 2 < 1) & anatomy.brain_mask.data
    left, height_mm = anatomy.structures.data == 17, z - 0.7 * x + 0.6 * y
    half = left & (height_mm > np.median(height_mm[left]))
    measures = measures_of(
        head.with_data(np.where(stroke | half, np.median(head.data[anatomy.structures.data == 4]), head.data))
    )
    expected = {name: anatomy.measures[name] for name in ("tiv_ml", "hippocampus_right_ml")}
    for name in ("gm", "wm"):
        expected[f"{name}_ml"] = getattr(anatomy, name).data[~stroke].sum() * head.grid.voxel_ml
    assert_allclose([measures[name] for name in expected], list(expected.values()), rtol=0.03)
    assert measures["hippocampus_left_ml"] / anatomy.measures["hippocampus_left_ml"] == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("damage", ["clipped", "set to zero", "field of view"])
def test_a_ruined_scan_is_refused_for_its_cause(head, anatomy, white, damage):
    facewards = head.grid.points_mm() @ np.array([0, 0.8, -0.6])
    scans = {
        "clipped": head.with_data(np.minimum(head.data, 0.9 * white)),
        "set to zero": head.with_data(head.data * (facewards < np.percentile(facewards[anatomy.brain_mask.data], 95))),
        "field of view": head.cropped(np.s_[0:93, 0:113, 0:68]),
    }
    with pytest.raises(ScanError, match=damage):
        require_usable(quality_of(scans[damage]))


def test_thick_slices_and_blur_lower_the_quality_although_they_hide_noise(head):
    noisy = head.with_data(np.abs(head.data + np.random.default_rng(0).normal(0, 30, head.grid.shape)))
    sharp = quality_of(noisy)
    for sigma_mm in ([0, 0, 2], [1.2, 1.2, 1.2]):
        blurred = quality_of(smooth(noisy, np.array(sigma_mm)))
        assert blurred.noise_pct < sharp.noise_pct
        assert blurred.overall < sharp.overall


@pytest.mark.parametrize(
    ("wrong", "finding"),
    [({"gm_ml": 950, "wm_ml": 150}, "grey matter"), ({"tiv_ml": 1120}, "cavity"), ({"outside_ml": 90}, "outside")],
)
def test_volumes_that_no_head_has_are_refused(wrong, finding):
    usual = {"gm_ml": 650, "wm_ml": 450, "tiv_ml": 1450, "outside_ml": 5}
    require_plausible(**usual)
    with pytest.raises(ScanError, match=finding):
        require_plausible(**usual | wrong)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=50))
def test_a_label_has_the_volume_of_its_shares_and_takes_the_fullest(shares):
    shares = np.array(shares)
    mask = fullest_voxels(shares)
    assert abs(mask.sum() - shares.sum()) <= 0.5
    assert shares[mask].min(initial=1) >= shares[~mask].max(initial=0)
