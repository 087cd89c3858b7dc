import shlex
import shutil
import subprocess
import sys

import pytest
from made_up_study import make_study

from adpipe import Study
from adpipe.analyses.analysis import CLASSIFY, TaskResult
from adpipe.analyses.results import Classification
from adpipe.config import Config
from adpipe.config.loading import differences, load_config
from adpipe.datasets.tasks import Task
from adpipe.report import overview, subject_pictures
from adpipe.report.overview import write_report
from adpipe.report.words import sizes
from adpipe.study.dataset import mark_simulated
from adpipe.study.files import read_json, read_table, write_json, write_table
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.plan import Plan
from adpipe.workflows.tables import write_tables


def task_dir(study):
    return study.task_dir(*Study(study.root).tasks())


def dates(study):
    return {path: path.stat().st_mtime_ns for path in [study.report_file, *study.report_dir.rglob("*.*")]}


def methods_page(study):
    return study.report_dir / "methods.html"


def result_page(study, stem):
    return study.report_dir / "results" / f"{task_dir(study).name}_{stem}.html"


def test_the_overview_leads_with_the_nested_result_and_who_was_included(analysed, text):
    metrics = read_table(task_dir(analysed) / "metrics.tsv").set_index(["features", "classifier", "protocol"])
    row = metrics.sort_index().loc["joint", "ml-tps", "nested"]
    lead = text(analysed.report_file).partition("Sensitivity")[0]
    assert f"told <b>ill&</b> from CN with a balanced accuracy of {row['balanced_accuracy']:.1%}" in lead
    assert f"(95% interval {row['balanced_accuracy_low']:.0%} to {row['balanced_accuracy_high']:.0%})" in lead
    assert "6 <b>ill&</b> and 6 CN subjects were included, and 1 left out." in text(analysed.report_file)
    assert "12_gm.nii.gz" in text(analysed.report_file)


def test_the_papers_figures_are_marked_as_from_adni_and_the_study_is_not_called_alzheimers(analysed, text):
    pages = [analysed.report_file, result_page(analysed, "classification"), result_page(analysed, "shape")]
    page = " ".join(map(text, pages))
    assert all(f"Table {number}." in page for number in (1, 2, 3)) and "Section 3.1" in page
    assert "Paper, from ADNI" in page and "Alzheimer" not in page
    for cell in ('<td class="n adni first">90.5</td>', '<td class="n adni">20.0%</td>'):
        assert any(cell in each.read_text("utf-8") for each in pages)


def test_a_published_headline_is_called_optimistic_in_words_and_in_its_figures(analysed, copy, text):
    study = copy(analysed)
    summary = read_json(task_dir(study) / "classification.json")
    summary["headline"]["protocol"] = "published"
    write_json(summary, task_dir(study) / "classification.json")
    write_report(Inventory(study))
    assert "optimistic" in text(study.report_file).partition("Sensitivity")[0]
    for name in ("accuracy", "roc"):
        assert "optimistic" in (study.report_dir / "figures" / f"{task_dir(study).name}_{name}.svg").read_text("utf-8")


@pytest.mark.parametrize("has_nested", [True, False])
def test_an_optimistic_score_vouches_for_no_region(analysed, copy, text, has_nested):
    study = copy(analysed)
    summary, path = read_json(task_dir(study) / "classification.json"), task_dir(study) / "metrics.tsv"
    summary["headline"]["protocol"] = "published"
    write_json(summary, task_dir(study) / "classification.json")
    metrics = read_table(path)
    is_nested = metrics["protocol"] == "nested"
    metrics["balanced_accuracy_low"] = is_nested.map({True: 0.4, False: 0.9})
    write_table(metrics[~is_nested | has_nested], path)
    write_report(Inventory(study))
    assert "folds agree" not in text(study.report_file) and "may be noise" in text(result_page(study, "classification"))


def test_groups_that_are_named_by_numbers_stand_apart_from_their_sizes():
    assert sizes({"CN": 23, "1": 10, "0.5": 15}, ["1", "0.5", "CN"]) == "10 “1”, 15 “0.5” and 23 CN"


def test_an_interval_that_holds_chance_claims_nothing(analysed, copy, text):
    study = copy(analysed)
    path = task_dir(study) / "metrics.tsv"
    write_table(read_table(path).assign(balanced_accuracy_low=0.49), path)
    write_report(Inventory(study))
    assert "did not tell <b>ill&</b> from CN clearly better than chance" in text(study.report_file)
    assert "folds agree" not in text(study.report_file) and "may be noise" in text(result_page(study, "classification"))


