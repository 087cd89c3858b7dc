import shutil

import nibabel as nib
import numpy as np
import pytest

from adpipe import Study
from adpipe.config.loading import load_config
from adpipe.geometry.files import load_volume
from adpipe.study.files import read_table
from adpipe.study.layout import StudyFolder

pytestmark = pytest.mark.usefixtures("standins")


@pytest.fixture
def rerun(adpipe, inputs, study):
    """Preprocess, and return the steps that were done anew."""

    def dates():
        endings = {"anatomy": "label-GM_probseg.nii.gz", "change": "desc-magnitude_change.nii.gz"}
        files = [(step, path) for step, end in endings.items() for path in study.root.glob(f"sub-*/anat/*_{end}")]
        return {(f"{path.parts[-3][4:]} {step}", path.stat().st_mtime_ns) for step, path in files}

    def run(*words, status=0):
        before = dates()
        inputs.save()
        adpipe("preprocess", inputs.manifest, study.root, "--jobs", 2, *words, status=status)
        return {name for name, _ in dates() - before}

    return run


def table(study):
    return read_table(study.subjects_file).set_index("subject")


def test_a_rerun_redoes_exactly_what_is_stale(rerun, inputs, study, monkeypatch):
    first, _ = inputs.scan("A", diagnosis="AD"), inputs.scan("B")
    assert rerun("--config", "fast") == {"A anatomy", "B anatomy"}
    first["diagnosis"] = "MCI"
    (inputs.folder / first["t1w"]).touch()
    assert rerun("--set", "seed=3", "--set", "validation.repeats=2") == set()
    assert table(study).diagnosis["A"] == "MCI"
    followup = inputs.scan("A", days=365)
    assert rerun() == {"A change"}
    assert load_config([study.config_file]) == load_config(["fast"], ["seed=3"])
    assert rerun("--set", "longitudinal.method=ants") == {"A change"}
    followup["days"] = 400
    assert rerun() == {"A change"}
    monkeypatch.setattr("adpipe.imaging.change.ALGORITHM_VERSION", -1)
    assert rerun() == {"A change"}
    inputs.image(first["t1w"], load_volume(inputs.folder / first["t1w"]).grid)
    assert rerun() == {"A anatomy", "A change"}
    study.subject_file("B", "label-CSF_probseg.nii.gz").unlink()
    assert rerun() == {"B anatomy"}
    assert rerun("--set", "segmentation.bias_cutoff_mm=99") == {"A anatomy", "A change", "B anatomy"}
    monkeypatch.setattr("adpipe.imaging.anatomy.ALGORITHM_VERSION", -1)
    assert rerun() == {"A anatomy", "A change", "B anatomy"}
    inputs.rows = [first]
    assert rerun() == set()
    assert (
        list(table(study).index)
        == list(read_table(study.root / "regional_volumes.tsv").set_index("subject").index)
        == ["A"]
    )
    assert not list(study.root.rglob("*_change.*"))
    assert np.isnan(table(study).brain_change_pct_per_year["A"])


def test_a_followup_added_later_gives_the_numbers_of_one_run(rerun, adpipe, inputs, study, results, tmp_path):
    inputs.scan("A")
    rerun()
    inputs.scan("A", days=365)
    rerun()
    adpipe("preprocess", inputs.manifest, tmp_path / "at once", "--jobs", 1)
    assert results(study) == results(StudyFolder(tmp_path / "at once"))


@pytest.mark.parametrize("name", ["*_desc-survey_fit.npz.gz", "*_from-T1w_*_xfm.nii.gz"])
def test_a_damaged_file_of_the_baseline_is_named_and_made_anew_once_deleted(rerun, inputs, study, name):
    inputs.scan("A")
    rerun()
    (path,) = study.root.glob(f"sub-A/anat/{name}")
    path.write_bytes(path.read_bytes()[:-200] + bytes(200))
    inputs.scan("A", days=365)
    rerun(status=1)
    assert f"{path.name} is damaged" in table(study).reason["A"] and "Delete it" in table(study).reason["A"]
    path.unlink()
    assert rerun() == {"A anatomy", "A change"}


def test_a_study_and_its_inputs_can_be_moved(rerun, adpipe, inputs, study, tmp_path):
    inputs.scan("A")
    rerun()
    moved = StudyFolder(shutil.copytree(study.root, tmp_path / "elsewhere"))
    made = moved.subject_file("A", "label-GM_probseg.nii.gz").stat().st_mtime_ns
    shutil.rmtree(study.root)
    manifest = shutil.copytree(inputs.folder, tmp_path / "copy", copy_function=shutil.copy) / "manifest.csv"
    shutil.rmtree(inputs.folder)
    assert "1 done" in adpipe("status", moved.root)
    adpipe("preprocess", manifest, moved.root)
    assert moved.subject_file("A", "label-GM_probseg.nii.gz").stat().st_mtime_ns == made


