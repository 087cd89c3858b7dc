import shutil

import numpy as np
import pytest
from map_cohorts import LEFT_HIPPOCAMPUS_MM
from sklearn.metrics import balanced_accuracy_score

from adpipe import classify, extract_patches
from adpipe.errors import InputError
from adpipe.geometry.files import load_volume
from adpipe.geometry.sampling import sample
from adpipe.study.files import read_json, read_table

TASK, KEY = "AD-vs-CN", ["features", "classifier", "protocol"]


def table(study, name):
    return read_table(study.task_dir(TASK) / f"{name}.tsv")


def summary(study):
    return read_json(study.task_dir(TASK) / "classification.json")


def test_metrics_have_one_row_a_key_and_follow_from_the_predictions(trained):
    metrics = table(trained, "metrics").set_index(KEY)
    assert metrics.index.is_unique and len(metrics) == 11
    assert metrics.loc[("joint", "ml-tps", "nested"), "balanced_accuracy"] > 0.9
    for key, rows in table(trained, "predictions").groupby(KEY):
        assert len(rows) == 48 and "007" in set(rows["subject"])
        assert balanced_accuracy_score(rows["diagnosis"], rows["predicted"]) == pytest.approx(
            metrics.loc[key, "balanced_accuracy"]
        )


def test_patches_and_their_frequency_lie_on_the_planted_side(trained):
    best = table(trained, "patches").query("map == 'gm'").iloc[0]
    assert np.linalg.norm(best[["x_mm", "y_mm", "z_mm"]].to_numpy(float) - LEFT_HIPPOCAMPUS_MM) < 15
    assert best["region"].startswith("left") and "left hippocampus" in best["region"]
    agreed = table(trained, "selection_frequency").query("features == 'gm'").iloc[0]
    assert (agreed["region"], agreed["frequency"]) == ("left hippocampus", 1)
    frequency = load_volume(trained.task_dir(TASK) / "selection_frequency_gm_gm.nii.gz")
    left, right = sample(frequency, np.array([[-26, -20, -16], [26, -20, -16]]))
    assert left == 1 and right < 0.5


def test_the_feature_table_has_every_subject_and_patch(trained):
    features, patches = table(trained, "features"), table(trained, "patches")
    assert len(features) == 24 and set(patches["patch"]) < set(features.columns)
    means = features.groupby("diagnosis")[["gm_0001", "left_hippocampus_gm_in_atlas_ml"]].mean()
    assert (means.loc["AD"] < 0.9 * means.loc["CN"]).all()
    selected = table(trained, "selected_patches")
    assert set(patches["patch"][patches["selected"]]) == set(selected.dropna(subset="width")["patch"])
    assert "left hippocampus" in set(selected.query("map == 'gm_regions'")["region"])


def test_nothing_is_redone_until_an_input_changes(study, edit, settings, monkeypatch):
    monkeypatch.setattr("adpipe.analyses.patches.measurements", lambda *_, **__: 1 / 0)
    extract_patches(study.root, **settings(), jobs=1)
    classify(study.root, **settings(), jobs=1)
    assert "selected" in table(study, "patches")
    with pytest.raises(ZeroDivisionError):
        classify(study.root, **settings("classify.wrapper.patience=1"), jobs=1)
    edit(age=np.arange(24) + 60)
    with pytest.raises(ZeroDivisionError):
        classify(study.root, **settings(), jobs=1)


def test_results_depend_neither_on_jobs_nor_on_saved_pools(study, trained, settings):
    shutil.rmtree(study.task_dir(TASK))
    extract_patches(study.root, **settings(), jobs=2)
    assert "selected" not in table(study, "patches")
    classify(study.root, **settings(), jobs=2)
    for name in summary(trained)["files"]:
        assert (study.task_dir(TASK) / name).read_bytes() == (trained.task_dir(TASK) / name).read_bytes(), name


def test_all_sets_use_the_same_subjects_and_say_who_is_left_out(study, edit, people, settings):
    edit(dm=people["dm"].mask(people["subject"] == "003"), age=[np.nan, *range(60, 83)], site=["lone", *["a"] * 23])
    classify(study.root, **settings("validation.repeats=1"), jobs=1)
    assert summary(study)["left_out"] == {"003": "has no deformation map"}
    assert set(table(study, "predictions").groupby(KEY).size()) == {23}
    assert any("age is missing for 000" in warning for warning in summary(study)["warnings"])


def test_without_follow_ups_gm_alone_is_classified_and_a_defining_age_is_named(study, edit, people, settings):
    edit(dm=people["dm"][:2], age=np.arange(24) + 20 + 40 * (people["diagnosis"][:24] == "AD"))
    classify(study.root, **settings("validation.repeats=1", "validation.protocol=published"), jobs=1)
    metrics = table(study, "metrics")
    assert set(metrics["features"]) == {"gm", "covariates", "hippocampus"}
    assert set(metrics["protocol"]) == {"published"}
    assert not summary(study)["left_out"] and not list(study.task_dir(TASK).glob("*joint*"))
    for words in ("age all but defines the groups", "optimistic"):
        assert any(words in warning for warning in summary(study)["warnings"])


def test_shi_sets_published_beside_nested_and_shows_its_optimism_on_shuffled_labels(study, edit, settings):
    edit(diagnosis=np.where(np.arange(24) // 2 % 2, "AD", "CN"), site=np.nan)
    classify(study.root, **settings("validation.repeats=1", presets=["shi"]), jobs=1)
    tables = table(study, "shi_tables")
    assert tables["table"].value_counts().to_dict() == {1: 6, 2: 8, 3: 4}
    assert tables.iloc[-1][["adni_ad_accuracy", "adni_mci_accuracy"]].tolist() == [0.905, 0.816]
    assert tables.query("classifier == 'knn'")["optimism"].min() > 0.2


def test_permutations_and_leaving_out_sites(study, settings):
    options = "features.sets=gm", "validation.permutations=9", "validation.leave_site_out=true"
    classify(study.root, **settings(*options), jobs=1)
    metrics, shuffles = table(study, "metrics").set_index(KEY), table(study, "permutations")
    assert metrics.loc[("gm", "ml-tps", "nested"), "permutation_p"] == 0.1
    assert shuffles.query("permutation > 0")["balanced_accuracy"].mean() == pytest.approx(0.5, abs=0.08)
    assert metrics.loc[("gm", "ml-tps", "leave-site-out"), "balanced_accuracy"] > 0.85
    assert set(table(study, "site_metrics")["site"]) == {"north", "south"}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("features.confounds.covariates=agee", "names agee"),
        ("validation.folds=13", "at least 13"),
        ("validation.leave_site_out=true", "without the site AD, CN"),
        ("features.sets=logjacobian", "has no log-Jacobian map"),
    ],
)
def test_what_cannot_be_done_is_refused_and_nothing_is_lost(study, edit, people, trained, settings, override, message):
    edit(site=people["diagnosis"][:24])
    with pytest.raises(InputError, match=message):
        classify(study.root, **settings(override), jobs=1)
    assert table(study, "metrics").equals(table(trained, "metrics"))


def test_damaged_maps_are_all_named(study, settings):
    for subject in ("001", "005"):
        path = study.subject_file(subject, "desc-supplied_density.nii.gz")
        path.write_bytes(bytes(path.stat().st_size))
    with pytest.raises(InputError, match=r"(?s)sub-001.*sub-005"):
        classify(study.root, **settings("features.sets=gm"), jobs=1)
