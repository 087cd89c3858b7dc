import html
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from made_up_study import make_study
from map_cohorts import LEFT_HIPPOCAMPUS_MM, write_manifest

from adpipe.atlases.template import ATLAS_IDS, MAP_GRID, load_atlas
from adpipe.geometry.files import save_volume
from adpipe.geometry.volume import bounding_box
from adpipe.report.overview import write_report
from adpipe.study.layout import StudyFolder
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.tables import write_tables

MARKUP = '<img src=x onerror="alert(1)">{{7*7}}'
GROUP = "<b>ill&</b>"
PAPERS = [
    *("--config", "shi", "--config", "feng"),
    *("--set", "classify.classifiers=[knn, ml-tps, mmc, voxel-svm]", "--set", "features.patches.widths=[23]"),
    *("--set", "validation.repeats=1", "--set", "validation.leave_site_out=true"),
    *("--set", "classify.wrapper.max_patches=3", "--set", "shape.structures=[amygdala_left]"),
    *("--set", "shape.repeats=1", "--set", "shape.classifiers=[lda, 30-nn]", "--set", "shape.permutations=100"),
    *("--set", "stats.permutations=20"),
]


@pytest.fixture(scope="session")
def text():
    """What a page says, without its markup."""
    return lambda path: " ".join(html.unescape(re.sub("<[^>]*>", "", path.read_text("utf-8"))).split())


@pytest.fixture
def copy(tmp_path):
    return lambda study: StudyFolder(shutil.copytree(study.root, tmp_path / "a copy #1"))


@pytest.fixture(scope="session")
def scanned(tmp_path_factory):
    """Ten subjects with two visits and no analysis. 9 is very noisy, and 8 failed."""
    study = make_study(tmp_path_factory.mktemp("scanned"), [MARKUP, "=1+1", *map(str, range(3, 11))])
    noisy, failed = (Inventory(study).subjects[subject] for subject in "98")
    noisy.stored["segmentation"].findings.measures |= {"quality": 0.3, "noise_pct": 12.0}
    noisy.store.record(noisy.name("segmentation"), noisy.stored["segmentation"])
    failed.store.discard(failed.name("segmentation"))
    failed.record_failure("<i>8.nii</i> is damaged.")
    write_tables(study)
    write_report(Inventory(study))
    return study


@pytest.fixture(scope="session")
def manifest(tmp_path_factory):
    """Thirteen people's maps and labels, with a loss at the left hippocampus of one group. The last map is missing."""
    folder, ill = tmp_path_factory.mktemp("maps"), np.arange(13) % 2 == 0
    atlas = load_atlas()
    labels = sum(ours * (atlas.data == theirs) for ours, theirs in ATLAS_IDS.items() if ours not in (4, 43))
    labels = atlas.with_data(labels.astype("u1")).cropped(bounding_box(labels > 0, 6))
    sizes = np.random.default_rng(0).uniform(0.97, 1.03, (13, 3)) * np.where(ill, 0.9, 1)[:, None]
    table = pd.DataFrame({"subject": [MARKUP, *(f"{index:03}" for index in range(2, 14))]}).assign(
        diagnosis=np.where(ill, GROUP, "CN"),
        site=[*["<u>A</u>"] * 4, *"BBBBCCCCC"],
        labels=[
            save_volume(labels.moved(np.diag([*size, 1])), folder / f"{index}.nii.gz").name
            for index, size in enumerate(sizes)
        ],
    )
    effects = {"gm": [(-12.0 * ill, [LEFT_HIPPOCAMPUS_MM], 14)], "dm": []}
    path = write_manifest(folder, table, effects, MAP_GRID.with_spacing(4))
    (folder / "12_gm.nii.gz").unlink()
    return path


@pytest.fixture(scope="session")
def analysed(tmp_path_factory, adpipe, manifest):
    """Both papers' experiments, in miniature."""
    study = StudyFolder(tmp_path_factory.mktemp("analysed"))
    assert "report lacks" not in adpipe("run", manifest, study.root, *PAPERS, "--jobs", 1, status=1)
    return study


@pytest.fixture(scope="session")
def small(tmp_path_factory, adpipe):
    """Seventeen people: enough to remove age from everybody, and too few to remove it in a training fold."""
    folder, ill = tmp_path_factory.mktemp("small"), np.arange(17) % 2 == 0
    table = pd.DataFrame({"subject": [f"s{index:02}" for index in range(17)], "age": np.arange(60, 77)})
    table = table.assign(diagnosis=np.where(ill, "AD", "CN"), sex=[*"FFFMM" * 3, "F", None])
    path = write_manifest(folder, table, {"gm": [(-12.0 * ill, [LEFT_HIPPOCAMPUS_MM], 14)]}, MAP_GRID.with_spacing(4))
    study = StudyFolder(folder / "study")
    adpipe("preprocess", path, study.root, "--jobs", 1)
    adpipe("classify", study.root, "--set=validation.repeats=2", "--set=classify.classifiers=ml-tps", "--jobs", 1)
    return study


@pytest.fixture(scope="session")
def predicted(tmp_path_factory, adpipe, manifest, analysed):
    study, people = StudyFolder(tmp_path_factory.mktemp("predicted")), manifest.with_name("people.csv")
    pd.read_csv(manifest, dtype=str).drop(columns=["labels", "diagnosis"]).iloc[[0, 1, 12]].to_csv(people, index=False)
    adpipe("predict", next(analysed.root.glob("*/model.adpipe")), people, study.root, "--jobs", 1, status=1)
    return study
