"""Several groups, another column and a number, from the manifest to another cohort's metrics; and false effects."""

import numpy as np
import pandas as pd
import pytest
from map_cohorts import LEFT_HIPPOCAMPUS_MM, write_manifest
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import adpipe
from adpipe.errors import InputError
from adpipe.geometry.files import load_volume, save_volume
from adpipe.geometry.volume import box_grid
from adpipe.study.files import read_json

OPTIONS = {"jobs": 1, "overrides": ["validation.repeats=1", "features.sets=gm"]}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """Three stages of one loss, which the MMSE follows. The first 24 train."""
    stage, rng = np.arange(36) % 3, np.random.default_rng(0)
    table = pd.DataFrame(
        {"subject": [f"s{n:02}" for n in range(36)], "diagnosis": np.array(["CN", "MCI", "AD"])[stage]}
    )
    table = table.assign(age=rng.integers(65, 85, 36), sex=list("FM" * 18), MMSE=29 - 4 * stage + rng.normal(size=36))
    folder, grid = tmp_path_factory.mktemp("stages"), box_grid(np.array([-78, -112, -70]), np.array([78, 76, 86]), 6)
    table = pd.read_csv(write_manifest(folder, table, {"gm": [(-7.0 * stage, [LEFT_HIPPOCAMPUS_MM], 9)]}, grid))
    return table.assign(gm=[folder / name for name in table["gm"]])


