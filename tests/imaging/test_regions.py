import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.spatial import cKDTree

from adpipe.atlases.regions import CORTEX, REGIONS, label_volumes_ml
from adpipe.geometry.volume import Grid, Volume, bounding_box
from adpipe.imaging import regions
from adpipe.imaging.parcellation import follow_folds
from adpipe.imaging.ribbon import find_ribbon
from adpipe.imaging.thickness import column_thickness_mm, column_weights, template_cortex

BLADE_MM, DEPTH_MM = 3.5, 16


def folded_cortex(thickness_mm, gap_mm, spacing_mm=(1, 1, 1), blur_mm=0.5, noise=0.0):
    """Tilted gyri with round crowns and fundi, whose banks are ``gap_mm`` apart. Gives grey and white fractions,
    and a function that says how far across the gyri, and how far from the box's faces, each point lies."""
    crown, fundus = BLADE_MM / 2, thickness_mm + gap_mm / 2
    half, angle = crown + fundus, np.linspace(0, np.pi / 2, 100)
    outline = np.concatenate([
        np.column_stack([crown * np.sin(angle), DEPTH_MM / 2 + crown * np.cos(angle)]),
        np.column_stack([np.full(400, crown), np.linspace(-DEPTH_MM / 2, DEPTH_MM / 2, 400)]),
        np.column_stack([half - fundus * np.sin(angle), -DEPTH_MM / 2 - fundus * np.cos(angle)]),
    ])  # fmt: skip
    u, v = np.meshgrid(np.arange(0, half + 0.1, 0.05), np.arange(-40, 40, 0.05), indexing="ij")
    is_white = v < np.interp(u, *outline[np.lexsort((-outline[:, 1], outline[:, 0].round(6)))].T)
    height_mm = cKDTree(outline).query(np.stack([u, v], -1))[0] * ~is_white
    section = np.stack([~is_white & (height_mm < thickness_mm), is_white]).astype("f4")
    # A Gaussian of the voxel's variance stands for its box. Folds that run straight can be blurred in section.
    section = ndimage.gaussian_filter(section, np.hypot(blur_mm, np.mean(spacing_mm) / 12**0.5) / 0.05, axes=(1, 2))
    grid = Grid(
        tuple(int(size / step) for size, step in zip((44, 20, 44), spacing_mm, strict=True)),
        np.diag([*spacing_mm, 1.0]),
    )

    def across(points_mm):
        return (points_mm - (22, 10, 22)) @ np.array([0.93, 0.3, 0.2124])

    up_mm = (grid.points_mm() - (22, 10, 22)) @ np.array([-0.2227, 0, 0.9749])
    place = [np.abs((across(grid.points_mm()) + half) % (2 * half) - half) / 0.05, (up_mm + 40) / 0.05]
    gm, wm = (ndimage.map_coordinates(tissue, place, order=1, mode="nearest") for tissue in section)
    if noise:
        ladder = gm + 2 * wm + np.random.default_rng(0).normal(0, noise, gm.shape)
        wm = np.clip(ladder - 1, 0, 1)
        gm = np.clip(ladder, 0, 1) - wm
    return (
        Volume(gm.astype("f4"), grid),
        Volume(wm.astype("f4"), grid),
        lambda points_mm: across(points_mm) / (2 * half),
    )


def mean_thickness_mm(gm, wm):
    ribbon = find_ribbon(gm, wm)
    thickness_mm = column_thickness_mm(gm, wm, ribbon)
    inner = (np.abs(ribbon.roots_mm - (22, 10, 22)) < (14, 5, 18)).all(1)
    return np.average(thickness_mm, weights=column_weights(wm, ribbon, thickness_mm) * inner)


@pytest.mark.parametrize("thickness_mm", [1.5, 2.5, 4])
@pytest.mark.parametrize(
    "scan", [{"gap_mm": 0}, {"gap_mm": 2}, {"gap_mm": 0.3, "noise": 0.03, "spacing_mm": (1.2, 1, 1)}], ids=str
)
def test_folded_phantoms_read_their_thickness(thickness_mm, scan):
    gm, wm, _ = folded_cortex(thickness_mm, **scan)
    assert mean_thickness_mm(gm, wm) == pytest.approx(thickness_mm, abs=0.15)


