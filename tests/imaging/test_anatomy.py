import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nibabel.affines import from_matvec
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.spatial.transform import Rotation

from adpipe.atlases.template import ATLAS_IDS, MAP_GRID, load_atlas, load_brain_mask
from adpipe.config.imaging import SegmentationConfig
from adpipe.errors import ScanError
from adpipe.geometry.files import save_displacement, save_volume
from adpipe.geometry.sampling import resample, sample
from adpipe.geometry.volume import Grid, Volume, bounding_box, move
from adpipe.imaging.anatomy import analyse_scan
from adpipe.imaging.conditioning import condition, onto
from adpipe.imaging.simulate import Atrophy, simulate_scan, true_template_mm


def analyse(scan, mask=None):
    return analyse_scan(scan, mask, SegmentationConfig())


def mostly_dark(shape):
    return np.random.default_rng(0).random(shape, "f4") ** 4


def reordered(volume, order, signs):
    image = nib.Nifti1Image(volume.data, volume.grid.affine).as_reoriented(np.column_stack([order, signs]))
    return Volume(np.ascontiguousarray(image.dataobj), Grid(image.shape, image.affine))


@given(st.permutations(range(3)), st.tuples(*[st.sampled_from([-1, 1])] * 3))
def test_conditioning_forgets_the_voxel_order_and_onto_restores_it(order, signs):
    scan = Volume(mostly_dark((20, 21, 22)), Grid((20, 21, 22), np.diag([4.0, 4, 4, 1])))
    saved = reordered(scan, order, signs)
    assert_array_equal(condition(saved).data, condition(scan).data)
    assert_allclose(onto(condition(saved), saved.grid).data, saved.data, atol=0.01)


@pytest.mark.parametrize("padding", [-1024, 32767])
def test_a_padding_value_is_read_as_blank(head, padding):
    outside = head.data < 60
    padded, plain = (condition(head.with_data(np.where(outside, value, head.data))).data for value in (padding, 0))
    assert_array_equal(padded, plain)


def test_fine_voxels_are_averaged_and_results_return_to_them():
    coarse = mostly_dark((62, 62, 62))
    fine = Volume(coarse.repeat(2, 0), Grid((124, 62, 62), np.diag([-0.5, 1, 1, 1])))
    assert condition(fine).grid.shape == coarse.shape
    assert_allclose(onto(condition(fine), fine.grid).data, fine.data, atol=0.01)


def test_modulation_keeps_the_mass_of_grey_matter(anatomy):
    assert_allclose(anatomy.gm_modulated.data.sum() * MAP_GRID.voxel_ml, anatomy.measures["gm_ml"], rtol=0.01)


def test_the_two_transforms_undo_each_other_without_folds(anatomy):
    points_mm = MAP_GRID.points_mm()[resample(load_brain_mask(), MAP_GRID, nearest=True).data]
    miss_mm = np.linalg.norm(anatomy.scan_to_template(anatomy.template_to_scan(points_mm)) - points_mm, axis=1)
    assert np.percentile(miss_mm, 99) < 0.5
    assert anatomy.template_to_scan.jacobian().data.min() > 0


def test_ants_reproduces_the_warped_map_from_the_transform_file(anatomy, tmp_path):
    import ants

    fixed, moving = (
        ants.image_read(str(save_volume(volume, tmp_path / f"{n}.nii")))
        for n, volume in enumerate((anatomy.gm_warped, anatomy.gm))
    )
    field = save_displacement(anatomy.template_to_scan, tmp_path / "xfm.nii.gz")
    assert_allclose(ants.apply_transforms(fixed, moving, [str(field)]).numpy(), anatomy.gm_warped.data, atol=2e-3)


