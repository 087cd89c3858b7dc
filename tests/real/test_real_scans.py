"""The command line on real scans, scored by the tools beside the checkout."""

import json
import subprocess
import sys

import pandas as pd
import pytest


def run(*words, status=0):
    done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout


def preprocess(manifest, study, *options, status=0):
    run("-m", "adpipe", "preprocess", manifest, study, "--jobs", 1, *options, status=status)
    return pd.read_csv(study / "subjects.tsv", sep="\t", dtype={"subject": str}, index_col="subject")


def test_anatomy_against_expert_labels(shared, tmp_path):
    preprocess(shared / "data/labelled/manifest.csv", tmp_path)
    scores = json.loads(run(shared / "tools/score.py", "anatomy", shared / "data/labelled", tmp_path))
    least = {"dice_gm": 0.91, "dice_wm": 0.91, "dice_hippocampus": 0.81, "dice_hippocampus_worst": 0.76}
    least |= {"dice_amygdala": 0.78, "label_overlap": 0.6, "scans": 10}
    most = {"folded_voxels": 0, "rescan_gm_pct": 1, "rescan_hippocampus_pct": 1.5}
    assert all(scores[name] >= bound for name, bound in least.items()), scores
    assert all(scores[name] <= bound for name, bound in most.items()), scores
    assert sum(path.stat().st_size for path in (tmp_path / "sub-1000").rglob("*")) < 40e6


def test_change_against_a_known_deformation(shared, tmp_path):
    heads, pair, study = shared / "data/heads", tmp_path / "pair", tmp_path / "study"
    run(shared / "tools/make_pair.py", heads / "aomic_T1w.mgz", heads / "aomic_aseg.mgz", pair, "--seed", 7)
    preprocess(pair / "manifest.csv", study, "--config", "fast")
    scores = json.loads(run(shared / "tools/score.py", "change", pair, study))
    most = {"error_mm": 0.05, "still_mm": 0.04, "hippocampus_swap_pct": 0.15, "hippocampus_still_pct": 0.4}
    assert all(scores[name] <= bound for name, bound in most.items()), scores
    assert scores["magnitude_correlation"] >= 0.5
    assert 0.85 <= scores["hippocampus_recovered"] <= 1.15
    assert sum(path.stat().st_size for path in (study / "sub-forward").rglob("*")) < 40e6


def test_real_rescans_are_measured_and_show_no_change(shared, tmp_path):
    rows = [f"a,{days},{shared}/data/labelled/{scan}_T1w.nii.gz\n" for days, scan in ((0, 1005), (365, 1025))]
    manifest = tmp_path / "manifest.csv"
    manifest.write_text("subject,days,t1w\n" + "".join(rows))
    row = preprocess(manifest, tmp_path / "study").loc["a"]
    assert row["brain_change_pct_per_year"] == pytest.approx(0, abs=0.2)
    assert row["followup_quality"] == pytest.approx(row["quality"], abs=0.1)


def test_a_clinical_pair_passes_while_a_fruit_and_two_strangers_do_not(shared, tmp_path):
    rows = [
        ("clinic", 0, "heads/clinical_visit1_T1w"),
        ("clinic", 365, "heads/clinical_visit2_T1w"),
        ("strangers", 0, "ixi/IXI012_T1w"),
        ("strangers", 365, "ixi/IXI014_T1w"),
        ("fruit", 0, "heads/not_a_brain"),
    ]
    manifest = tmp_path / "manifest.csv"
    manifest.write_text("subject,days,t1w\n" + "".join(f"{a},{b},{shared}/data/{c}.nii.gz\n" for a, b, c in rows))
    table = preprocess(manifest, tmp_path / "study", status=1)  # By ANTs, the default.
    assert table["status"].to_dict() == {"clinic": "ok", "fruit": "failed", "strangers": "ok"}
    assert table.loc["clinic", "brain_change_pct_per_year"] == pytest.approx(0, abs=0.5)
    assert "different people" in table.loc["strangers", "reason"]
    assert not list((tmp_path / "study/sub-strangers").rglob("*_change.nii.gz"))