def test_a_thinning_that_opens_a_closed_sulcus_reads_at_its_size():
    before, after = (mean_thickness_mm(*folded_cortex(2.5 - loss, 2 * loss)[:2]) for loss in (0, 0.1))
    assert 0.07 < before - after < 0.13


def test_a_label_does_not_jump_a_closed_sulcus():
    gm, wm, gyri_across = folded_cortex(2.5, 0)
    voxels = np.flatnonzero(gm.data > 0.5)
    points_mm = gm.grid.centres_mm(voxels)
    place = gyri_across(points_mm)
    truth, misplaced = (np.where(place > 0.5 + slip, 1022, 1024) for slip in (0, 0.12))  # The atlas is 1 mm out.
    followed = follow_folds(find_ribbon(gm, wm), voxels, misplaced, gm.data.ravel()[voxels], 1.0)
    on_banks = (np.abs(points_mm - (22, 10, 22)) < (14, 5, 5)).all(1) & (np.abs(place - 0.5) > 0.04)
    assert (misplaced != truth)[on_banks].sum() > 50
    assert (followed != truth)[on_banks].sum() < 0.1 * (misplaced != truth)[on_banks].sum()


@pytest.fixture(scope="module")
def measure(anatomy):
    def run(own=None, change=lambda volume: volume):
        volumes = map(change, (anatomy.gm, anatomy.wm, anatomy.structures))
        return regions.measure_regions(*volumes, anatomy.scan_to_template, own)

    return run


@pytest.fixture(scope="module")
def found(measure):
    return measure()


def test_every_region_has_one_volume_and_its_own_side(anatomy, found):
    assert set(np.unique(found.labels.data)) <= {0, *REGIONS.values()}
    assert found.volumes_ml == pytest.approx(label_volumes_ml(found.labels))
    assert found.volumes_ml["left hippocampus"] == pytest.approx(anatomy.measures["hippocampus_left_ml"])
    for name, label in CORTEX.items():
        x_mm = anatomy.scan_to_template(found.labels.grid.centres_mm(np.flatnonzero(found.labels.data == label)))[:, 0]
        assert (x_mm.mean() < 0) == name.startswith("left")


def test_the_voxel_order_changes_nothing(measure, found):
    flip = np.array([[0, 1, 0, 0], [-1, 0, 0, found.labels.grid.shape[1] - 1], [0, 0, 1, 0], [0, 0, 0, 1]])

    def turned(volume):
        data = np.ascontiguousarray(volume.data[:, ::-1].swapaxes(0, 1))
        return Volume(data, Grid(data.shape, volume.grid.affine @ flip))

    assert_array_equal(measure(change=turned).labels.data, turned(found.labels).data)


def test_a_corrected_hippocampus_replaces_ours(measure, found):
    corrected = ndimage.binary_erosion(found.labels.data == 17)
    own = found.labels.with_data(17 * corrected.astype("f4")).cropped(bounding_box(corrected, 2))
    merged = measure(own)
    assert_array_equal(merged.labels.data == 17, corrected)
    expected = found.volumes_ml | {"left hippocampus": corrected.sum() * own.grid.voxel_ml}
    assert merged.volumes_ml == pytest.approx(expected)

    swapped = measure(own.with_data(53 * (own.data > 0)))
    assert "do not lie on this scan" in swapped.notes["labels_note"]
    assert_array_equal(swapped.labels.data, found.labels.data)


def test_the_map_fills_the_cortex_and_agrees_with_the_table(measure, found, monkeypatch):
    monkeypatch.setattr(regions, "MAX_VOXEL_MM", 0.9)
    assert "too coarse" in measure().notes["thickness_note"]
    monkeypatch.setattr(regions, "MAX_VOXEL_MM", 3)
    fine = measure()
    assert fine.thickness_mm.keys() == CORTEX.keys()
    assert_array_equal(fine.thickness.data > 1, template_cortex())
    assert_allclose(fine.thickness.data[template_cortex()].mean(), np.mean([*fine.thickness_mm.values()]), rtol=0.1)
