import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

import adpipe
from adpipe.analyses import shape_pairs
from adpipe.analyses.measurements import read_feature
from adpipe.atlases.template import ATLAS_IDS, load_atlas
from adpipe.errors import InputError
from adpipe.features.model_file import load_model
from adpipe.geometry.files import load_volume, save_volume
from adpipe.geometry.volume import bounding_box
from adpipe.shape.templates import template_surface
from adpipe.study.files import read_json, read_table, write_table
from adpipe.study.layout import StudyFolder
from adpipe.workflows import surfaces
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.steps import SHAPE

NAME, SUBJECTS = "amygdala_left", [f"{number:03}" for number in range(16)]
KEYS = ["method", "structure", "features", "classifier", "protocol"]
TEMPLATE = template_surface(NAME)
DENT_MM = TEMPLATE.vertices[TEMPLATE.vertices[:, 2].argmax()]


def settings(*overrides, preset="default"):
    base = [f"shape.structures=[{NAME}]", "shape.repeats=2", "shape.permutations=500"]
    return {"config": [preset], "overrides": [*base, *overrides]}


PAIRWISE = settings("shape.method=pairwise")


def write_labels(study, subject, volume):
    (study.root / "inputs").mkdir(exist_ok=True)
    save_volume(volume, study.root / f"inputs/{subject}.nii.gz")


def enrol(study, subjects):
    rows = [(subject, ("CN", "dent")[int(subject) % 2], f"{subject}.nii.gz") for subject in subjects]
    manifest = write_table(pd.DataFrame(rows, columns=["subject", "diagnosis", "labels"]), study.root / "inputs/m.tsv")
    adpipe.preprocess(manifest, study.root, jobs=1)


def analyse(study, options, jobs=1):
    return len(adpipe.compare_shapes(study.root, **options, jobs=jobs).failed)


