"""Whatever a result depends on is in its key, and status, the report and every command agree about it."""

import re
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

from adpipe import InputError, Study
from adpipe.atlases.template import MAP_GRID
from adpipe.study.files import read_table


@pytest.fixture
def study(adpipe, inputs, quick, tmp_path):
    """Eight people with coarse maps, whose groups are AD and CN, or by their outcomes pMCI and sMCI."""
    for index in range(8):
        name = inputs.image(f"gm{index}.nii", MAP_GRID.with_spacing(12))
        inputs.add(subject=f"{index:03}", diagnosis=["CN", "AD"][index % 2], gm=name)
    adpipe("run", inputs.manifest, tmp_path / "study", "--jobs", 1, *quick)
    return tmp_path / "study"


@pytest.fixture
def classified(adpipe):
    """The state of the classification, once status, the report and the Python API agree on it."""

    def state(study, task="AD-vs-CN"):
        found = next(line.split()[2] for line in adpipe("status", study).splitlines() if line.startswith(task))
        adpipe("report", study)
        notices = re.findall(r"Out of date.*?</pre>", (study / "report.html").read_text("utf-8"), re.DOTALL)
        assert any("adpipe classify" in notice for notice in notices) == (found == "stale")
        if found == "stale" and (study / task / "metrics.tsv").exists():
            with pytest.raises(InputError, match="adpipe classify"):
                Study(study).table("metrics", task)
        return found

    return state


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_another_horizon_makes_the_converters_stale(adpipe, inputs, study, quick, classified):
    shutil.rmtree(study / "AD-vs-CN")
    for row, months in zip(inputs.rows, [None, 12, None, 12, None, 12, None, 30], strict=True):
        row |= {"diagnosis": "MCI", "conversion_months": months, "followed_months": 6 if months else 48}
    inputs.save()
    adpipe("run", inputs.manifest, study, "--task", "pMCI-vs-sMCI", "--jobs", 1, *quick)
    assert classified(study, "pMCI-vs-sMCI") == "done"
    adpipe("preprocess", inputs.manifest, study, "--set", "cohort.conversion_months=24")
    assert classified(study, "pMCI-vs-sMCI") == "stale"
    adpipe("classify", study, "--task", "pMCI-vs-sMCI", "--jobs", 1, *quick, "--set", "cohort.conversion_months=36")
    assert classified(study, "pMCI-vs-sMCI") == "done"


def test_only_what_a_result_rests_on_makes_it_stale(adpipe, inputs, study, classified):
    inputs.rows[0]["shoe_size"] = 41
    inputs.add(subject="other", diagnosis="FTD", gm=inputs.image("other.nii", MAP_GRID.with_spacing(12)))
    adpipe("preprocess", inputs.manifest, study)
    assert classified(study) == "done"
    inputs.rows[0]["age"] = 70
    inputs.save()
    adpipe("preprocess", inputs.manifest, study)
    assert classified(study) == "stale"


def test_a_stale_model_is_refused_with_the_command_that_renews_it(adpipe, inputs, study, tmp_path):
    inputs.rows[0]["diagnosis"] = "AD"
    inputs.save()
    adpipe("preprocess", inputs.manifest, study)
    command = ["predict", study / "AD-vs-CN/model.adpipe", inputs.manifest, tmp_path / "out", "--jobs", 1]
    printed = adpipe(*command, status=2)
    assert "is stale" in printed and not (tmp_path / "out").exists()
    adpipe(*shlex.split(printed.partition("with: adpipe ")[2].splitlines()[0]), "--jobs", 1)
    adpipe(*command)


def test_a_prediction_is_withdrawn_when_its_person_changes_or_leaves(adpipe, inputs, study, tmp_path):
    def rows():
        return read_table(out / "predictions.tsv").set_index("subject")

    out = tmp_path / "out"
    command = ["predict", shutil.copy(study / "AD-vs-CN/model.adpipe", tmp_path), inputs.manifest, out, "--jobs", 1]
    adpipe(*command)
    before = rows()
    adpipe("exclude", out, "001")
    assert rows()["status"]["001"] == "excluded" and "predictions: done" in adpipe("status", out)
    inputs.image("gm2.nii", MAP_GRID.with_spacing(12))
    assert "002 no longer hold" in adpipe("preprocess", inputs.manifest, out)
    assert rows()["status"]["002"] == "stale" and "predictions: stale" in adpipe("status", out)
    assert rows().dropna(subset="score")[["score"]].equals(before.drop(["001", "002"])[["score"]])
    assert not {"001", "002"} & set(read_table(out / "drivers.tsv")["subject"])
    assert not list(out.glob("report/predictions/sub-00[12]*")) and "Out of date" in (out / "report.html").read_text(
        "utf-8"
    )
    adpipe(*command)
    assert rows()["score"].count() == 7 and "predictions: done" in adpipe("status", out)


