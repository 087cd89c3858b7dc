"""One real head, from a BIDS folder through the BIDS App form to a derivative that other tools accept."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from bids import BIDSLayout
from nilearn.image import load_img

from adpipe import Study
from adpipe.analyses import predictions
from adpipe.atlases.template import MAP_GRID, load_head
from adpipe.errors import InputError
from adpipe.geometry.files import save_volume
from adpipe.geometry.sampling import resample
from adpipe.study.dataset import create_study
from adpipe.study.files import read_table
from adpipe.study.layout import StudyFolder


def validator_errors(study):
    validator = Path(sys.executable).with_name("bids-validator-deno")
    answer = subprocess.run([validator, "--json", study.root], capture_output=True, text=True)
    return [issue for issue in json.loads(answer.stdout)["issues"]["issues"] if issue["severity"] == "error"]


def test_a_real_head_becomes_a_derivative(adpipe, study, tmp_path):
    head = resample(load_head(), load_head().grid.with_spacing(2))
    noise = np.random.default_rng(0).normal(0, 4, head.grid.shape)
    for label in ("01", "02", "03"):
        (folder := tmp_path / "bids" / f"sub-{label}" / "anat").mkdir(parents=True)
        save_volume(head.with_data(np.abs(head.data + noise)), folder / f"sub-{label}_T1w.nii")
    adpipe(tmp_path / "bids", study.root, "participant", "--participant_label", "02", "sub-02", "--n_cpus", 1)

    (row,) = read_table(study.subjects_file).itertuples()
    assert (row.subject.removeprefix("sub-"), row.status) == ("02", "ok")
    modulated = load_img(Study(study.root).maps()["02"].get_filename())
    assert modulated.get_fdata().sum() * MAP_GRID.voxel_ml == pytest.approx(row.gm_ml, rel=0.02)
    assert load_img(study.subject_file("02", "label-GM_probseg.nii.gz")).get_fdata().max() == pytest.approx(1, abs=0.05)
    volumes = read_table(study.root / "regional_volumes.tsv").set_index("subject").iloc[0]
    assert 0.8 * row.gm_ml < volumes.sum() < row.gm_ml
    assert volumes["left hippocampus"] == row.hippocampus_left_ml
    assert "too coarse" in row.thickness_note
    assert read_table(study.root / "regional_thickness.tsv").empty
    dataset = BIDSLayout(study.root, validate=False, is_derivative=True)
    (found,) = dataset.get(subject="02", label="GM", suffix="probseg", space="MNI152NLin2009aSym", extension=".nii.gz")
    assert Path(found.path) == Path(Study(study.root).maps(modulated=False)["02"].get_filename())
    assert "2 mm" in found.get_metadata()["Resolution"]


def test_the_validator_accepts_every_kind_of_file(adpipe, inputs, study, standins, quick):
    inputs.maps(12)
    for score, row in enumerate(inputs.rows):
        row["score"] = score
    inputs.labels()
    inputs.scan("A")
    inputs.scan("A", days=365)
    adpipe("preprocess", inputs.manifest, study.root)
    adpipe("exclude", study.root, "A")
    adpipe(inputs.manifest, study.root, "group", "--jobs", 1, *quick)
    assert Study(study.root).tasks() == ["AD-vs-CN"]
    adpipe("extract-patches", study.root, "--task", "score", "--jobs", 1, *quick)
    assert validator_errors(study) == []
    (study.root / "stray.nii.gz").write_text("not BIDS")
    assert validator_errors(study)


@pytest.mark.parametrize("name", predictions.TABLES)
def test_the_tables_of_predict_are_hidden_from_the_validator_and_replace_nobodys_own(study, tmp_path, name):
    create_study(study)
    assert name in (study.root / ".bidsignore").read_text().splitlines()
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"holds {name}, which adpipe could overwrite"):
        create_study(StudyFolder(tmp_path))