def test_an_oddly_saved_head_gives_the_same_volumes_on_the_same_sides(head, anatomy):
    values = (
        np.pad(head.data.astype("f4"), ((0, 0), (0, 0), (50, 0)), "edge") - 300
    )  # A long neck, and negative values.
    values[40, 50, 90] = 1e9
    long_neck = Volume(values, Grid(values.shape, head.grid.affine @ from_matvec(np.eye(3), [0, 0, -50])))
    shear = np.eye(3) + np.eye(3, k=1) * 0.01
    pose = from_matvec(Rotation.from_euler("x", 30, degrees=True).as_matrix() @ shear, [200, -50, 0])
    odd = analyse(reordered(long_neck, [2, 0, 1], [-1, 1, -1]).moved(pose))
    assert_allclose(odd.measures["gm_ml"], anatomy.measures["gm_ml"], rtol=0.01)
    left_mm = head.grid.points_mm()[anatomy.structures.data == 17]
    assert left_mm[:, 0].max() < 0
    assert np.mean(sample(odd.structures, move(pose, left_mm), nearest=True) == 17) > 0.9


@pytest.mark.parametrize(("margin_voxels", "method"), [(0, "template scaling"), (3, "skull")])
def test_a_stripped_brain_cropped_to_its_mask_gives_the_head_s_volumes(head, anatomy, margin_voxels, method):
    mask = ndimage.distance_transform_edt(~anatomy.brain_mask.data) <= margin_voxels
    measures = analyse(head.with_data(head.data * mask).cropped(bounding_box(mask))).measures
    assert (anatomy.measures["tiv_method"], measures["tiv_method"]) == ("skull", method)
    for name in ("gm_ml", "tiv_ml"):
        assert_allclose(measures[name], anatomy.measures[name], rtol=0.04)


def test_intracranial_volume_stays_when_the_brain_shrinks(head, anatomy):
    brain = head.with_data(anatomy.gm.data + anatomy.wm.data + np.isin(anatomy.structures.data, (4, 43)))
    points_mm = head.grid.points_mm()
    centre_mm = points_mm[brain.data > 0.5].mean(0)
    source_mm = centre_mm + (points_mm - centre_mm) / 0.96
    kept, fluid = sample(brain, source_mm).clip(0, 1), np.median(head.data[anatomy.structures.data == 4])
    shrunken = np.where(anatomy.brain_mask.data, kept * sample(head, source_mm) + (1 - kept) * fluid, head.data)
    measures = analyse(head.with_data(shrunken)).measures
    assert measures["gm_ml"] + measures["wm_ml"] < 0.92 * (anatomy.measures["gm_ml"] + anatomy.measures["wm_ml"])
    assert_allclose(measures["tiv_ml"], anatomy.measures["tiv_ml"], rtol=0.04)


def test_shrunken_hippocampi_and_huge_ventricles_are_reached():
    person = {"person": 1, "visit": 0, "atrophy": Atrophy(-0.3, 6)}
    truth = sample(load_atlas(), true_template_mm(**person), nearest=True)
    old = analyse(simulate_scan(**person))
    assert old.measures["ventricle_left_ml"] > 50
    for label, least_dice in ((4, 0.9), (17, 0.7)):
        ours, true = old.structures.data == label, truth == ATLAS_IDS[label]
        assert 2 * (ours & true).sum() / (ours.sum() + true.sum()) > least_dice


def test_a_user_s_mask_replaces_the_computed_one_unless_it_misses_the_brain(head, anatomy):
    mask = anatomy.brain_mask.with_data(anatomy.brain_mask.data * (head.grid.points_mm()[..., 2] > -45) * 7.0)
    masked = analyse(head, mask)
    assert_array_equal(masked.brain_mask.data, mask.data > 0)
    assert masked.gm.data[mask.data == 0].max() == 0
    with pytest.raises(ScanError, match="mask holds only"):
        analyse(head, mask.moved(from_matvec(np.eye(3), [60, 0, 0])))


@pytest.mark.parametrize("kind", ["empty", "noise", "t2", "upside down", "half"])
def test_what_is_no_t1_of_a_whole_brain_fails(head, anatomy, kind):
    pictures = {
        "empty": head.with_data(0 * head.data),
        "noise": head.with_data(np.random.default_rng(0).random(head.grid.shape)),
        "t2": head.with_data(np.where(anatomy.brain_mask.data, 1100 - head.data, head.data)),
        "upside down": head.moved(np.diag([-1.0, 1, -1, 1])),
        "half": head.cropped(np.s_[0:93, 0:113, 0:52]),
    }
    with pytest.raises(ScanError, match="Give"):
        analyse(pictures[kind])