def saved(table, path):
    table.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def stages(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    tasks = ["AD-vs-MCI-vs-CN", "AD+MCI-vs-CN", "mmse"]
    return adpipe.run(saved(cohort[:24], folder / "in.csv"), folder / "study", tasks=tasks, **OPTIONS)


def apply(stages, task, people, folder, *overrides):
    model = stages.path / task / "model.adpipe"
    out = adpipe.predict(model, saved(people, folder / "new.csv"), folder / "out", overrides=overrides, jobs=1)
    assert not any("could not be" in page.read_text("utf-8") for page in out.path.rglob("*.html"))
    assert len(list(out.path.glob("report/predictions/*.html"))) == len(people) - len(out.failed)
    return out


def test_each_kind_is_validated_beside_its_baselines_and_reported(stages):
    three = stages.table("metrics", "AD-vs-MCI-vs-CN").set_index(["features", "classifier"])
    rows = stages.table("predictions", "AD-vs-MCI-vs-CN").query("classifier == 'ml-tps'")
    accuracy = three.loc[("gm", "ml-tps"), "balanced_accuracy"]
    assert 0.8 < accuracy == pytest.approx(balanced_accuracy_score(rows["diagnosis"], rows["predicted"]))
    number = stages.table("metrics", "mmse").set_index("features")
    assert set(number["classifier"]) == {"ridge"} and list(number.index) == ["gm", "covariates", "hippocampus"]
    assert number.loc["gm", "r_low"] > 0.5 > number.loc["covariates", "r"]
    assert stages.table("metrics", "AD+MCI-vs-CN").loc[0, ["positives", "negatives"]].tolist() == [16, 8]
    page = "".join(path.read_text("utf-8") for path in stages.path.rglob("*.html"))
    assert len(list(stages.path.glob("report/results/*_classification.html"))) == len(stages.tasks())
    assert "told AD, MCI and CN apart" in page and "predicted MMSE" in page and "could not be" not in page


@pytest.mark.parametrize(("task", "column"), [("age", "age"), ("F-vs-M", "sex")])
def test_an_outcome_is_not_its_own_covariate(stages, task, column):
    overrides = [*OPTIONS["overrides"], "task.column=sex", "validation.permutations=1"]
    adpipe.classify(stages, tasks=task, overrides=overrides, jobs=1)
    summary = read_json(stages.path / task / "classification.json")
    assert summary["covariates_alone"] == summary["confounds"]["gm"]["removed"] == list({"age", "sex"} - {column})
    assert stages.table("metrics", task)["permutation_p"].between(0.5, 1).all()


def test_external_validation_leaves_out_training_subjects_and_impossible_ages(stages, cohort, tmp_path):
    people = cohort[22:].copy()
    people.loc[23, "subject"], people.loc[24, "age"] = "renamed", 37
    out = apply(stages, "AD+MCI-vs-CN", people, tmp_path)
    table, [metrics] = out.table("predictions").set_index("subject"), out.table("metrics").itertuples()
    assert out.failed == ["s24"] and "age is 37, far outside" in table.loc["s24", "reason"]
    new = table.drop(["s22", "renamed", "s24"])
    assert (metrics.positives, metrics.negatives) == (8, 3) and out.table("confusion")["subjects"].sum() == 11
    assert metrics.auc_low < metrics.auc == roc_auc_score(new["diagnosis"] == "AD+MCI", new["score"])
    assert all((out.path / f"report/figures/external_{name}.svg").exists() for name in ("roc", "calibration"))
    assert "In the 11 new people" in (out.path / "report.html").read_text("utf-8")
    assert "AD+MCI (n = 8) and CN (n = 3)" in (out.path / "report/figures/external_roc.svg").read_text("utf-8")

    rare = apply(stages, "AD+MCI-vs-CN", people, tmp_path, "predict.prevalence=0.1")
    score = rare.table("predictions").set_index("subject")["score"]
    np.testing.assert_allclose(score / (1 - score), table["score"] / (1 - table["score"]) / 9)
    assert rare.table("metrics").loc[0, "prevalence"] == 0.1
    assert adpipe.exclude(rare, "s25").table("metrics").loc[0, "subjects"] == 10


def test_several_groups_and_a_number_are_validated_externally(stages, cohort, tmp_path):
    out = apply(stages, "AD-vs-MCI-vs-CN", cohort[24:], tmp_path)
    np.testing.assert_allclose(out.table("predictions").filter(like="probability_").sum(axis=1), 1)
    assert out.table("metrics").loc[0, "balanced_accuracy"] > 0.8
    out = apply(stages, "mmse", cohort[24:].rename(columns=str.lower), tmp_path)
    errors = out.table("predictions")["score"] - cohort["MMSE"][24:].to_numpy()
    assert 1.5 > out.table("metrics").loc[0, "mae"] == pytest.approx(errors.abs().mean())
    assert not (out.path / "roc.tsv").exists()
    with pytest.raises(InputError, match="no prevalence"):
        apply(stages, "mmse", cohort[24:], tmp_path, "predict.prevalence=0.1")


def test_one_person_under_two_ids_and_relatives_share_a_fold(cohort, tmp_path):
    people, rng = cohort[:30].query("diagnosis != 'MCI'"), np.random.default_rng(0)
    again = people[:8].assign(subject=lambda rows: rows["subject"] + "b")
    for row, path in again["gm"].items():
        volume = load_volume(path)
        rescan = volume.with_data(1.02 * volume.data + rng.normal(0, 0.02, volume.data.shape).astype("f4"))
        again.loc[row, "gm"] = save_volume(rescan, tmp_path / f"{row}.nii")
    table = pd.concat([people, again]).assign(family=lambda rows: rows["subject"].map({"s27": "A", "s29": "A"}))
    study = adpipe.preprocess(saved(table, tmp_path / "in.csv"), tmp_path / "study", jobs=1)
    adpipe.extract_patches(study, overrides=["validation.repeats=3"], jobs=1)
    splits = study.table("splits", "AD-vs-CN")
    folds = splits.groupby([splits["subject"].str[:3].replace("s29", "s27"), "repeat"])["fold"]
    assert (folds.nunique() == 1).all() and splits["fold"].nunique() == 3


def test_relatives_and_rescans_widen_the_external_intervals(stages, cohort, tmp_path):
    new = cohort[24:].assign(family=[None] * 10 + ["A", "a"])
    again = new[:3].assign(subject=lambda rows: rows["subject"] + "b")
    for row, path in again["gm"].items():
        volume = load_volume(path)
        again.loc[row, "gm"] = save_volume(volume.with_data(1.02 * volume.data), tmp_path / f"{row}.nii")
    out = apply(stages, "AD+MCI-vs-CN", pd.concat([new, again]), tmp_path)
    kin = out.table("predictions").dropna(subset="kin").groupby("kin")["subject"].agg(set)
    assert kin.tolist() == [{"s24", "s24b"}, {"s25", "s25b"}, {"s26", "s26b"}, {"s34", "s35"}]
    for count, study in ((15, out), (14, None)):
        [row] = (study or adpipe.exclude(out, "s30")).table("metrics").itertuples()
        unrelated = binomtest(round(row.accuracy * count), count).proportion_ci(method="wilson")
        assert row.subjects == count and row.accuracy_low < unrelated.low - 0.02


def test_a_coded_covariate_gives_the_results_of_an_empty_cell(cohort, tmp_path):
    found, overrides = (
        [],
        [*OPTIONS["overrides"], "features.confounds.covariates=education", "classify.classifiers=ml-tps"],
    )
    for name, cells in {"coded": [999, -1, -4], "empty": [None] * 3}.items():
        people = cohort.assign(education=[*cells[:2], *(8 + np.arange(33) % 11), cells[2]])
        study = adpipe.preprocess(saved(people[:30], tmp_path / "in.csv"), tmp_path / name, jobs=1)
        adpipe.classify(study, tasks="AD+MCI-vs-CN", overrides=overrides, jobs=1)
        out = adpipe.predict(
            study.path / "AD+MCI-vs-CN/model.adpipe", saved(people[35:], tmp_path / "new.csv"), tmp_path / f"{name}_out"
        )
        found.append([study.table("predictions", "AD+MCI-vs-CN"), out.table("predictions")])
    assert all(map(pd.DataFrame.equals, *found)) and "no usable education" in found[0][1].loc[0, "notes"]
    warnings = read_json(tmp_path / "coded/AD+MCI-vs-CN/classification.json")["warnings"]
    assert any(each.startswith("s00: education is 999, taken as a code") for each in warnings)
