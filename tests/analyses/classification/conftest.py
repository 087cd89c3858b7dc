import shutil

import numpy as np
import pandas as pd
import pytest
from map_cohorts import LEFT_HIPPOCAMPUS_MM, RIGHT_VENTRICLE_MM, write_manifest

import adpipe
from adpipe.geometry.volume import box_grid
from adpipe.study.layout import StudyFolder


@pytest.fixture(scope="session")
def people(tmp_path_factory):
    """Own maps on a 4 mm grid whose x axis runs the other way. The last 10 are new people."""
    patient, rng = np.arange(34) % 2 == 0, np.random.default_rng(0)
    table = pd.DataFrame({"subject": [f"{n:03}" for n in range(34)], "diagnosis": np.where(patient, "AD", "CN")})
    table = table.assign(age=rng.integers(60, 85, 34), site=np.where(np.arange(34) % 4 < 2, "north", "south"))
    effects = {"gm": [(-9 * patient, [LEFT_HIPPOCAMPUS_MM], 8)], "dm": [(7 * patient, [RIGHT_VENTRICLE_MM], 9)]}
    folder = tmp_path_factory.mktemp("maps")
    manifest = write_manifest(folder, table, effects, box_grid(np.array([-78, -112, -70]), np.array([78, 76, 86]), 4))
    table = pd.read_csv(manifest, dtype=str)
    return table.assign(**{name: [str(folder / file) for file in table[name]] for name in effects})


@pytest.fixture(scope="session")
def settings():
    few = ["validation.repeats=2", "stats.permutations=20", "stats.min_mean_share=0.99"]
    return lambda *overrides, presets=(): {"config": presets, "overrides": [*few, *overrides]}


@pytest.fixture(scope="session")
def trained(people, settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    people[:24].to_csv(folder / "manifest.csv", index=False)
    study = StudyFolder(folder / "study")
    adpipe.run(folder / "manifest.csv", study.root, **settings(), jobs=1)
    return study


@pytest.fixture
def study(trained, tmp_path):
    """A copy to change."""
    return StudyFolder(shutil.copytree(trained.root, tmp_path / "moved"))


@pytest.fixture
def edit(people, study, tmp_path):
    """Preprocess the copy again, with some of the manifest's columns changed."""

    def preprocess(**columns):
        people[:24].assign(**columns).to_csv(tmp_path / "edited.csv", index=False)
        adpipe.preprocess(tmp_path / "edited.csv", study.root, jobs=1)

    return preprocess