KILLED = """
import os, signal, sys
from adpipe.cli import main
def watch(event, arguments):
    if event == "os.rename" and os.path.basename(arguments[1]) == sys.argv[1] and "scratch" not in str(arguments[1]):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(watch)
main(sys.argv[2:])
"""


def test_a_kill_while_classify_writes_mixes_nothing_and_vouches_for_nothing(adpipe, study, quick, classified):
    command = ["classify", str(study), "--jobs", "1", *quick, "--set", "classify.wrapper.patience=1"]
    assert subprocess.run([sys.executable, "-c", KILLED, "roc.tsv", *command]).returncode == -signal.SIGKILL
    assert (study / "AD-vs-CN/metrics.tsv").exists() and not (study / "AD-vs-CN/model.adpipe").exists()
    assert classified(study) == "stale" and "patience=1" in (study / "report.html").read_text("utf-8")
    adpipe(*command)
    assert classified(study) == "done"


def test_predict_leaves_another_study_as_it_is(adpipe, inputs, study, tmp_path):
    adpipe("preprocess", inputs.manifest, tmp_path / "other", "--config", "fast")
    before = contents(tmp_path / "other")
    del inputs.rows[2:]
    inputs.save()
    printed = adpipe("predict", study / "AD-vs-CN/model.adpipe", inputs.manifest, tmp_path / "other", status=2)
    assert "Give a new folder" in printed and contents(tmp_path / "other") == before


@pytest.mark.parametrize(("model", "manifest"), [("absent.adpipe", "manifest.csv"), ("model.adpipe", "absent.csv")])
def test_a_refused_predict_leaves_nothing(adpipe, inputs, study, tmp_path, model, manifest):
    assert "absent" in adpipe(
        "predict", study / "AD-vs-CN" / model, inputs.folder / manifest, tmp_path / "out", status=2
    )
    assert not (tmp_path / "out").exists()


def test_one_new_row_says_who_leaves_and_add_keeps_them(adpipe, inputs, study, classified):
    (notes := study / ".partial-notes.txt").write_text("mine")
    inputs.rows.clear()
    inputs.add(subject="new", diagnosis="FTD", gm=inputs.image("new.nii", MAP_GRID.with_spacing(12)))
    printed = adpipe("preprocess", inputs.manifest, study)
    assert "8 of the study's 8 subjects" in printed and "--add" in printed and classified(study) == "stale"
    (inputs.folder / "gm0.nii").unlink()
    assert "9 ok" in adpipe("preprocess", inputs.manifest, study, "--add")
    assert classified(study) == "done" and notes.read_text() == "mine"
    assert "other cohort settings" in adpipe(
        "preprocess", inputs.manifest, study, "--add", "--set=cohort.followup_months=9", status=2
    )
    inputs.rows[0]["subject"] = "0-01"
    inputs.save()
    assert "share a file name with 001" in adpipe("preprocess", inputs.manifest, study, "--add", status=2)


def test_adding_a_follow_up_alone_cannot_make_it_the_baseline(adpipe, inputs, standins, tmp_path):
    inputs.scan("A"), inputs.scan("A", days=365)
    adpipe("preprocess", inputs.manifest, tmp_path / "study")
    del inputs.rows[0]
    inputs.save()
    assert "List them all" in adpipe("preprocess", inputs.manifest, tmp_path / "study", "--add", status=2)


def test_a_model_whose_maps_were_cleared_away_is_applied_with_a_warning(adpipe, inputs, study, tmp_path):
    shutil.rmtree(study / "sub-000")
    printed = adpipe("predict", study / "AD-vs-CN/model.adpipe", inputs.manifest, tmp_path / "out", "--jobs", 1)
    assert "may be stale" in printed


def test_status_sees_an_input_that_was_overwritten_but_not_one_that_was_touched_or_removed(inputs, study):
    inputs.image("gm0.nii", MAP_GRID.with_spacing(12))
    (inputs.folder / "gm1.nii").touch()
    (inputs.folder / "gm2.nii").unlink()
    status = Study(study).status()
    assert status["preprocess"].tolist() == ["stale", *["done"] * 7] and "has changed" in status["reason"][0]
