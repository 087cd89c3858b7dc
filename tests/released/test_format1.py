"""Studies and a model that adpipe 0.1.0 wrote (see write_fixtures.py): they open whole, and their numbers stand."""

import shutil
import tarfile
from pathlib import Path

import nibabel as nib
import pandas as pd
import pytest

from adpipe import Study
from adpipe.analyses import compatibility
from adpipe.analyses.compatibility import VersionMatch
from adpipe.atlases.template import MAP_GRID
from adpipe.study.files import read_json, read_table
from adpipe.workflows.steps import SEGMENTATION

SETTINGS = (
    "--config",
    "inputs/settings.yaml",
    "--set=stats.permutations=20",
    "--set=stats.measures=shape",
    "--jobs",
    1,
)
METHOD = ("--set=features.regions=false", "--set=classify.voters=0", "--set=classify.wrapper.criterion=1-nn")
MODEL = "study/ill-vs-CN/model.adpipe"


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def files(folder, pattern="**/*"):
    """The date and bytes of each file."""
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in Path(folder).glob(pattern) if path.is_file()}


def assert_same_tables(old, new, pattern):
    """Every released column, to within the rounding of another machine's arithmetic."""
    paths = list(Path(old).glob(pattern))
    assert paths
    for path in paths:
        expected, found = read_table(path), read_table(new / path.relative_to(old))
        if path.name == "shape_map.tsv":  # Its test is now the linear model's, whose permutations are other ones.
            assert list(found) == list(expected)
            assert (
                found["t"].corr(expected.pop("t")) > 0.99
                and found["p_corrected"].corr(expected.pop("p_corrected")) > 0.9
            )
        if path.name == "selection_frequency.tsv":  # A cube now counts for all that it covers.
            assert set(expected) <= set(found) and set(expected["region"][:3]) <= set(found["region"])
            continue
        if "width" in expected:  # And it is named for all that.
            del expected["region"]
        found = found[found.filter(like="features").ne("hippocampus").all(axis=1)].reset_index(drop=True)
        if path.name == "regional_volumes.tsv" and expected.empty:  # Supplied labels now give rows.
            continue
        expected = expected.drop(columns=expected.filter(regex="(hippocampus|amygdala)_gm_in_atlas"))  # And these.
        pd.testing.assert_frame_equal(found[list(expected)], expected, rtol=1e-4, atol=1e-6, obj=str(path))


def test_supplied_maps_give_the_released_numbers(adpipe):
    adpipe("run", "inputs/manifest.csv", "new", *SETTINGS, *METHOD)
    for pattern in ("*.tsv", "ill-vs-CN/s[!h]*.tsv", "ill-vs-CN/[!s]*.tsv"):
        assert_same_tables("study", Path("new"), pattern)
    old, new = (read_json(Path(root, "ill-vs-CN/classification.json")) for root in ("study", "new"))
    assert old["task"].items() <= new["task"].items()
    assert all(new[key] == old[key] for key in ("headline", "subjects", "confounds", "warnings"))
    assert set(old["files"]) <= set(new["files"])
    assert read_json(Path("new/ill-vs-CN/shape_summary.json"))["confounds"]["removed"] == ["age"]

    adpipe("shape", "new", *SETTINGS, "--set", "features.confounds.remove=false")
    assert_same_tables("study", Path("new"), "ill-vs-CN/shape_*.tsv")
    names = [{path.relative_to(root) for path in Path(root).glob("[!.]*/**/[!.]*")} for root in ("study", "new")]
    assert names[0] <= names[1]


def test_fengs_experiment_gives_the_released_numbers_from_the_released_matches(adpipe, monkeypatch):
    shutil.copytree("pairwise", "again")
    Path("again/ill-vs-CN/shape_metrics.tsv").unlink()
    monkeypatch.setattr("adpipe.analyses.shape_pairs.distances_from", None)
    monkeypatch.setattr("adpipe.workflows.surfaces.fit_structures", None)
    adpipe("shape", "again", "--config", "feng", *SETTINGS, "--set", "shape.repeats=1")
    assert_same_tables("pairwise", Path("again"), "ill-vs-CN/*.tsv")


def test_the_released_model_gives_its_scores_on_maps_whatever_the_algorithms(adpipe, monkeypatch):
    for module in ("anatomy", "change"):
        monkeypatch.setattr(f"adpipe.imaging.{module}.ALGORITHM_VERSION", 999)
    before = files("study")
    adpipe("predict", MODEL, "inputs/new.csv", "new", "--jobs", 1)
    assert_same_tables("predictions", Path("new"), "*.tsv")
    assert files("study") == before


