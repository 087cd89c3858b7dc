import tempfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import fft, ndimage

from adpipe.atlases.template import MAP_GRID
from adpipe.config.imaging import LongitudinalConfig, SegmentationConfig
from adpipe.errors import PairError
from adpipe.geometry.displacement import Displacement
from adpipe.imaging.change import measure_change
from adpipe.imaging.comparison import REGIONS, compare_visits
from adpipe.imaging.mismatch import MismatchError
from adpipe.imaging.simulate import Atrophy, simulate_scan, true_template_mm
from adpipe.imaging.spline import diffuse
from adpipe.imaging.survey import Survey
from adpipe.imaging.visits import open_visit
from adpipe.workflows.images import read_arrays, write_arrays

BRAIN, HIPPOCAMPUS = "brain_change_pct_per_year", "hippocampus_change_pct_per_year"
PLANTED = Atrophy(-0.08, 0.12)
FAST = LongitudinalConfig(method="gauss-newton")


@pytest.fixture(scope="module")
def later():
    return simulate_scan(person=1, visit=1, atrophy=PLANTED)


@pytest.fixture(scope="module")
def measure(anatomy):
    def run(baseline, followup, method="gauss-newton", masks=(None, None), survey=None):
        return measure_change(
            baseline,
            followup,
            masks=masks,
            structures=anatomy.structures,
            template_to_scan=anatomy.template_to_scan,
            survey=survey,
            interval_years=2,
            config=LongitudinalConfig(method=method),
            segmentation=SegmentationConfig(),
        )

    return run


@pytest.fixture(scope="module")
def change(measure, head, later):
    return measure(head, later)


@pytest.fixture(scope="module")
def true_pct(anatomy, head):
    """The planted change of each structure as adpipe outlines it, over the whole interval."""

    def log_sizes(atrophy):
        to_template = Displacement.leading_to(true_template_mm(person=1, visit=0, atrophy=atrophy), head.grid)
        return -100 * np.log(to_template.jacobian().data)

    pct = log_sizes(PLANTED) - log_sizes(Atrophy())
    return {name: pct[np.isin(anatomy.structures.data, labels)].mean() for name, labels in REGIONS.items()}


def assert_finds_the_planted_change(change, anatomy, true_pct):
    labels = anatomy.template_to_scan.pull(anatomy.structures, MAP_GRID, nearest=True).data
    for name in ("hippocampus", "ventricle"):
        rate = change.measures[f"{name}_change_pct_per_year"]
        assert_allclose(2 * rate, true_pct[name], rtol=0.15)
        assert_allclose(100 * change.log_jacobian.data[np.isin(labels, REGIONS[name])].mean(), rate, rtol=0.15)


def test_gauss_newton_finds_the_planted_change(change, anatomy, true_pct):
    assert_finds_the_planted_change(change, anatomy, true_pct)
    length = change.displacement.with_data(np.linalg.norm(change.displacement.data, axis=-1))
    brain = anatomy.gm_warped.data > 0.5
    assert_allclose(
        anatomy.template_to_scan.pull(length, MAP_GRID).data[brain].mean() / 2,
        change.magnitude.data[brain].mean(),
        rtol=0.1,
    )


def test_ants_finds_it_too_under_a_pbs_tmpdir_and_leaves_no_files(
    measure, head, later, anatomy, true_pct, tmp_path, monkeypatch
):
    scratch, started_in = tmp_path / "pbs.1234[1].server,a b", Path.cwd()
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", None)
    assert_finds_the_planted_change(measure(head, later, "ants"), anatomy, true_pct)
    assert not list(scratch.iterdir())
    assert Path.cwd() == started_in


def test_a_stored_survey_of_the_baseline_gives_the_same_change(measure, change, anatomy, head, later, tmp_path):
    write_arrays(anatomy.survey, tmp_path / "survey.npz.gz")
    again = measure(head, later, survey=Survey.from_arrays(read_arrays(tmp_path / "survey.npz.gz")))
    assert again.measures == change.measures
    assert np.array_equal(again.displacement.data, change.displacement.data)


def test_swapping_the_visits_negates_the_brain_change(measure, change, head, later):
    assert_allclose(measure(later, head).measures[BRAIN], -change.measures[BRAIN], atol=0.01)


def test_the_followup_is_judged_as_the_baseline_is(change, anatomy):
    assert_allclose(change.measures["followup_quality"], anatomy.measures["quality"], atol=0.05)
    assert change.measures["pair_unexplained_pct"] < 1


def blurred(scan):
    return diffuse(scan, np.array([0.5, 0.5, 1.5]))


def shaded(scan):
    return scan.with_data(scan.data * (0.7 + 0.5 * (scan.grid.points_mm() ** 2).sum(-1) / 100**2))


def other_contrast(scan):
    return scan.with_data(scan.data.astype("f4") ** 1.15)


def distorted(scan):
    """By a coil along the body's axis, up to 1 mm at the skull."""
    x, y, z = np.moveaxis(scan.grid.points_mm(), -1, 0) / 80
    voxels = np.indices(scan.grid.shape, "f4")
    voxels[2] += 0.25 * z * (2 * z**2 - 3 * x**2 - 3 * y**2)
    return scan.with_data(ndimage.map_coordinates(scan.data.astype("f4"), voxels).clip(0))