def test_a_simulated_study_says_so_on_every_page_and_figure_of_results(analysed, copy, text):
    study = copy(analysed)
    assert "simulated" not in text(study.report_file)
    mark_simulated(study, True)
    write_report(Inventory(study))
    assert all("simulated cohort" in text(page)[:250] for page in study.root.rglob("*.html"))
    figures = list(study.report_dir.glob("figures/*"))
    assert len(figures) == 12 and all("Simulated cohort" in figure.read_text("utf-8") for figure in figures)


def test_the_methods_follow_the_settings_that_were_used(analysed, scanned, tmp_path, text):
    maps, scans = text(methods_page(analysed)), text(methods_page(scanned))
    for words in ("not smoothed", "cubes 23 voxels wide", "used as supplied", "Xing EP", "Tenenbaum JB", "1 repeat "):
        assert words in maps and words not in scans
    for words in ("scans of 9 subjects were segmented", "Ashburner J", "SyN", "Avants BB"):
        assert words in scans and words not in maps
    fast = make_study(tmp_path, ["1"], method="gauss-newton")
    write_report(Inventory(fast))
    assert "Gauss-Newton" in text(methods_page(fast)) and "Avants" not in text(methods_page(fast))


def test_scans_of_an_earlier_algorithm_are_not_described_by_todays(scanned, copy, text, monkeypatch):
    assert "An earlier adpipe" not in text(scanned.report_file)
    monkeypatch.setattr("adpipe.imaging.change.ALGORITHM_VERSION", 999)
    write_report(Inventory(study := copy(scanned)))
    assert "An earlier adpipe" in text(study.report_file) and "An earlier adpipe" in text(methods_page(study))
    assert "SyN" not in text(methods_page(study))


def test_the_methods_say_which_covariates_left_which_features(analysed, copy, text, monkeypatch):
    study = copy(analysed)
    summary = read_json(task_dir(study) / "classification.json")
    summary["confounds"]["gm"]["removed"], summary["confounds"]["dm"]["removed"] = ["age", "tiv_ml"], ["age"]
    summary["fold_confounds"] = {"folds": 9, "removed": {"gm": {"site": 9, "tiv_ml": 2, "age": 9}, "dm": {}}}
    monkeypatch.setattr(Classification, "read", lambda _: Classification.model_validate(summary))
    write_report(Inventory(study))
    page = text(methods_page(study))
    assert "From grey matter, we regressed out site and age in all 9 training folds; head size in 2 of 9" in page
    assert "No training fold removed any covariate from deformation." in page
    assert "had age and head size removed from grey matter. It had age removed from deformation." in page


def test_a_study_without_results_says_so_and_names_its_failures(scanned, text):
    page = text(scanned.report_file)
    assert "No results yet" in page and "9 usable, 1 failed" in page and "<i>8.nii</i> is damaged." in page
    assert "is damaged" in text(scanned.subject_page("8")) and "<img" not in scanned.subject_page("8").read_text(
        "utf-8"
    )


def test_a_study_in_which_everybody_fails_gets_its_report_despite_the_refusal(adpipe, tmp_path, text):
    rows = [f"{index},{'AD' if index % 2 else 'CN'},{index}.nii" for index in range(6)]
    (tmp_path / "m.csv").write_text("\n".join(["subject,diagnosis,gm", *rows]))
    for index in range(6):
        (tmp_path / f"{index}.nii").write_text(f"no image {index}")
    adpipe("run", tmp_path / "m.csv", tmp_path / "study", status=2)
    assert "6 subjects: 6 failed." in text(tmp_path / "study" / "report.html")


def test_pending_subjects_are_counted_before_there_is_any_table(scanned, copy, text):
    study = copy(scanned)
    shutil.rmtree(study.state_dir / "store")
    write_report(Inventory(study))
    assert "10 subjects: 10 pending." in text(study.report_file)


def test_patches_alone_are_shown_before_classification(analysed, copy, text):
    study = copy(analysed)
    Inventory(study).store.discard(CLASSIFY.record_name(task_dir(study).name))
    shutil.copy(task_dir(analysed) / "patches.tsv", task_dir(study))
    write_report(Inventory(study))
    assert "no classifier has been validated yet" in text(study.report_file)
    assert "lowest mean p" in text(result_page(study, "pool"))
    assert "CN (n = 6)" in next(study.report_dir.glob("figures/*_patches.svg")).read_text("utf-8")


def test_results_are_out_of_date_once_a_subject_is_excluded(analysed, copy, adpipe, text):
    study = copy(analysed)
    adpipe("report", study.root)
    assert "Out of date" not in text(study.report_file)
    adpipe("exclude", study.root, "002")
    assert "Out of date" in text(study.report_file) and "--undo" in text(study.subject_page("002"))


