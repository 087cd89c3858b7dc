import re
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from map_cohorts import LEFT_HIPPOCAMPUS_MM, RIGHT_VENTRICLE_MM, write_manifest
from numpy.testing import assert_allclose
from statsmodels.formula.api import ols
from statsmodels.stats.multitest import multipletests

import adpipe
from adpipe.features.maps import load_map
from adpipe.geometry.files import load_volume, save_volume
from adpipe.geometry.volume import box_grid
from adpipe.study.files import read_json
from adpipe.workflows.inventory import Inventory

FEW = ["stats.permutations=40", "stats.region_permutations=2000", "features.maps.smoothing_fwhm_mm=0"]
TASK, COUNT = "AD-vs-CN", 36


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """Maps of a slab. Patients are older, and lose the left hippocampus. AD loses more on the right with age."""
    rng, group = np.random.default_rng(0), np.tile(["AD", "CN", "MCI", "CN", "AD", "CN"], COUNT // 6)
    stage = np.select([group == "AD", group == "MCI"], [1, 0.5])
    table = pd.DataFrame({"subject": [f"{n:03}" for n in range(COUNT)], "diagnosis": group, "mmse": 29 - 9 * stage})
    table = table.assign(age=rng.normal(70 + 3 * stage, 6).round(), sex=rng.choice(["F", "M"], COUNT))
    table = table.assign(site=rng.choice(["north", "south"], COUNT), mmse=table["mmse"] + rng.integers(-1, 2, COUNT))
    with_age = 1.2 * (table["age"] - table["age"][group != "MCI"].mean()).to_numpy() * (group == "AD")
    effects = {"gm": [(-8 * stage, [LEFT_HIPPOCAMPUS_MM], 8), (-with_age, [RIGHT_VENTRICLE_MM], 8)]}
    grid, folder = box_grid(np.array([-78, -112, -70]), np.array([78, 76, 86]), 4), tmp_path_factory.mktemp("maps")
    table = pd.read_csv(write_manifest(folder, table, effects, grid), dtype={"subject": str})
    for name in table["gm"]:
        volume = load_volume(folder / name)
        save_volume(volume.with_data(volume.data * (abs(grid.points_mm()[..., 1] + 16) < 18)), folder / name)
    return table.assign(gm=[str(folder / name) for name in table["gm"]])


def enrol(people, study):
    people.to_csv(study.parent / "manifest.csv", index=False)
    adpipe.preprocess(study.parent / "manifest.csv", study, jobs=1)


def stats(study, *overrides, task=TASK):
    return adpipe.stats(study, tasks=task, overrides=[*FEW, *overrides], jobs=1)


@pytest.fixture(scope="module")
def analysed(people, tmp_path_factory):
    enrol(people, study := tmp_path_factory.mktemp("stats") / "study")
    return stats(study)


@pytest.fixture
def study(analysed, tmp_path):
    return shutil.copytree(analysed, tmp_path / "moved")


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("adpipe.report.site.Site.figure", lambda *arguments, **options: None)


def image(study, name, task=TASK):
    return nib.load(study.path / task / "stats" / f"{name}.nii.gz").get_fdata()


def page(study):
    return " ".join(word for path in study.path.rglob("*.html") for word in path.read_text("utf-8").split())


def distance_mm(cluster, point_mm):
    return np.linalg.norm(cluster[["x_mm", "y_mm", "z_mm"]].to_numpy(float) - point_mm)


def test_a_planted_loss_is_found_where_it_was_planted(analysed):
    clusters = analysed.table("clusters", TASK)
    first = clusters.iloc[0]
    assert distance_mm(first, LEFT_HIPPOCAMPUS_MM) < 6 and first["peak_t"] < 0 and first["p_fwe"] < 0.05
    assert first["regions"].startswith("left hippocampus (")
    assert clusters["volume_ml"].sum() == pytest.approx(0.008 * np.sum(image(analysed, "gm_p_tfce") < 0.05))
    assert (image(analysed, "gm_p_peak")[image(analysed, "gm_mask") == 0] == 1).all()
    means = analysed.table("peak_values", TASK).query("cluster == 1").groupby("outcome")["adjusted"].mean()
    assert means["AD"] - means["CN"] == pytest.approx(first["peak_effect"], rel=1e-4)


def test_t_is_statsmodels_at_sampled_voxels(analysed, people):
    people = people.query("diagnosis != 'MCI'").assign(ill=lambda table: 1.0 * (table["diagnosis"] == "AD"))
    maps = np.array([load_map(Path(path)).data for path in people["gm"]])
    t, effect = image(analysed, "gm_t"), image(analysed, "gm_effect")
    for voxel in map(tuple, np.random.default_rng(0).choice(np.argwhere(image(analysed, "gm_mask")), 12)):
        fit = ols("value ~ ill + age + sex + site", people.assign(value=maps[(..., *voxel)])).fit()
        assert_allclose([t[voxel], effect[voxel]], [fit.tvalues["ill"], fit.params["ill"]], rtol=1e-5)


def test_the_report_has_the_figures_and_the_fitted_design(analysed):
    text = page(analysed)
    assert "had 12 AD and 18 CN subjects, adjusted for age, sex and site (2 sites) (25 residual degrees" in text
    assert "within sites" in text and "40 permutations" in text and "Maps were not smoothed" in text
    figures = re.findall(r'<img src="../../([^"]+_stats_[^"]+)"', text)
    assert len(figures) == 3 and all((analysed.path / name).stat().st_size > 5000 for name in figures)


def test_every_regional_table_is_tested_and_a_change_in_one_is_stale(study, people, monkeypatch, no_figures):
    rng, ill = np.random.default_rng(1), (people["diagnosis"] == "AD").to_numpy()
    table = people[["subject"]].assign(**{f"r{n}": rng.normal(3 - 3 * ill * (n == 2)) for n in range(9)}, flat=1.0)
    table.loc[1, "r0"] = table.loc[:20, "r1"] = np.nan
    monkeypatch.setattr(Inventory, "regional_tables", lambda self: {"regional_depth": table})
    done = stats(study, "stats.measures=regions")
    found = done.table("region_stats", TASK).set_index("region")
    assert set(found.index) == {f"r{n}" for n in range(9)} - {"r1"} and list(found.index[found["p_fwe"] < 0.05]) == [
        "r2"
    ]
    fit = ols(
        "r2 ~ ill + age + sex + site", people.assign(ill=1.0 * ill, r2=table["r2"]).drop(1).query("diagnosis != 'MCI'")
    ).fit()
    assert_allclose(
        found.loc["r2", ["effect_low", "effect_high"]].to_numpy(float), fit.conf_int().loc["ill"], rtol=1e-5
    )
    assert_allclose(found["p_fdr"], multipletests(found["p"], method="fdr_bh")[1], rtol=1e-4)
    assert "Lacks r0 in regional_depth" in page(done) and "lack them: r1" in page(done)
    assert done.table("clusters", TASK).empty and not (study / TASK / "stats/gm_t.nii.gz").exists()
    table.loc[0, "r3"] += 1
    with pytest.raises(adpipe.InputError, match="stale"):
        done.table("region_stats", TASK)


def test_a_small_group_that_varies_more_widens_the_intervals(study, people, monkeypatch, no_figures):
    rng, ill = np.random.default_rng(1), (people["diagnosis"] == "AD").to_numpy()
    table = people[["subject"]].assign(**{f"r{n}": rng.normal(3, 1 + 3 * ill) for n in range(20)})
    monkeypatch.setattr(Inventory, "regional_tables", lambda self: {"regional_depth": table})
    done = stats(study, "stats.measures=regions")
    found = done.table("region_stats", TASK)
    pooled_margin = 2.06 * found["effect"] / found["t"]  # At 25 degrees of freedom.
    assert ((found["effect_high"] - found["effect"]) / pooled_margin).mean() > 1.05 and "HC2" in page(done)


def test_a_number_and_three_groups_are_tasks(study, no_figures):
    done = stats(study, task=["mmse", "AD-vs-MCI-vs-CN"])
    number, groups = (done.table("clusters", task).iloc[0] for task in ("mmse", "AD-vs-MCI-vs-CN"))
    assert (
        distance_mm(number, LEFT_HIPPOCAMPUS_MM) < 6 and number["peak_t"] > 0 and 0.7 < number["peak_effect_size"] < 1
    )
    assert distance_mm(groups, LEFT_HIPPOCAMPUS_MM) < 6 and groups["peak_t"] < 0
    assert groups["peak_f"] == pytest.approx(image(done, "gm_f", "AD-vs-MCI-vs-CN").max(), rel=1e-5)
    assert set(done.table("region_stats", "AD-vs-MCI-vs-CN")["term"]) == {"AD-vs-CN", "MCI-vs-CN"}


def test_an_interaction_is_found_apart_from_the_main_effect(study):
    done = stats(study, "stats.interaction=age", "stats.correction=peak")
    first = done.table("clusters", TASK).groupby("test").first()
    assert distance_mm(first.loc["main"], LEFT_HIPPOCAMPUS_MM) < 6
    assert distance_mm(first.loc["interaction"], RIGHT_VENTRICLE_MM) < 6 and first.loc["interaction", "peak_t"] < 0
    assert "the interaction of diagnosis with age" in page(done) and "could not be drawn" not in page(done)


def test_those_who_cannot_take_part_are_named(study, people, tmp_path, no_figures):
    people = people.astype({"age": object}).assign(family=[None] * 6 + ["f", "f"] + [None] * (COUNT - 8))
    people.loc[0, "age"], people.loc[1, "site"] = None, None
    for row, change in {
        3: lambda data: 255 * data,
        5: lambda data: data * (np.arange(len(data)) < 20)[:, None, None],
    }.items():
        volume = load_volume(tmp_path / people.loc[row, "gm"])
        people.loc[row, "gm"] = str(save_volume(volume.with_data(change(volume.data)), tmp_path / f"{row}.nii.gz"))
    volume = load_volume(Path(people.loc[9, "gm"]))
    people.loc[11, "gm"] = str(save_volume(volume.with_data(1.01 * volume.data), tmp_path / "again.nii.gz"))
    enrol(people, study)
    stats(study)
    assert read_json(study / TASK / "stats.json")["tested"][0]["design"]["left_out"] == {
        "000": "no age",
        "001": "no site",
        "003": "their grey-matter map is over 3 times as bright or as dark as most",
        "005": "their grey-matter map covers less of the brain than the others'",
        "007": "is not independent of 006",
        "011": "is probably the same person as 009",
    }


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("features.confounds.covariates=age,cdr", "diagnosis and cdr determine one another"),
        ("features.confounds.covariates=age,educaton", "value of educaton"),
        ("stats.interaction=tiv_ml", "value of tiv_ml"),
        ("stats.measures=dm", "Choose from gm"),
        ("stats.alpha=0.001", "So few permutations"),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_the_old_result(study, people, setting, message, no_figures):
    if "cdr" in setting:
        enrol(people.assign(cdr=1.0 * (people["diagnosis"] != "CN")), study)
    with pytest.raises(adpipe.InputError, match=message):
        stats(study, setting)
    assert len(adpipe.Study(study).table("clusters", TASK))


def test_too_few_people_are_told_so(people, tmp_path):
    enrol(people.query("diagnosis != 'MCI'").groupby("diagnosis").head(3), study := tmp_path / "study")
    with pytest.raises(adpipe.InputError, match=r"(?s)need \d subjects, and there are 6.*too few subjects to reach"):
        stats(study)
    done = stats(study, "features.confounds.remove=false")
    assert "no p under 0.1" in page(done) and image(done, "gm_p_tfce").min() >= np.float32(0.1)
    assert done.table("clusters", TASK).empty and "peak_t" in done.table("clusters", TASK)


def test_the_strongest_loss_in_real_dementia_is_medial_temporal(shared, tmp_path, no_figures):
    study = adpipe.preprocess(shared / "data/dementia/manifest.csv", tmp_path / "study", jobs=1)
    first = adpipe.stats(study, overrides=["stats.permutations=200"], jobs=1).table("clusters", TASK).iloc[0]
    assert first["peak_t"] < 0 and "hippocampus" in first["regions"]
    assert 12 < abs(first["x_mm"]) < 40 and -32 < first["z_mm"] < -6