def test_each_fault_fails_its_own_subject(rerun, adpipe, inputs, study, standins):
    inputs.scan("crash", order=standins.CRASH)
    inputs.scan("knee", order=standins.NOT_A_BRAIN)
    inputs.add(subject="missing", t1w="absent.nii.gz", days=0)
    cut = inputs.folder / inputs.scan("cut")["t1w"]
    whole = cut.read_bytes()
    cut.write_bytes(whole[:-40])
    inputs.scan("well")
    inputs.scan("late")
    inputs.scan("late", days=365, order=standins.CRASH)
    assert rerun(status=1) == {"well anatomy", "late anatomy"}
    expected = {"crash": "crashed", "knee": "1.nii.gz: This is not a", "missing": "absent.nii.gz", "cut": "damaged"}
    listed = {line.split()[0]: line for line in adpipe("status", study.root).splitlines() if line}
    for subject, words in expected.items():
        assert table(study).status[subject] == listed[subject].split()[1] == "failed"
        assert words in table(study).reason[subject]
        assert words in listed[subject]
    assert listed["late"].split()[1:3] == ["done", "failed"]
    cut.write_bytes(whole)
    assert rerun(status=1) == {"cut anatomy"}
    assert table(study).query("status == 'ok'").index.tolist() == ["cut", "well"]


def test_a_scan_that_is_away_for_a_while_costs_no_work(rerun, inputs, study):
    path = inputs.folder / inputs.scan("A")["t1w"]
    rerun()
    away = path.rename(path.with_name("away"))
    rerun(status=1)
    away.rename(path)
    assert rerun() == set()
    assert table(study).status["A"] == "ok"


def test_an_untrusted_pair_keeps_the_baseline(rerun, inputs, study, standins):
    inputs.scan("A")
    followup = inputs.scan("A", days=365)
    rerun()
    followup["t1w"] = inputs.image(
        "other.nii", load_volume(inputs.folder / followup["t1w"]).grid, standins.OTHER_PERSON
    )
    assert rerun() == set()
    assert (table(study).status["A"], table(study).quality["A"]) == ("ok", 0.9)
    assert "two people" in table(study).reason["A"]
    assert np.isnan(table(study).brain_change_pct_per_year["A"])
    assert not list(study.root.rglob("*_change.nii.gz"))


def test_shards_and_labels_add_up_to_the_whole(rerun, adpipe, inputs, study):
    for subject in ("007", "B_2", "C", "D"):
        inputs.scan(subject)
    assert rerun("--participant-label", "sub-007", "B2") == {"007 anatomy", "B2 anatomy"}
    assert list(table(study).index) == ["007", "B_2"]
    assert "2 done, 2 pending" in adpipe("status", study.root)
    assert rerun("--shard", "1/2") == {"D anatomy"}
    assert rerun("--shard", "0/2") == {"C anatomy"}
    assert list(table(study).status) == 4 * ["ok"]


def test_the_same_scan_in_another_format_is_flagged(rerun, inputs, study):
    original = nib.load(inputs.folder / inputs.scan("A")["t1w"])
    nib.save(nib.MGHImage(original.get_fdata(dtype="f4"), original.affine), inputs.folder / "again.mgz")
    inputs.add(subject="B", t1w="again.mgz", days=0)
    inputs.scan("C")
    rerun()
    assert table(study).duplicate_of.dropna().to_dict() == {"A": "B", "B": "A"}


def test_exclusion_lasts_and_can_be_undone(rerun, adpipe, inputs, study, standins):
    inputs.scan("A")
    inputs.scan("B", order=standins.NOT_A_BRAIN)
    rerun(status=1)
    adpipe("exclude", study.root, "A", "B", "--reason", "=moved")
    assert rerun() == set()
    assert table(study)[["status", "reason"]].to_numpy().tolist() == 2 * [["excluded", "=moved"]]
    adpipe("exclude", study.root, "A", "--undo")
    assert list(table(study).status) == ["ok", "excluded"]


def test_users_files_pass_through_without_a_process(rerun, inputs, study, monkeypatch):
    monkeypatch.delattr("adpipe.workflows.isolation.Isolator.call")
    inputs.maps(1)
    inputs.rows[0] |= {"status": "married", "tiv_ml": 1500, "hippocampus_left_ml": 9}
    labels = np.zeros((9, 9, 9), "i4")
    labels[:5, :5, :5], labels[8] = 17, 2035
    nib.save(nib.MGHImage(labels, np.diag([2, 2, 2, 1])), inputs.folder / "aseg.mgz")
    inputs.add(subject="L", labels="aseg.mgz")
    inputs.add(subject="native", gm="aseg.mgz")
    rerun(status=1)
    assert np.array_equal(
        Study(study.root).maps()["000"].get_fdata(dtype="f4"), load_volume(inputs.folder / "gm0.nii").data
    )
    assert np.array_equal(load_volume(study.subject_file("L", "desc-supplied_dseg.nii.gz")).data, labels)
    assert table(study).loc["000", ["status", "input_status", "tiv_ml"]].tolist() == ["ok", "married", 1500]
    assert table(study).hippocampus_left_ml.dropna().to_dict() == {"L": pytest.approx(1)}
    assert "MNI" in table(study).reason["native"]
