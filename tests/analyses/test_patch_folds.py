from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from map_cohorts import LEFT_HIPPOCAMPUS_MM, balanced_accuracies, measurements, simulate_rows
from nibabel.affines import apply_affine
from numpy.testing import assert_array_equal

from adpipe.analyses.patch_folds import score_fold
from adpipe.atlases.template import MAP_GRID
from adpipe.config.analysis import Classifier
from adpipe.config.loading import load_config
from adpipe.features.selection import draw_pools, select
from adpipe.learning.validation import Fold

TRUTH = np.arange(217) % 7 < 3
EVERY_CLASSIFIER = f"classify.classifiers={','.join(get_args(Classifier))}"


def settings(*overrides):
    return load_config([], ["features.sets=gm", "validation.repeats=1", *overrides])


@pytest.fixture(scope="module")
def noise():
    return simulate_rows(217)


@pytest.fixture(scope="module")
def blob(noise):
    return simulate_rows(1, [([1], [LEFT_HIPPOCAMPUS_MM], 7)]) - noise[0]


def test_every_classifier_scores_chance_on_noise(noise):
    scores = balanced_accuracies(measurements({"gm": noise}), TRUTH, settings(EVERY_CLASSIFIER))
    assert len(scores) == len(get_args(Classifier))
    assert max(scores.values()) <= 0.58


def test_a_planted_loss_is_classified_and_found(noise, blob):
    data = measurements({"gm": noise - 4 * blob * TRUTH[:, None]})
    assert balanced_accuracies(data, TRUTH, settings())["gm", "ml-tps"] >= 0.85
    best = draw_pools(data, [Fold(np.arange(217), TRUTH, np.arange(0))], settings())[0]["gm"][0]
    assert np.linalg.norm(apply_affine(MAP_GRID.affine, best["centre"]) - LEFT_HIPPOCAMPUS_MM) < 15


@pytest.mark.parametrize("local", [True, False])
def test_groups_that_differ_only_by_site_score_chance_once_harmonised(noise, blob, local):
    in_a = TRUTH ^ (np.arange(217) % 10 == 0)
    rows = noise + in_a[:, None] * (6 * blob if local else 0.5 * noise - 0.2)
    data = measurements({"gm": rows}, site=np.where(in_a, "a", "b"))
    assert min(balanced_accuracies(data, TRUTH, settings("features.confounds.remove=false")).values()) > 0.75
    scores = balanced_accuracies(data, TRUTH, settings("validation.repeats=2"))
    assert scores.pop(("covariates", "logistic")) > 0.85
    assert max(scores.values()) <= 0.58


def test_a_disease_survives_the_removal_of_an_age_that_goes_with_it(noise, blob):
    age = np.random.default_rng(0).normal(70 + 8 * TRUTH, 6).astype("f4")
    data = measurements({"gm": noise - blob * (5 * TRUTH + age / 3).astype("f4")[:, None]}, age=age)
    scores = balanced_accuracies(data, TRUTH, settings())
    assert min(scores["gm", "ml-tps"], scores["gm", "voxel-svm"]) > 0.93


def test_changing_test_subjects_changes_nothing_that_was_fitted(noise, blob):
    """One test subject is left as it was, as a probe: its scores depend on all that each classifier learnt."""
    rng, truth, train, test = np.random.default_rng(0), TRUTH[:60], np.arange(20, 60), np.arange(20)
    config = settings(EVERY_CLASSIFIER, "features.sets=gm,joint+shape")
    inputs = {
        "gm": noise[:60] - 3 * blob * truth[:, None],
        "dm": noise[60:120].copy(),
        "shape": rng.normal(size=(60, 100)),
        "age": rng.normal(70, 5, 60),
        "site": rng.choice(["a", "b"], 60),
    }

    def fit():
        data = measurements(
            {name: inputs[name] for name in ("gm", "dm", "shape")}, age=inputs["age"], site=inputs["site"]
        )
        fold = Fold(train, truth[train], test)
        selection = next(select(data, [fold], config))
        return selection, score_fold(data, fold, selection, config).scores

    before, scores_before = fit()
    inputs["site"][1:20] = "c"
    for name in ("gm", "dm", "shape", "age"):
        inputs[name][1:20] = 3 * inputs[name][19:0:-1]
    after, scores_after = fit()

    assert before.chosen == after.chosen
    assert_array_equal(before.candidates["gm"].origin, after.candidates["gm"].origin)
    for source, candidates in before.candidates.items():
        assert candidates.adjustment.model_dump_json() == after.candidates[source].adjustment.model_dump_json()
    for key, scores in scores_before.items():
        assert scores[0] == scores_after[key][0], key
        assert (scores[1:] != scores_after[key][1:]).any(), key


@pytest.mark.parametrize("scale", [0, 1], ids=["constant maps", "noise"])
def test_a_class_of_three_gives_a_result(noise, scale):
    data = measurements({"gm": scale * noise[:9]}, age=np.arange(9.0) % 4, site=list("aaaaaaaab"))
    assert np.isfinite(list(balanced_accuracies(data, np.arange(9) < 3, settings(EVERY_CLASSIFIER)).values())).all()


OUTCOMES = {"three groups": np.arange(217) % 3, "a number": np.random.default_rng(0).normal(size=217)}


@pytest.mark.parametrize("kind", OUTCOMES)
def test_other_outcomes_score_chance_on_noise(noise, kind):
    for key, score in balanced_accuracies(measurements({"gm": noise}), OUTCOMES[kind], settings()).items():
        assert score < (0.15 if kind == "a number" else 0.42), key


@pytest.mark.parametrize(
    ("kind", "criterion"), [("three groups", "smooth"), ("three groups", "1-nn"), ("a number", "smooth")]
)
def test_changing_test_subjects_changes_no_fit_to_other_outcomes(noise, blob, kind, criterion):
    y, age, found = OUTCOMES[kind][:60], np.random.default_rng(1).normal(70, 5, 60), []
    rows, fold = noise[:60] - (3 * blob * y[:, None]).astype("f4"), Fold(np.arange(20, 60), y[20:], np.arange(20))
    config = settings(f"classify.wrapper.criterion={criterion}")
    for _ in range(2):
        data = replace(measurements({"gm": rows}, age=age), hippocampus=rows[:, 0].astype(float))
        found.append(score_fold(data, fold, next(select(data, [fold], config)), config).scores)
        rows[1:20], age[1:20] = 3 * rows[19:0:-1], 2 * age[19:0:-1]
    for key, scores in found[0].items():
        assert np.all(scores[0] == found[1][key][0]) and (scores[1:] != found[1][key][1:]).any(), key


def test_a_way_of_making_maps_that_leans_to_one_group_is_removed(noise):
    stripped = TRUTH ^ (np.arange(217) % 6 == 0)
    data = measurements({"gm": noise + np.float32(0.05) * stripped[:, None]}, tiv_method=np.where(stripped, "a", "b"))
    scores = balanced_accuracies(data, TRUTH, settings())
    assert scores.pop(("covariates", "logistic")) > 0.8 and max(scores.values()) <= 0.58
