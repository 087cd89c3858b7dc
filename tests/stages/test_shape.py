import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage

from adpipe.atlases.template import ATLAS_IDS, load_atlas
from adpipe.config.loading import load_config
from adpipe.errors import InputError
from adpipe.geometry.files import load_volume, save_volume
from adpipe.geometry.volume import bounding_box
from adpipe.shape.templates import template_surface
from adpipe.stages import shape_fits, shape_pairs
from adpipe.stages.shape import analyse_shape, compute_pairs, compute_shapes, shape_features, shape_status
from adpipe.study import layout
from adpipe.study.files import atomic, read_json, read_table, write_table

NAME, SUBJECTS = "amygdala_left", [f"{number:03}" for number in range(16)]
KEYS = ["method", "structure", "features", "classifier", "protocol"]
TEMPLATE = template_surface(NAME)
DENT_MM = TEMPLATE.vertices[TEMPLATE.vertices[:, 2].argmax()]


def settings(*overrides, preset="default"):
    base = [f"shape.structures=[{NAME}]", "shape.repeats=2", "shape.permutations=500"]
    return load_config([preset], [*base, *overrides])


PAIRWISE = settings("shape.method=pairwise")


def write_labels(study, subject, volume):
    with atomic(study.subject_file(subject, layout.SUPPLIED_LABELS)) as path:
        save_volume(volume, path)