def test_on_scans_a_model_uses_what_still_matches_or_says_how_to_retrain(adpipe, inputs, standins, monkeypatch):
    monkeypatch.setattr("adpipe.imaging.change.ALGORITHM_VERSION", 999)
    monkeypatch.setattr("adpipe.imaging.anatomy.ALGORITHM_VERSION", 999)
    for days in (0, 365):
        inputs.add(subject="A", days=days, t1w=inputs.image(f"{days}.nii", MAP_GRID.with_spacing(12)))
    printed = adpipe("predict", MODEL, inputs.manifest, "new", status=2)
    assert "joint: " in printed and "from 12 ill and 12 CN" in printed and not Path("new").exists()
    command = printed.partition("Retrain it with: adpipe ")[2].splitlines()[0]
    assert command.startswith("run TRAINING_INPUT STUDY --task=ill-vs-CN --set features.sets=gm,dm,joint,gm+shape")

    match = VersionMatch("segmentation.gm_modulated", {"segmentation": 1}, {"segmentation": SEGMENTATION.version})
    monkeypatch.setattr(compatibility, "STILL_MATCH", (match,))
    assert "applied without them" in adpipe("predict", MODEL, inputs.manifest, "new", "--jobs", 1)
    assert Study("new").table("predictions")["features"].tolist() == ["gm"]


def test_reading_a_study_leaves_it_as_it_is(adpipe):
    before = files(".")
    printed = adpipe("status", "study")
    assert printed.splitlines()[-1].split()[1:4] == 3 * ["done"] and "shape:       24 done" in printed
    assert "predictions: done" in adpipe("status", "predictions")
    assert Study("study").table("metrics", "ill-vs-CN").equals(read_table(Path("study/ill-vs-CN/metrics.tsv")))
    assert files(".") == before


@pytest.mark.parametrize("name", ["study", "pairwise", "predictions", "scans"])
def test_a_migration_changes_no_result(adpipe, name):
    results = {path: content for path, (_, content) in files(name, "[!r.]*/**/[!.]*").items()}
    tables, status = files(name, "*.tsv"), adpipe("status", name)
    adpipe("report", name, "--jobs", 1)
    assert read_json(Path(name, "dataset_description.json"))["AdpipeFormatVersion"] == 2
    assert {path: path.read_bytes() for path in results} == results
    for path, (_, content) in tables.items():
        assert path.read_bytes() == content, path
    assert adpipe("status", name) == status
    pages = [
        path for path in Path(name).rglob("*.html") if path.parent.name != "subjects"
    ]  # Stand-ins make no pictures.
    page = "".join(path.read_text("utf-8") for path in pages)
    assert ("nearest its centre" in page) == (name == "study")
    assert "Out of date" not in page and "could not be" not in page


def test_a_moved_study_redoes_only_the_shape_validation_that_gained_confounds(adpipe):
    kept = files("study", "sub-*/anat/*") | files("study", "ill-vs-CN/m*")
    adpipe("run", "inputs/manifest.csv", "study", *SETTINGS, *METHOD)
    assert kept.items() <= files("study").items()
    assert read_json(Path("study/ill-vs-CN/shape_summary.json"))["confounds"]["removed"] == ["age"]


def test_scans_keep_their_states_and_are_redone_only_by_a_newer_algorithm(adpipe, standins):
    with pytest.MonkeyPatch.context() as as_released:
        for module in ("anatomy", "change"):
            as_released.setattr(f"adpipe.imaging.{module}.ALGORITHM_VERSION", 1)
        status = Study("scans").status().set_index("subject")
    assert status["preprocess"].tolist() == ["done", "done", "failed", "done", "excluded"]
    assert status["change"].tolist() == ["done", "-", "-", "refused", "-"] and "not a brain" in status["reason"]["C"]

    assert Study("scans").status()["change"][0] == "stale"
    assert isinstance(Study("scans").maps("dm")["A"], nib.Nifti1Image)
    kept = files("scans", "sub-*/anat/*")
    adpipe("preprocess", "inputs/scans.csv", "scans", status=1)
    redone = {path.name for path, value in files("scans", "sub-*/anat/*").items() if kept.get(path) != value}
    assert {"sub-A_desc-displacement_change.nii.gz", "sub-A_label-GM_probseg.nii.gz"} <= redone
    assert set(Study("scans").table("rates")["subject"]) == {"A"}


@pytest.mark.parametrize("fault", ["killed", "regrouped"])
def test_what_was_stale_is_not_adopted_as_current(adpipe, fault):
    if fault == "killed":
        Path("study/ill-vs-CN/.results").unlink()
    else:
        summary = Path("study/ill-vs-CN/classification.json")
        summary.write_text(summary.read_text().replace('"000": "ill"', '"000": "CN"'))
    assert adpipe("status", "study").splitlines()[-1].split()[2:4] == ["stale", "done"]