@pytest.mark.parametrize(
    ("spoil", "column", "least"),
    [
        (blurred, "pair_blur_mm", 1),
        (shaded, "followup_shading_pct", 10),
        (other_contrast, "pair_contrast_pct", 3),
        (distorted, "pair_distortion_mm", 0.2),
    ],
)
def test_an_artefact_is_reported_and_not_read_as_atrophy(measure, change, head, later, spoil, column, least):
    measures = measure(head, spoil(later)).measures
    assert abs(measures[column]) > least > abs(change.measures[column])
    assert_allclose(measures[BRAIN], change.measures[BRAIN], atol=0.1)
    assert_allclose(measures[HIPPOCAMPUS], change.measures[HIPPOCAMPUS], atol=0.4)


def test_the_map_of_unchanged_hippocampi_is_quiet_enough_for_voxelwise_tests(measure, anatomy, head):
    still = measure(head, simulate_scan(person=1, visit=2, atrophy=Atrophy()))
    labels = anatomy.template_to_scan.pull(anatomy.structures, MAP_GRID, nearest=True).data
    assert 2 * still.log_jacobian.data[np.isin(labels, REGIONS["hippocampus"])].std() < 0.015


def test_a_ghost_is_not_read_as_hippocampal_change(measure, change, head, later):
    ghosted = measure(head, later.with_data(0.94 * later.data + 0.06 * np.roll(later.data, 3, 2))).measures
    for side in ("left", "right"):
        rate = f"hippocampus_{side}_change_pct_per_year"
        assert_allclose(ghosted[rate], change.measures[rate], atol=0.15)


def test_a_noisier_followup_is_not_read_as_loss(measure, change, head, later):
    """Noise and its negative cancel the random error, and leave the bias."""
    noise = np.random.default_rng(0).normal(0, 0.05 * np.percentile(later.data, 90), later.data.shape)
    both = [measure(head, later.with_data(np.abs(later.data + sign * noise))).measures for sign in (1, -1)]
    for rate, most in ((BRAIN, 0.08), (HIPPOCAMPUS, 0.2)):
        assert_allclose(np.mean([measures[rate] for measures in both]), change.measures[rate], atol=most)


def test_a_followup_that_moved_is_refused(measure, head, later):
    still = later.data.astype("f4")
    nodded = ndimage.rotate(still, 10, (1, 2), reshape=False, order=1)
    during = fft.fftfreq(still.shape[1])[:, None] > 0.02
    moved = abs(fft.ifft(np.where(during, fft.fft(nodded, axis=1), fft.fft(still, axis=1)), axis=1))
    with pytest.raises(PairError, match="motion"):
        measure(head, later.with_data(moved))


def test_a_far_more_blurred_followup_is_refused(measure, head, later):
    with pytest.raises(PairError, match="blurred"):
        measure(head, diffuse(later, np.array([0, 0, 8])))


def test_a_stripped_brain_made_smaller_reads_as_that(measure, anatomy, head):
    brain = head.with_data(head.data * ndimage.binary_dilation(anatomy.brain_mask.data))
    measures = measure(brain, brain.moved(np.diag([0.99 ** (1 / 3)] * 3 + [1]))).measures
    assert_allclose(2 * measures[BRAIN], -1, rtol=0.1)
    assert np.isnan(measures["scanner_drift_pct"])


@pytest.fixture(scope="module")
def visits(head, later):
    between = simulate_scan(person=1, visit=2, atrophy=Atrophy(PLANTED.medial_temporal / 4, PLANTED.ventricles / 4))
    return [open_visit(scan, bias_cutoff_mm=40) for scan in (head, between, later)]


def test_three_visits_are_measured_against_their_mean_in_any_order(visits, anatomy, true_pct):
    growth = compare_visits(visits, [None] * 3, anatomy.structures, FAST).growth
    changes = growth.regions_pct(anatomy.structures, REGIONS | {"absent": [999]})
    assert np.isnan(changes.pop("absent")).all()
    for name, pct in changes.items():
        assert_allclose(pct, true_pct[name] * (np.array([0, 0.25, 1]) - 1.25 / 3), atol=0.12 * abs(true_pct[name]))

    reordered = compare_visits([visits[0], visits[2], visits[1]], [None] * 3, anatomy.structures, FAST).growth
    assert_allclose(reordered.brain_pct()[[0, 2, 1]], growth.brain_pct(), atol=0.005)


def test_the_visit_that_spoils_a_series_is_named(visits, anatomy):
    with pytest.raises(MismatchError, match="twice") as refusal:
        compare_visits([visits[0], visits[1], visits[1], visits[2]], [None] * 4, anatomy.structures, FAST)
    assert refusal.value.visit == 2


def test_scanner_drift_is_measured_and_removed(measure, change, head, later):
    drifted = measure(head, later.moved(np.diag([1.005, 1.01, 1.0, 1]))).measures
    assert_allclose(drifted["scanner_drift_pct"] - change.measures["scanner_drift_pct"], 1.5, atol=0.1)
    assert_allclose(drifted["brain_change_pct_per_year"], change.measures["brain_change_pct_per_year"], atol=0.05)


def test_one_scan_given_twice_is_refused(measure, head):
    with pytest.raises(PairError, match="twice"):
        measure(head, head.with_data(head.data * 2.0))


def test_another_contrast_is_refused(measure, head, later):
    with pytest.raises(PairError, match="contrast"):
        measure(head, later.with_data(later.data.astype("f4") ** 1.8))


def test_a_followup_that_is_no_head_refuses_the_pair_alone(measure, head):
    with pytest.raises(PairError, match="follow-up cannot be used"):
        measure(head, head.with_data(0 * head.data))


def test_a_followup_mask_that_misses_the_brain_is_refused(measure, anatomy, head, later):
    one_side = anatomy.brain_mask.with_data(anatomy.brain_mask.data & (head.grid.points_mm()[..., 0] < 0))
    with pytest.raises(PairError, match="mask misses"):
        measure(head, later, masks=(None, one_side))
