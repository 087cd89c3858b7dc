import shutil

from adpipe.study.files import read_table
from adpipe.study.layout import StudyFolder


def test_run_finishes_around_a_failure_and_then_skips_what_is_done(adpipe, analyses, inputs, study, quick, tmp_path):
    inputs.maps(14)
    (inputs.folder / "gm0.nii").write_text("damaged")
    command = ["run", inputs.manifest, study.root, "--jobs", 1, *quick]
    metrics, predictions = (study.task_dir("AD-vs-CN") / name for name in ("metrics.tsv", "predictions.tsv"))

    def states():
        return analyses(study.root, "extract-patches", "classify", "shape", "stats")

    adpipe(*command, status=1)
    assert read_table(predictions)["subject"].nunique() == 13
    assert states() == ["done", "done", "-", "done"]
    written = metrics.stat().st_mtime_ns
    adpipe(*command, status=1)
    assert metrics.stat().st_mtime_ns == written

    adpipe("exclude", study.root, "000", "001")
    assert states() == ["stale", "stale", "-", "stale"]
    kept = study.config_file.read_text()
    assert "stay as the maps were made" in adpipe("classify", study.root, "--jobs", 1, "--config", "fast", *quick)
    assert read_table(predictions)["subject"].nunique() == 12
    assert study.config_file.read_text() == kept

    adpipe("predict", study.task_dir("AD-vs-CN") / "model.adpipe", inputs.manifest, tmp_path / "new", status=1)
    assert read_table(tmp_path / "new" / "predictions.tsv")["predicted"].count() == 13


def test_the_demo_and_whatever_uses_its_scans_say_simulated(adpipe, inputs, study, quick, tmp_path, monkeypatch):
    inputs.maps(12)
    simulations = []

    def simulate(folder, draft, *, seed, jobs):
        simulations.append(shutil.copytree(inputs.folder, folder, dirs_exist_ok=True))
        draft(folder / "manifest.tsv").write_text(inputs.manifest.read_text().replace(",", "\t"))

    monkeypatch.setattr("adpipe.api.demo.simulate_cohort", simulate)
    for _ in range(2):
        assert "SIMULATED" in adpipe("demo", study.root, "--jobs", 1, *quick)
    assert len(simulations) == 1
    assert set(read_table(study.task_dir("AD-vs-CN") / "metrics.tsv")["repeats"]) == {1}
    assert "SIMULATED" in adpipe("status", study.root)
    assert "SIMULATED" in adpipe("preprocess", study.source_dir / "manifest.tsv", tmp_path / "borrowed")

    assert "SIMULATED" not in adpipe("preprocess", inputs.manifest, tmp_path / "own")
    assert "of your own" in adpipe("demo", tmp_path / "own", status=2)
    assert not StudyFolder(tmp_path / "own").simulated
