import numpy as np
import pytest

from adpipe import Study
from adpipe.analyses import norms
from adpipe.atlases.template import MAP_GRID, load_atlas, load_head
from adpipe.datasets.region_names import read_region_names
from adpipe.geometry.files import load_volume, save_volume
from adpipe.geometry.sampling import resample
from adpipe.study.files import read_json
from adpipe.study.layout import StudyFolder
from adpipe.workflows.inventory import Inventory


def test_centiles_stay_current_and_travel_in_the_model(adpipe, inputs, quick, tmp_path):
    inputs.maps(28)
    inputs.labels()
    for index, row in enumerate(inputs.rows):
        row |= {"age": 50 + index, "diagnosis": "AD" if index % 4 == 3 else "well"}
    inputs.save()
    study = Study(tmp_path / "study")
    adpipe("preprocess", inputs.manifest, study.path)
    adpipe("classify", study.path, "--task=AD-vs-well", *quick)
    assert "--controls" in adpipe("norms", study.path, status=2)
    assert "too few controls" in adpipe("norms", study.path, "--controls=AD", status=2)
    adpipe("norms", study.path, "--controls=well")
    own = study.table("centiles").query("measure == 'hippocampus_left_ml'").set_index("subject")
    assert own["value"].tolist() == study.table("subjects")["hippocampus_left_ml"].tolist()
    assert own["z"].isna().tolist() == [False] * 27 + [True]
    assert "outside the controls' 50 to 76" in own.loc["027", "reason"]
    assert "_centiles.svg" in (study.path / "report/subjects/sub-003.html").read_text("utf-8")
    assert "stale" not in adpipe("status", study.path)

    adpipe("predict", study.path / "AD-vs-well/model.adpipe", inputs.manifest, tmp_path / "out")
    new = Study(tmp_path / "out").table("centiles").query("measure == 'hippocampus_left_ml'").set_index("subject")
    assert new.loc["003", "z"] == own.loc["003", "z"]
    assert new.loc["002", "z"] != own.loc["002", "z"]

    adpipe("exclude", study.path, "000")
    assert "000" not in set(study.table("centiles")["subject"])
    assert "too few controls" in adpipe("exclude", study.path, "001")
    assert not (study.path / "centiles.tsv").exists()


def test_an_atlas_gives_tables_that_follow_the_study(adpipe, inputs, tmp_path):
    inputs.maps(2)
    study, atlas = Study(tmp_path / "study"), load_atlas()
    adpipe("preprocess", inputs.manifest, study.path)
    image = save_volume(atlas.with_data(atlas.data * np.isin(atlas.data, [48, 99])), tmp_path / "my rois.nii.gz")
    (tmp_path / "my rois.csv").write_text("Index;Name\n99;left\n48;right\n")
    adpipe("atlas", study.path, image)
    expected_ml = 0.5 * (atlas.data == 99).sum() / 1000  # The maps are uniform noise.
    assert study.table("regional_volumes", "atlases/my_rois")["left"][0] == pytest.approx(expected_ml, rel=0.05)
    inputs.add(subject="new", gm=inputs.image("new.nii", MAP_GRID))
    adpipe("preprocess", inputs.manifest, study.path)
    assert len(study.table("regional_volumes", "atlases/my_rois")) == 3

    coarse, shifted = resample(atlas, MAP_GRID, nearest=True), np.eye(4) + 25 * np.eye(4, k=3)
    faults = [("MNI space", coarse.moved(shifted)), ("MNI space", coarse.moved(np.diag([0.85, 0.85, 0.85, 1])))]
    faults += [("no label image", coarse.with_data(coarse.data / 7)), ("no label image", load_head())]
    for words, volume in faults:
        assert words in adpipe("atlas", study.path, save_volume(volume, tmp_path / "bad.nii"), status=2)
    assert not (study.path / "atlases/bad").exists()


@pytest.mark.parametrize(
    "text",
    [
        "index\tname\n1\tleft a\n2\tb\n",
        "My atlas\n\nROI Name,ID\nleft a,1.0\nb,2\n",
        "id,label\n1,left a\n2,b\n",
        "1,left a\n2,b\n",
        "# No. Name R G B A\n0 Unknown 0 0 0 0\n1   left a   10 20 30 0\n2 b 1 2 3 0\n",
    ],
)
def test_names_are_read_as_people_save_them(text, tmp_path):
    (tmp_path / "names.txt").write_text(text)
    assert read_region_names(tmp_path / "names.txt") == {1: "left a", 2: "b"}


def test_one_person_under_two_ids_counts_once_on_the_surfaces(adpipe, inputs, tmp_path):
    inputs.maps(9)
    volume = load_volume(inputs.folder / "gm0.nii")
    save_volume(volume.with_data(1.01 * volume.data), inputs.folder / "gm8.nii")
    inputs.labels()
    adpipe("preprocess", inputs.manifest, study := tmp_path / "study")
    few = ["--jobs=1", "--set=stats.permutations=20", "--set=shape.structures=amygdala_left"]
    adpipe("stats", study, "--set=stats.measures=shape", *few)
    [tested] = read_json(study / "AD-vs-CN/stats.json")["tested"]
    assert tested["design"]["left_out"] == {"008": "is probably the same person as 000"}
    adpipe("shape", study, "--set=shape.repeats=1", "--set=shape.permutations=100", *few)
    assert read_json(study / "AD-vs-CN/shape_summary.json")["map_test"]["subjects"] == 8


def test_centiles_pass_over_coded_head_sizes_and_outlines_of_another_origin(adpipe, inputs, tmp_path):
    inputs.maps(24)
    inputs.labels()
    for index, row in enumerate(inputs.rows):
        row |= {"age": 60 + index * 7 % 24, "diagnosis": "CN", "tiv_ml": 999 if index == 5 else 1300 + 10 * index}
    inputs.save()
    adpipe("preprocess", inputs.manifest, study := tmp_path / "study")
    assert "005: tiv_ml is 999, taken as a code" in adpipe("norms", study)
    table = Study(study).table("centiles")
    assert set(table["subject"][table["z"].isna()]) == {"005"}

    inventory = Inventory(StudyFolder(study))
    fitted, people = norms.read_norms(inventory), norms.people_table(inventory)
    assert set(fitted.from_labels) == set(table["measure"])
    origins = people[list(fitted.from_labels)].notna()
    origins.loc["003", "hippocampus_left_ml"] = False
    table = norms.centiles_table(fitted, people, people.iloc[:0, :0], origins).query("subject == '003'")
    assert table["measure"][table["z"].isna()].tolist() == ["hippocampus_left_ml"]
