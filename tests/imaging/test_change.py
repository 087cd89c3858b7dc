import tempfile

import numpy as np
import pytest
from numpy.testing import assert_allclose

from adpipe.atlases.template import MAP_GRID, load_atlas
from adpipe.config.imaging import LongitudinalConfig
from adpipe.errors import PairError
from adpipe.geometry.sampling import resample
from adpipe.imaging.change import measure_change
from adpipe.imaging.simulate import Atrophy, simulate_scan


@pytest.fixture(scope="module")
def later():
    return simulate_scan(person=1, visit=1, atrophy=Atrophy(-0.08, 0.12))


@pytest.fixture(scope="module")
def measure(anatomy):
    def run(baseline, followup, method="gauss-newton", masks=(None, None)):
        return measure_change(
            baseline,
            followup,
            masks=masks,
            structures=anatomy.structures,
            template_to_scan=anatomy.template_to_scan,
            interval_years=2,
            config=LongitudinalConfig(method=method),
        )

    return run


@pytest.fixture(scope="module")
def change(measure, head, later):
    return measure(head, later)


def assert_finds_the_planted_change(change):
    # The truth is -3.4% and 6% a year. The template is an average, and its blurred edges hide part of any motion.
    assert -4 < change.measures["hippocampus_change_pct_per_year"] < -1.7
    assert 3 < change.measures["ventricle_change_pct_per_year"] < 6.6
    hippocampus = np.isin(resample(load_atlas(), MAP_GRID, nearest=True).data, (48, 99))
    in_map_pct = 100 * change.log_jacobian.data[hippocampus].mean()
    assert_allclose(in_map_pct, change.measures["hippocampus_change_pct_per_year"], rtol=0.15)


def test_gauss_newton_finds_the_planted_change(change, anatomy):
    assert_finds_the_planted_change(change)
    length = change.displacement.with_data(np.linalg.norm(change.displacement.data, axis=-1))
    brain = anatomy.gm_warped.data > 0.5
    assert_allclose(
        anatomy.template_to_scan.pull(length, MAP_GRID).data[brain].mean() / 2,
        change.magnitude.data[brain].mean(),
        rtol=0.1,
    )


def test_ants_finds_it_too_and_leaves_no_files(measure, head, later, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert_finds_the_planted_change(measure(head, later, "ants"))
    assert not list(tmp_path.iterdir())


def test_swapping_the_visits_negates_the_brain_change(measure, change, head, later):
    name = "brain_change_pct_per_year"
    assert_allclose(measure(later, head).measures[name], -change.measures[name], atol=1e-3)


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