def enrol(study, subjects):
    rows = [(subject, ("CN", "dent")[int(subject) % 2], "ok", "") for subject in subjects]
    write_table(pd.DataFrame(rows, columns=["subject", "diagnosis", "status", "reason"]), study.subjects_file)


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    """Bumpy amygdalae. Odd subjects have a dent, and the same volumes as even ones."""
    study, atlas, rng = layout.Study(tmp_path_factory.mktemp("shape")), load_atlas(), np.random.default_rng(0)
    mask = atlas.data == ATLAS_IDS[18]
    mask = atlas.with_data(mask).cropped(bounding_box(mask, 6))
    depth_mm = ndimage.distance_transform_edt(mask.data) - ndimage.distance_transform_edt(~mask.data)
    dent = np.exp(-np.sum((mask.grid.points_mm() - DENT_MM) ** 2, axis=-1) / 25)
    for number, subject in enumerate(SUBJECTS):
        field = depth_mm + 5 * ndimage.gaussian_filter(rng.normal(size=dent.shape), 2) - 4 * (number % 2) * dent
        inside = field > np.sort(field.ravel())[-1400 - 20 * (number // 2)]
        write_labels(study, subject, mask.with_data(np.uint8(18) * inside))
    enrol(study, SUBJECTS)
    assert analyse_shape(study, settings(), tasks=[], jobs=1) == 0
    return study


@pytest.fixture
def study(analysed, tmp_path):
    return layout.Study(shutil.copytree(analysed.root, tmp_path / "moved"))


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


def test_gifti_files_share_the_templates_faces_and_lie_on_the_labels(analysed):
    vertices, faces = nib.load(shape_fits.surface_file(analysed, "007", NAME)).agg_data()
    assert (faces == TEMPLATE.faces).all()
    assert_allclose(vertices.mean(axis=0), TEMPLATE.vertices.mean(axis=0), atol=1.5)
    maps = nib.load(analysed.task_dir("dent-vs-CN") / "shape_surfaces" / f"{NAME}.shape.gii").darrays
    assert_allclose(maps[1].data, table(analysed, "map")["t"], rtol=1e-6)


def test_features_are_as_long_as_the_geodesics(analysed):
    features = shape_features(analysed, settings(), jobs=1)
    assert list(features.index) == SUBJECTS
    assert_allclose(np.linalg.norm(features, axis=1), table(analysed, "structures")["from_template_mm"])


def test_a_rerun_redoes_only_what_is_stale(study, monkeypatch):
    fitted, folder = record_calls(monkeypatch, shape_fits, "fit_structures"), study.task_dir("dent-vs-CN")
    written = (folder / "shape_metrics.tsv").stat().st_mtime_ns
    analyse_shape(study, settings(), tasks=[], jobs=1)
    assert (len(fitted), (folder / "shape_metrics.tsv").stat().st_mtime_ns) == (0, written)

    before = table(study, "structures")
    write_labels(study, "000", load_volume(study.labels_file("000")).moved(np.diag([0.9, 1, 1, 1])))
    shape_fits.surface_file(study, "001", NAME).unlink()
    assert [subject for subject, (state, _) in shape_status(study).items() if state == "pending"] == ["000", "001"]
    analyse_shape(study, settings(), tasks=[], jobs=1)
    assert len(fitted) == 2
    assert_allclose(table(study, "structures")["volume_ml"] / before["volume_ml"], [0.9] + [1] * 15)

    (folder / "shape_map.tsv").unlink()
    analyse_shape(study, settings(), tasks=[], jobs=1)
    assert len(table(study, "map")) == len(TEMPLATE.vertices)
    compute_shapes(study, settings("shape.matching.fit_weight=2"), jobs=1, shard=(1, 4))
    assert len(fitted) == 2 + 4


def test_a_bad_segmentation_fails_alone(study):
    labels = load_volume(study.labels_file("002"))
    write_labels(study, "002", labels.with_data(0 * labels.data))
    study.labels_file("003").write_bytes(b"cut short")
    study.labels_file("004").unlink()
    assert analyse_shape(study, settings(), tasks=[], jobs=1) == 2
    left_out = summary(study)["left_out"]
    assert list(left_out) == ["002", "003", "004"]
    assert all(cause in why for cause, why in zip(("missing", "damaged", "no segm"), left_out.values(), strict=True))
    assert shape_status(study)["002"] == ("failed", left_out["002"])
    assert len(shape_features(study, settings(), jobs=1)) == table(study, "metrics")["subjects"][0] == 13


def test_a_structure_that_nobody_has_does_not_stop_the_others(study):
    enrol(study, SUBJECTS[:8])
    assert analyse_shape(study, settings(f"shape.structures=[{NAME}, amygdala_right]"), tasks=[], jobs=1) == 8
    assert set(table(study, "metrics")["structure"]) == {NAME, "all"}
    assert "amygdala_right failed in 8 of 8" in summary(study)["warnings"][0]
    with pytest.raises(InputError, match="missing"):
        analyse_shape(study, settings("shape.structures=[amygdala_right]"), tasks=[], jobs=1)


def test_pairs_are_sharded_resumed_and_extended_by_one_row_and_column(study, tmp_path, monkeypatch):
    undisturbed = layout.Study(shutil.copytree(study.root, tmp_path / "undisturbed"))
    enrol(undisturbed, SUBJECTS[:9])
    analyse_shape(undisturbed, PAIRWISE, tasks=[], jobs=2)

    rows = record_calls(monkeypatch, shape_pairs, "distances_from")
    enrol(study, SUBJECTS[1:9])
    compute_pairs(study, PAIRWISE, jobs=1, shard=(0, 2))
    assert [len(others) for _, others, _ in rows] == [7] * 4
    analyse_shape(study, PAIRWISE, tasks=[], jobs=1)
    assert [len(others) for _, others, _ in rows] == [7] * 8
    enrol(study, SUBJECTS[:9])
    analyse_shape(study, PAIRWISE, tasks=[], jobs=1)
    assert [len(others) for _, others, _ in rows[8:]] == [8] + [1] * 8

    for name in (f"distances_{NAME}", "predictions"):
        pd.testing.assert_frame_equal(table(study, name), table(undisturbed, name), check_exact=True)
    distances = table(study, f"distances_{NAME}").set_index("subject").to_numpy()
    assert (distances == distances.T).all()
    assert ((distances > 0) != np.eye(9)).all()


def test_unconverged_pairs_are_reported_and_cost_their_subject(study, monkeypatch):
    enrol(study, SUBJECTS[:9])
    awkward, original = shape_fits.read_fits(study, "000", [NAME])[NAME].vertices, shape_pairs.distances_from

    def failing(vertices, others, template):
        fails = (others == awkward).all(axis=(1, 2)) | (vertices == awkward).all()
        return np.where(fails, np.nan, original(vertices, others, template))

    monkeypatch.setattr(shape_pairs, "distances_from", failing)
    assert analyse_shape(study, PAIRWISE, tasks=[], jobs=1) == 1
    assert list(summary(study)["left_out"]) == ["000"]
    assert "16 pairwise matches did not converge" in summary(study)["warnings"][0]


def test_the_feng_preset_gives_the_papers_tables_and_the_default_removes_them(study):
    enrol(study, SUBJECTS[:10])
    analyse_shape(study, settings("shape.repeats=1", preset="feng"), tasks=[], jobs=1)
    metrics = table(study, "metrics").set_index(KEYS)
    assert len(metrics) == len(set(metrics.index)) == 2 * 2 * (3 * 6 + 1 + 2)
    assert "optimistic" in metrics["note"]["pairwise", NAME, "mds", "svm-rbf", "published"]
    assert "k is lowered to 4" in metrics["note"]["pairwise", NAME, "mds", "60-nn", "nested"]
    best = table(study, "curves").query("method == 'pairwise'").groupby(KEYS[:4])["error"].min()
    assert_allclose(table(study, "feng_table2").set_index(KEYS[:4])["optimistic_error"][best.index], best)
    assert table(study, "feng_section31")["paper_adni_error"].dropna().tolist() == [0.2]

    analyse_shape(study, settings(), tasks=[], jobs=1)
    assert not list(study.root.rglob("shape_feng*"))
    assert set(table(study, "metrics")["protocol"]) == {"nested"}