def status(study):
    return adpipe.Study(study.root).status().set_index("subject")


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    """Bumpy amygdalae. Odd subjects have a dent, and the same volumes as even ones."""
    study, atlas, rng = StudyFolder(tmp_path_factory.mktemp("shape")), load_atlas(), np.random.default_rng(0)
    mask = atlas.data == ATLAS_IDS[18]
    mask = atlas.with_data(mask).cropped(bounding_box(mask, 6))
    depth_mm = ndimage.distance_transform_edt(mask.data) - ndimage.distance_transform_edt(~mask.data)
    dent = np.exp(-np.sum((mask.grid.points_mm() - DENT_MM) ** 2, axis=-1) / 25)
    for number, subject in enumerate(SUBJECTS):
        field = depth_mm + 5 * ndimage.gaussian_filter(rng.normal(size=dent.shape), 2) - 4 * (number % 2) * dent
        inside = field > np.sort(field.ravel())[-1400 - 20 * (number // 2)]
        write_labels(study, subject, mask.with_data(np.uint8(18) * inside))
    enrol(study, SUBJECTS)
    assert analyse(study, settings()) == 0
    return study


@pytest.fixture
def study(analysed, tmp_path):
    return StudyFolder(shutil.copytree(analysed.root, tmp_path / "moved"))


def table(study, name):
    return read_table(study.task_dir("dent-vs-CN") / f"shape_{name}.tsv")


def summary(study):
    return read_json(study.task_dir("dent-vs-CN") / "shape_summary.json")


def record_calls(monkeypatch, module, name):
    calls, original = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(arguments) or original(*arguments))
    return calls


def test_a_dent_is_classified_and_located_while_volume_stays_at_chance(analysed):
    aucs = table(analysed, "metrics").set_index(KEYS)["auc"]
    assert aucs["template", NAME, "pca", "lda", "nested"] > 0.9
    assert aucs["template", NAME, "volume", "lda", "nested"] < 0.65
    found = table(analysed, "map")
    peak = found.loc[found["t"].abs().idxmax()]
    assert np.linalg.norm(peak[["x_mm", "y_mm", "z_mm"]].to_numpy(float) - DENT_MM) < 5
    assert peak["difference_mm"] < 0
    assert peak["p_corrected"] < 0.05


def test_stats_tests_the_surfaces_with_the_shape_maps_model_and_takes_a_number(study):
    manifest = read_table(study.root / "inputs/m.tsv")
    ill = (manifest["diagnosis"] == "dent").to_numpy()
    manifest = manifest.assign(
        age=np.random.default_rng(0).normal(70 + 3 * ill, 5), score=30 - 9 * ill - manifest.index % 3
    )
    adpipe.preprocess(write_table(manifest, study.root / "inputs/m.tsv"), study.root, jobs=1)
    before = table(study, "map")
    analyse(study, settings())
    done = adpipe.stats(study.root, tasks=["dent-vs-CN", "score"], **settings("stats.permutations=200"), jobs=1)
    assert list(table(study, "map")) == list(before) and not np.allclose(table(study, "map")["t"], before["t"])
    assert_allclose(done.table("surface_stats", "dent-vs-CN")["t"], table(study, "map")["t"], rtol=1e-5)
    assert summary(study)["map_test"]["covariates"] == ["age"]
    found = done.table("surface_stats", "score")
    peak = found.loc[found["t"].idxmax()]
    assert peak["p_tfce"] < 0.05 and np.linalg.norm(peak[["x_mm", "y_mm", "z_mm"]].to_numpy(float) - DENT_MM) < 5
    assert (study.report_dir / "figures/score_stats_shape_main.svg").exists()


def test_a_site_that_is_the_group_leaves_the_map_untested_and_the_classifier_standing(study):
    manifest = read_table(study.root / "inputs/m.tsv")
    adpipe.preprocess(
        write_table(manifest.assign(site=manifest["diagnosis"]), study.root / "inputs/m.tsv"), study.root, jobs=1
    )
    assert analyse(study, settings()) == 0
    assert table(study, "map")["p_corrected"].isna().all() and table(study, "map")["difference_mm"].min() < -0.5
    assert "diagnosis and site determine one another" in study.report_file.read_text()


def test_gifti_files_share_the_templates_faces_and_lie_on_the_labels(analysed):
    vertices, faces = nib.load(SHAPE.file(analysed, "007", NAME)).agg_data()
    assert (faces == TEMPLATE.faces).all()
    assert_allclose(vertices.mean(axis=0), TEMPLATE.vertices.mean(axis=0), atol=1.5)
    maps = nib.load(analysed.task_dir("dent-vs-CN") / "shape_surfaces" / f"{NAME}.shape.gii").darrays
    assert_allclose(maps[1].data, table(analysed, "map")["t"], rtol=1e-6)


def test_features_are_as_long_as_the_geodesics(analysed):
    config = adpipe.load_config([], settings()["overrides"])
    features = [read_feature(each, "shape", config)[0] for each in Inventory(analysed).as_last_run(SHAPE).values()]
    assert_allclose(np.linalg.norm(features, axis=1), table(analysed, "structures")["from_template_mm"])


def test_a_rerun_redoes_only_what_is_stale(study, monkeypatch):
    fitted, folder = record_calls(monkeypatch, surfaces, "fit_structures"), study.task_dir("dent-vs-CN")
    written = (folder / "shape_metrics.tsv").stat().st_mtime_ns
    analyse(study, settings())
    assert (len(fitted), (folder / "shape_metrics.tsv").stat().st_mtime_ns) == (0, written)

    before = table(study, "structures")
    write_labels(study, "000", load_volume(study.root / "inputs/000.nii.gz").moved(np.diag([0.9, 1, 1, 1])))
    enrol(study, SUBJECTS)
    SHAPE.file(study, "001", NAME).unlink()
    assert status(study).query("shape == 'stale'").index.tolist() == ["000", "001"]
    analyse(study, settings())
    assert len(fitted) == 2
    assert_allclose(table(study, "structures")["volume_ml"] / before["volume_ml"], [0.9] + [1] * 15)

    (folder / "shape_map.tsv").unlink()
    analyse(study, settings())
    assert len(table(study, "map")) == len(TEMPLATE.vertices)
    analyse(study, settings("shape.matching.fit_weight=2"))
    assert len(fitted) == 2 + 16 and set(status(study)["shape"]) == {"done"}


def test_a_bad_segmentation_fails_alone(study):
    labels = load_volume(study.root / "inputs/002.nii.gz")
    write_labels(study, "002", labels.with_data(labels.data / 18))
    enrol(study, SUBJECTS)
    assert analyse(study, settings()) == 1
    left_out = summary(study)["left_out"]
    assert list(left_out) == ["002"] and "missing" in left_out["002"]
    assert status(study).loc["002", ["shape", "reason"]].tolist() == ["failed", left_out["002"]]
    assert table(study, "metrics")["subjects"][0] == 15


def test_shape_alone_gives_a_model(study):
    adpipe.classify(study.root, **settings("features.sets=shape", "validation.repeats=1"), jobs=1)
    assert adpipe.Study(study.root).table("metrics", "dent-vs-CN")["auc"].min() > 0.7
    [classifier] = load_model(study.task_dir("dent-vs-CN") / "model.adpipe").classifiers
    assert [part.source for part in classifier.inputs] == ["shape"]


def test_a_structure_that_nobody_has_does_not_stop_the_others(study):
    enrol(study, SUBJECTS[:8])
    assert analyse(study, settings(f"shape.structures=[{NAME}, amygdala_right]")) == 8
    assert set(table(study, "metrics")["structure"]) == {NAME, "all"}
    assert "amygdala_right failed in 8 of 8" in summary(study)["warnings"][0]
    with pytest.raises(InputError, match="missing"):
        analyse(study, settings("shape.structures=[amygdala_right]"))


def test_pairs_are_kept_and_extended_by_one_row_and_column(study, tmp_path, monkeypatch):
    undisturbed = StudyFolder(shutil.copytree(study.root, tmp_path / "undisturbed"))
    enrol(undisturbed, SUBJECTS[:9])
    analyse(undisturbed, PAIRWISE, jobs=2)

    rows = record_calls(monkeypatch, shape_pairs, "distances_from")
    enrol(study, SUBJECTS[1:9])
    analyse(study, PAIRWISE)
    assert [len(others) for _, others, _ in rows] == [7] * 8
    enrol(study, SUBJECTS[:9])
    analyse(study, PAIRWISE)
    assert [len(others) for _, others, _ in rows[8:]] == [8] + [1] * 8

    for name in (f"distances_{NAME}", "predictions"):
        pd.testing.assert_frame_equal(table(study, name), table(undisturbed, name), check_exact=True)
    distances = table(study, f"distances_{NAME}").set_index("subject").to_numpy()
    assert (distances == distances.T).all()
    assert ((distances > 0) != np.eye(9)).all()


def test_unconverged_pairs_are_reported_and_cost_their_subject(study, monkeypatch):
    enrol(study, SUBJECTS[:9])
    awkward, original = (
        surfaces.read_fits(SHAPE.file(study, "000", "fits"), [NAME])[NAME].vertices,
        shape_pairs.distances_from,
    )

    def failing(vertices, others, template):
        fails = (others == awkward).all(axis=(1, 2)) | (vertices == awkward).all()
        return np.where(fails, np.nan, original(vertices, others, template))

    monkeypatch.setattr(shape_pairs, "distances_from", failing)
    assert analyse(study, PAIRWISE) == 1
    assert list(summary(study)["left_out"]) == ["000"]
    assert "16 pairwise matches did not converge" in summary(study)["warnings"][0]


def test_the_feng_preset_gives_the_papers_tables_and_the_default_removes_them(study):
    enrol(study, SUBJECTS[:10])
    analyse(study, settings("shape.repeats=1", preset="feng"))
    metrics = table(study, "metrics").set_index(KEYS)
    assert len(metrics) == len(set(metrics.index)) == 2 * 2 * (3 * 6 + 1 + 2)
    assert "optimistic" in metrics["note"]["pairwise", NAME, "mds", "svm-rbf", "published"]
    assert "k is lowered to 4" in metrics["note"]["pairwise", NAME, "mds", "60-nn", "nested"]
    best = table(study, "curves").query("method == 'pairwise'").groupby(KEYS[:4])["error"].min()
    assert_allclose(table(study, "feng_table2").set_index(KEYS[:4])["optimistic_error"][best.index], best)
    assert table(study, "feng_section31")["paper_adni_error"].dropna().tolist() == [0.2]

    analyse(study, settings())
    assert not list(study.root.rglob("shape_feng*"))
    assert set(table(study, "metrics")["protocol"]) == {"nested"}
