"""The Python API, the real demo's scans, and a step that is added as docs/architecture.md says."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
from nilearn.image import mean_img

import adpipe
from adpipe.api import demo
from adpipe.atlases.atlas import cerebra
from adpipe.atlases.template import ATLAS_IDS, MAP_GRID
from adpipe.geometry.files import load_volume
from adpipe.study.files import read_table
from adpipe.study.layout import StudyFolder
from adpipe.workflows.step import Feature, Findings, Output, Step
from adpipe.workflows.steps import FEATURES, STEPS

ALGORITHM_VERSION = 1


@pytest.fixture
def manifest(inputs):
    for index in range(8):
        name = inputs.image(f"gm{index}.nii", MAP_GRID.with_spacing(12))
        inputs.add(subject=f"{index:03}", diagnosis=["CN", "AD"][index % 2], gm=name)
    return inputs.manifest


def test_the_functions_give_the_files_of_the_command_line(manifest, quick, tmp_path, request):
    overrides = {"validation.repeats": 1, "features.patches.widths": [11]}
    study = adpipe.classify(
        adpipe.preprocess(str(manifest), tmp_path / "api"), tasks="AD-vs-CN", overrides=overrides, jobs=1
    )
    request.getfixturevalue("adpipe")("run", manifest, tmp_path / "cli", "--jobs", 1, *quick)
    assert study.tasks() == ["AD-vs-CN"] and study.failed == []
    assert study.table("predictions", "AD-vs-CN").equals(read_table(tmp_path / "cli/AD-vs-CN/predictions.tsv"))
    assert list(study.maps()) == list(study.table("subjects")["subject"])
    assert mean_img(list(study.maps().values())).get_fdata().mean() == pytest.approx(0.5, abs=0.02)
    for ask, message in (
        (lambda: study.table("metrics"), "AD-vs-CN"),
        (lambda: study.image("000", "wm"), "no current"),
    ):
        with pytest.raises(adpipe.InputError, match=message):
            ask()


@pytest.mark.parametrize("name", sorted(set(adpipe.__all__) - {"InputError", "MLTPS", "surface_distance"}))
def test_public_names_document_every_parameter(name):
    public = getattr(adpipe, name)
    assert all(f"{parameter} : " in public.__doc__ for parameter in inspect.signature(public).parameters)


def squared(config, gm):
    volume = load_volume(gm)
    return {"map": volume.with_data(volume.data**2)}, Findings()


def test_a_new_map_is_one_step(manifest, tmp_path, monkeypatch):
    feature = Feature("squared", "squared grey matter", "squared map")
    outputs = {"map": Output("desc-squared_density.nii.gz", feature=feature)}
    monkeypatch.setitem(sys.modules, "new_map", sys.modules[__name__])
    monkeypatch.setitem(
        STEPS,
        "squared",
        Step("squared", "new_map:squared", "new_map", outputs, needs={"gm": ("gm.copy",)}, role="on demand"),
    )
    monkeypatch.setitem(FEATURES, "squared", feature)
    overrides = {"features.sets": "gm+squared", "validation.repeats": 1, "features.patches.widths": [23]}
    overrides["stats.permutations"] = 20
    study = adpipe.run(manifest, tmp_path / "study", overrides=overrides, jobs=1)
    assert "gm+squared" in set(study.table("metrics", "AD-vs-CN")["features"])
    assert (study.path / "AD-vs-CN/stats/squared_t.nii.gz").exists()
    assert "grey matter + squared grey matter" in (study.path / "report.html").read_text("utf-8")
    assert "report lacks" not in next(study.path.glob("logs/*")).read_text("utf-8")
    predicted = adpipe.predict(study.path / "AD-vs-CN/model.adpipe", manifest, tmp_path / "new", jobs=1)
    assert set(predicted.table("predictions")["features"]) == {"gm+squared"}


def test_the_demos_atrophy_is_found_by_ants_from_a_script_without_a_main_guard(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "PEOPLE_PER_GROUP", 1)
    manifest = demo.simulate_into(StudyFolder(tmp_path / "demo"), seed=0, jobs=1)
    assert read_table(manifest)["diagnosis"].tolist() == ["atrophy"] * 3 + ["CN"] * 3
    call = f"adpipe.preprocess({str(manifest)!r}, {str(tmp_path / 'demo')!r}, participants='sim01', jobs=1)"
    (tmp_path / "script.py").write_text(f"import adpipe\nprint('started')\n{call}\n")
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, check=True)
    assert done.stdout.count("started") == 1 and "SIMULATED" in done.stdout
    study = adpipe.Study(tmp_path / "demo")
    [row] = study.table("subjects").itertuples()
    assert "method: ants" in (study.path / "config.yaml").read_text()
    assert row.hippocampus_change_pct_per_year < -2 and row.ventricle_change_pct_per_year > 4  # Planted: -6 and 10.
    assert np.isin([17, 53], study.image("sim01", "structures").get_fdata()).all()
    visits, rates = study.table("visits"), study.table("rates").set_index("region")["change_pct_per_year"]
    assert (
        visits["hippocampus_left_ml"][0] == row.hippocampus_left_ml and visits["ventricle_ml"].is_monotonic_increasing
    )
    assert rates["hippocampus"] == pytest.approx(row.hippocampus_change_pct_per_year, rel=0.25)
    assert rates["left amygdala"] < -2 and abs(rates["left precentral"]) < 1
    grey = study.image("sim01", "gm_visits").get_fdata()
    hippocampus_ml = grey[np.isin(cerebra().labels, [ATLAS_IDS[17], ATLAS_IDS[53]])].sum(0)
    slope = np.polyfit(visits["years"], 100 * np.log(hippocampus_ml), 1)[0]
    assert slope == pytest.approx(rates["hippocampus"], rel=0.25)  # A user's atlas reads its rates from this map.