@pytest.mark.parametrize("preset", ["default", "shi", "feng"])
def test_the_rerun_command_gives_the_settings_back(preset):
    config = load_config([preset], ['features.confounds.covariates=[age, "it\'s $(odd), this"]'])
    overrides = differences(config, Config(), tuple(Config.model_fields))
    words = shlex.split(CLASSIFY.command(TaskResult(task=Task("a b-vs-c", "a b", "c"), overrides=overrides)))
    assert words[3] == "--task=a b-vs-c" and load_config([], words[5::2]) == config


@pytest.mark.parametrize("name", ["scanned", "analysed", "predicted"])
def test_nothing_is_drawn_or_written_twice(name, request, copy, monkeypatch, caplog):
    study = copy(request.getfixturevalue(name))
    before = dates(study)
    caplog.clear()  # Of what the fixture logged, if it was made just now.
    monkeypatch.setattr("adpipe.study.store.Store.replacing", None)
    write_report(Inventory(study))
    assert dates(study) == before and not caplog.records


def test_only_the_pictures_of_a_redone_step_are_drawn_again(scanned, copy):
    study = copy(scanned)
    before, results = dates(study), Inventory(study).subjects["3"]
    result = results.stored["change"].model_copy(update={"content": "another follow-up"})
    result.key = results.key(results.requests["change"], result.content)
    results.store.record(results.name("change"), result)
    write_report(Inventory(study))
    changed = {path.name for path, date in dates(study).items() if before[path] != date}
    assert changed == {"sub-3_before.svg", "sub-3_after.svg", "sub-3_change.svg", "sub-3.html", "quality.html"}


def test_a_subject_who_leaves_the_study_leaves_the_report_but_the_users_files_stay(scanned, copy):
    study = copy(scanned)
    plan, own = Plan.read(study), study.report_dir / "subjects" / "sub-10_edited.svg"
    own.touch()
    plan.model_copy(update={"jobs": plan.jobs[:-1]}).write(study)
    write_tables(study)
    write_report(Inventory(study))
    assert list(study.report_dir.rglob("sub-10*")) == [own]


def test_a_damaged_file_costs_only_the_part_that_shows_it(analysed, copy, adpipe, text):
    study = copy(analysed)
    (task_dir(study) / "roc.tsv").write_bytes(b"\xff\x00")
    assert "No result is harmed" in adpipe("report", study.root)
    assert "adpipe classify could not be read" in text(study.report_file)
    assert "Section 3.1" in text(result_page(study, "shape"))


def test_a_picture_that_cannot_be_drawn_is_owned_up_to(tmp_path, text):
    study = make_study(tmp_path, ["1"])
    labels = study.subject_file("1", "seg-structures_dseg.nii.gz")
    labels.write_bytes(bytes(labels.stat().st_size))
    subject_pictures.draw_subject(Inventory(study).subjects["1"])
    write_report(Inventory(study))
    assert "Structures: this figure could not be drawn" in text(study.subject_page("1"))
    assert len(list(study.report_dir.rglob("*.svg"))) == 5


def test_a_fault_in_the_whole_report_does_not_fail_the_command(scanned, copy, adpipe, monkeypatch):
    study = copy(scanned)
    monkeypatch.setattr(overview, "Site", None)
    assert "The report is not up to date" in adpipe("exclude", study.root, "3")
    assert "excluded" in set(read_table(study.subjects_file)["status"])


def test_a_preprocessed_studys_report_needs_neither_matplotlib_nor_scikit_learn(scanned, copy):
    study = copy(scanned)
    picture = study.report_dir / "subjects" / "sub-3_tissues.svg"
    picture.unlink()
    command = [sys.executable, "-X", "importtime", "-m", "adpipe", "report", study.root]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert picture.exists() and "jinja2" in imports and "matplotlib" not in imports and "sklearn" not in imports


def test_each_prediction_has_a_page_with_its_probability_cautions_and_drivers(predicted, text):
    person = read_table(predicted.root / "predictions.tsv").set_index("subject").loc["002"]
    region = read_table(predicted.root / "drivers.tsv").query("subject == '002'")["region"].iloc[0]
    page = text(predicted.report_dir / "predictions" / "sub-002.html")
    assert f"puts this person with CN. Their probability of <b>ill&</b>, against CN, is {person['score']:.0%}" in page
    assert person["notes"] in page and region.partition(";")[0] in page.lower() and "not a diagnosis" in page
    assert "1 got no prediction" in text(predicted.report_file)
    assert len(list(predicted.report_dir.glob("predictions/*.html"))) == 2
