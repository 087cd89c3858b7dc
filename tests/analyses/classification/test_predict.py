import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from adpipe import load_config, predict
from adpipe.analyses.predict import read_person
from adpipe.errors import InputError
from adpipe.features.model_file import load_model, save_model
from adpipe.geometry.files import load_volume, save_volume
from adpipe.study.files import read_table
from adpipe.workflows.inventory import Inventory

FLAGS = ["unlike_training", "unseen_site", "in_training"]


@pytest.fixture(scope="module")
def model(trained):
    return trained.task_dir("AD-vs-CN") / "model.adpipe"


@pytest.fixture(scope="module")
def predictions(people, model, settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("predict")
    new = pd.concat([people[24:], people[:2], people[2:4]], ignore_index=True).drop(columns="diagnosis")
    odd = load_volume(Path(new.loc[12, "gm"]))
    new.loc[0, "dm"], new.loc[1, "site"], new.loc[2, "age"] = None, "east", None
    new.loc[new["site"] == "south", "site"] = "SOUTH"
    new.loc[11:, "subject"] = "renamed", "odd", "lost"
    new.loc[12, "gm"], new.loc[13, "gm"] = str(save_volume(odd.with_data(odd.data / 2), folder / "odd.nii")), "gone.nii"
    new.to_csv(folder / "new.csv", index=False)
    out = predict(model, folder / "new.csv", folder / "out", **settings("features.maps.smoothing_fwhm_mm=20"), jobs=1)
    assert out.failed == ["lost"]
    return read_table(folder / "out/predictions.tsv").set_index("subject"), read_table(folder / "out/drivers.tsv")


def test_new_people_get_the_model_for_the_maps_they_have(predictions, people):
    table = predictions[0].loc[people["subject"][24:]]
    assert table["features"].tolist() == ["gm", *["joint"] * 9]
    assert table["predicted"].tolist() == people["diagnosis"][24:].tolist()
    assert table["score"].between(0, 1).all() and ((table["score"] > 0.5) == (table["predicted"] == "AD")).all()


def test_each_flag_is_raised_for_its_cause_alone(predictions):
    table = predictions[0]
    flagged = {flag: table.index[table[flag].eq(True)].tolist() for flag in FLAGS}
    assert flagged == {"unlike_training": ["odd"], "unseen_site": ["025"], "in_training": ["000", "renamed"]}
    assert "no usable age" in table.loc["026", "notes"]
    assert table.loc["lost", "status"] == "failed" and "gone.nii" in table.loc["lost", "reason"]


def test_the_planted_loss_drives_a_patients_prediction(predictions):
    driver = predictions[1].query("subject == '024'").iloc[0]
    assert driver["contribution"] > 0 and driver["x_mm"] < -10 and driver["positive_mean"] < driver["negative_mean"]


def test_a_model_reads_its_training_subjects_as_training_did_and_reloads_exactly(trained, model, settings, tmp_path):
    saved, inventory = load_model(model), Inventory(trained)
    table, subjects = inventory.table.set_index("subject"), inventory.subjects.values()
    for classifier in saved.classifiers:
        rows = [read_person(saved, classifier, each, table.loc[[each.id]], load_config())[0] for each in subjects]
        assert_allclose(np.vstack(rows), classifier.samples, atol=1e-9)
    save_model(saved, tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == model.read_bytes()


def test_a_study_with_results_is_not_overwritten(trained, model, settings):
    with pytest.raises(InputError, match="Give a new folder"):
        predict(model, trained.root.parent / "manifest.csv", trained.root, **settings(), jobs=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda document: document.update(format_version=3, future=1), "format 3, newer"),
        (lambda document: document.pop("training"), "training: Field required"),
        (lambda document: document["classifiers"][0]["outcomes"].pop(), "damaged"),
        (lambda document: document["classifiers"][0].update(features="pet"), "wrong inputs"),
        (lambda document: document["classifiers"][0]["samples"]["values"].__setitem__(0, np.nan), "not finite"),
    ],
)
def test_a_newer_or_inconsistent_model_is_refused(model, tmp_path, change, message):
    with zipfile.ZipFile(model) as original, zipfile.ZipFile(tmp_path / "changed", "w") as changed:
        document = json.loads(original.read("model.json"))
        change(document)
        changed.writestr("model.json", json.dumps(document))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path / "changed")


def test_a_damaged_file_is_refused(model, tmp_path):
    good = model.read_bytes()
    flipped = [
        good[:at] + bytes([good[at] ^ 16]) + good[at + 1 :] for at in range(50, len(good) - 100, len(good) // 20)
    ]
    for content in (b"", good[: len(good) // 2], pickle.dumps({}), *flipped):
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(InputError, match="bad is damaged"):
            load_model(tmp_path / "bad")
