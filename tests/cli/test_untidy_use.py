"""What people do between commands, and cohorts with gaps."""

import numpy as np
import pytest

from adpipe.atlases.template import MAP_GRID
from adpipe.geometry.files import load_volume, save_volume
from adpipe.geometry.volume import Volume
from adpipe.study.files import read_table


def results_of(study):
    return {str(path.relative_to(study.root)) for path in study.root.glob("*-vs-*/*metrics.tsv")}


def test_a_small_third_group_costs_the_other_task_nothing(adpipe, inputs, study, quick):
    inputs.maps(11)
    for row in inputs.rows[8:]:
        row["diagnosis"] = "AA"  # Its task comes first.
    inputs.labels()
    command = ["run", inputs.manifest, study.root, "--jobs", 1, *quick]
    (lost := inputs.folder / "gm8.nii").rename(aside := inputs.folder / "aside")
    assert "AA-vs-CN has 2 usable AA" in adpipe(*command, status=2)
    assert results_of(study) == {"AD-vs-CN/metrics.tsv", "AD-vs-CN/shape_metrics.tsv"}

    aside.rename(lost)
    assert "Shapes were not compared. The task AA-vs-CN" in adpipe(*command)
    assert results_of(study) == {"AA-vs-CN/metrics.tsv", "AD-vs-CN/metrics.tsv", "AD-vs-CN/shape_metrics.tsv"}


def test_too_few_maps_do_not_stop_the_shapes(adpipe, inputs, study, quick):
    inputs.maps(8)
    for row in inputs.rows[2:]:
        del row["gm"]
    inputs.labels()
    adpipe("run", inputs.manifest, study.root, "--jobs", 1, *quick, status=2)
    assert results_of(study) == {"AD-vs-CN/shape_metrics.tsv"}


def test_an_edit_to_the_table_of_subjects_is_told_and_kept_aside(adpipe, inputs, study):
    inputs.maps(2)
    adpipe("preprocess", inputs.manifest, study.root)
    assert "edits" not in adpipe("exclude", study.root, "000")
    study.subjects_file.write_text(study.subjects_file.read_text().replace("AD", "FTD"))
    assert "Your edits" in adpipe("report", study.root)
    assert list(read_table(study.subjects_file)["diagnosis"]) == ["CN", "AD"]
    assert list(read_table(next(study.logs_dir.glob("*.tsv")))["diagnosis"]) == ["CN", "FTD"]
    assert "edits" not in adpipe("report", study.root)


@pytest.mark.parametrize("command", [["run"], ["preprocess"], ["predict", "model.adpipe"]])
def test_the_input_folder_cannot_be_the_study(adpipe, tmp_path, command):
    assert "is the input" in adpipe(*command, tmp_path, tmp_path / ".", status=2)
    assert not list(tmp_path.iterdir())


def test_a_refusal_is_not_announced_as_a_report(adpipe, inputs, study):
    inputs.maps(2)
    assert "The report is" in adpipe("preprocess", inputs.manifest, study.root)
    assert adpipe("classify", study.root, status=2).startswith("Error")


def test_check_names_those_who_lack_a_deformation_map(adpipe, inputs):
    inputs.maps(8)
    assert "left out" not in adpipe("check", inputs.manifest)
    for row in inputs.rows[:7]:
        row["dm"] = row["gm"]
    inputs.save()
    printed = adpipe("check", inputs.manifest)
    assert "with their own dm: 7" in printed and "classifies them too (1): 007" in printed
    assert "left out" not in adpipe("check", inputs.manifest, "--set", "features.sets=gm")


@pytest.mark.parametrize("value", [0, np.nan])
def test_an_empty_map_fails_its_subject(adpipe, inputs, study, value):
    inputs.maps(2)
    save_volume(Volume(np.full(MAP_GRID.shape, value, "f4"), MAP_GRID), inputs.folder / "gm0.nii")
    assert "gm0.nii is empty" in adpipe("preprocess", inputs.manifest, study.root, status=1)
    assert list(read_table(study.subjects_file)["status"]) == ["failed", "ok"]


def test_new_patches_make_the_classification_stale(adpipe, analyses, inputs, study, quick):
    def states():
        return analyses(study.root, "extract-patches", "classify")

    inputs.maps(6)
    adpipe("run", inputs.manifest, study.root, "--jobs", 1, *quick)
    adpipe("extract-patches", study.root, "--jobs", 1, *quick)
    assert states() == ["done", "done"]
    adpipe("extract-patches", study.root, "--jobs", 1, *quick, "--set", "seed=1")
    assert states() == ["done", "stale"]
    assert "Out of date" in study.report_file.read_text("utf-8")
    adpipe("classify", study.root, "--jobs", 1, *quick)
    assert states() == ["done", "done"]


def test_a_map_in_other_units_is_left_out_and_gets_no_prediction(adpipe, inputs, study, quick, tmp_path):
    inputs.maps(8)
    volume = load_volume(inputs.folder / "gm4.nii")
    save_volume(volume.with_data(255 * volume.data), inputs.folder / "gm4.nii")
    adpipe("preprocess", inputs.manifest, study.root)
    assert "the gm map of 004 is over" in adpipe("classify", study.root, "--jobs", 1, *quick)
    folder = study.task_dir("AD-vs-CN")
    for name in ("splits.tsv", "predictions.tsv"):
        assert set(read_table(folder / name)["subject"]) == {f"{n:03}" for n in range(8)} - {"004"}
    assert "No prediction for 004;" in adpipe(
        "predict", folder / "model.adpipe", inputs.manifest, tmp_path / "o", status=1
    )


def test_shape_shows_its_result_and_who_is_missing(adpipe, inputs, study, quick):
    inputs.maps(10)
    inputs.labels()
    for row in inputs.rows[8:]:
        del row["labels"]
    inputs.save()
    adpipe("preprocess", inputs.manifest, study.root)
    printed = adpipe("shape", study.root, "--jobs", 1, *quick)
    table = read_table(study.task_dir("AD-vs-CN") / "shape_metrics.tsv").query("structure == 'all'")
    assert "008, 009: has no segmentation" in printed
    for row in table.itertuples():
        assert f"{row.features} lda {row.balanced_accuracy:.3f}" in " ".join(printed.split())


def test_maps_of_two_origins_may_not_follow_the_groups(adpipe, inputs, study, quick, standins):
    inputs.maps(6)
    command = ["run", inputs.manifest, study.root, "--jobs", 1, *quick, "--set", "stats.measures=gm"]
    for rows, status, words in [(inputs.rows[:1], 0, "blurs the result"), (inputs.rows[2::2], 2, "two programs")]:
        for row in rows:
            row["t1w"] = inputs.image(row.pop("gm"), MAP_GRID.with_spacing(12))
        inputs.save()
        assert words in adpipe(*command, status=status)
