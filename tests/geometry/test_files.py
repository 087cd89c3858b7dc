import nibabel as nib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import savemat

from adpipe.errors import ScanError
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.files import check_image, load_volume, read_grid, save_displacement, save_volume
from adpipe.geometry.sampling import without_shear
from adpipe.geometry.volume import Grid, Volume, box_grid

VALUES = np.arange(6 * 7 * 8, dtype="f4").reshape(6, 7, 8)
axis_codes = st.tuples(*map(st.sampled_from, ("LR", "AP", "SI"))).flatmap(st.permutations).map("".join)


@given(codes=axis_codes)
def test_analyze_takes_the_stated_orientation(tmp_path_factory, codes):
    path = tmp_path_factory.mktemp("analyze") / "scan.img"
    nib.save(nib.AnalyzeImage(VALUES[..., None], np.diag([1, 2, 3, 1])), path)
    volume = load_volume(path, codes.lower())
    assert "".join(nib.aff2axcodes(volume.grid.affine)) == codes
    assert_allclose(volume.grid.spacing_mm, [1, 2, 3])
    assert_array_equal(volume.data, VALUES)


@pytest.mark.parametrize(
    ("name", "image", "cause"),
    [
        ("plain.img", nib.AnalyzeImage(VALUES, np.eye(4)), "no orientation"),
        ("codeless.nii", nib.Nifti1Image(VALUES, None), "no orientation"),
        ("series.nii", nib.Nifti1Image(np.stack([VALUES] * 3, -1), np.eye(4)), "series of 3"),
        ("slice.nii", nib.Nifti1Image(VALUES[0], np.eye(4)), "single slice"),
        ("complex.nii", nib.Nifti1Image(VALUES.astype("c8"), np.eye(4)), "magnitude"),
    ],
)
def test_unusable_files_are_refused_by_name(tmp_path, name, image, cause):
    nib.save(image, tmp_path / name)
    with pytest.raises(ScanError, match=f"{name}.*{cause}"):
        load_volume(tmp_path / name)


@pytest.mark.parametrize("name", ["cut.nii", "cut.nii.gz", "cut.mgz"])
@pytest.mark.parametrize("kept", [0, 0.05, 0.8])
def test_a_cut_off_file_is_called_damaged(tmp_path, name, kept):
    path = tmp_path / name
    nib.save(nib.Nifti1Image(np.random.default_rng(0).random((9, 9, 9), "f4"), np.eye(4)), path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ScanError, match="damaged"):
        load_volume(path)


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    header = nib.Nifti1Image(VALUES, np.eye(4)).header
    header.set_data_shape((3000, 3000, 3000))
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(4))
    with pytest.raises(ScanError, match="limit"):
        read_grid(tmp_path / "huge.nii")


def test_bytes_keep_values_to_half_a_step(tmp_path):
    volume = Volume(VALUES / VALUES.max(), Grid(VALUES.shape, np.diag([-2.0, 2, 2, 1])))
    loaded = load_volume(save_volume(volume, tmp_path / "p.nii.gz", byte_step=1 / 255))
    assert_allclose(loaded.data, volume.data, atol=0.51 / 255)
    assert loaded.grid.matches(volume.grid)


def test_an_spm_map_keeps_its_origin(tmp_path):
    affine = nib.affines.from_matvec(np.diag([-2.0, 2, 2]), [2, -10, -4])
    nib.save(nib.Spm2AnalyzeImage(VALUES, affine), tmp_path / "map.img")
    assert_allclose(read_grid(tmp_path / "map.img", "LAS").affine, affine, atol=1e-9)


def test_a_header_that_mirrors_itself_is_refused(tmp_path):
    image = nib.Nifti1Image(VALUES, np.eye(4))
    image.set_qform(np.diag([-1, 1, 1, 1]), 1)
    nib.save(image, tmp_path / "torn.nii")
    with pytest.raises(ScanError, match="mirror each other"):
        read_grid(tmp_path / "torn.nii")


@pytest.mark.parametrize("shear", [0, 0.15])
def test_ants_places_a_saved_copy_where_the_sform_put_the_scan(tmp_path, shear):
    import ants

    sform = nib.affines.from_matvec(2 * np.eye(3) + 2 * shear * np.eye(3, k=1), [-30, -20, -25])
    points_mm = Grid((30, 30, 30), sform).points_mm()
    image = nib.Nifti1Image(np.exp(-((points_mm - [12, 9, 14]) ** 2).sum(-1) / 60), sform)
    image.set_qform(np.diag([2, 2, 2, 1]), 1)
    nib.save(image, tmp_path / "scan.nii")
    target = box_grid(np.array([-10, -10, -10]), np.array([25, 25, 25]), 2)
    fixed = ants.image_read(str(save_volume(Volume(np.zeros(target.shape), target), tmp_path / "fixed.nii")))
    field = save_displacement(Displacement(np.full((*target.shape, 3), 3, "f4"), target), tmp_path / "xfm.nii.gz")
    expected = np.exp(-((target.points_mm() + 3 - [12, 9, 14]) ** 2).sum(-1) / 60)
    copy = save_volume(without_shear(load_volume(tmp_path / "scan.nii")), tmp_path / "copy.nii")
    original_error, copy_error = (
        np.abs(ants.apply_transforms(fixed, ants.image_read(str(path)), [str(field)]).numpy() - expected).max()
        for path in (tmp_path / "scan.nii", copy)
    )
    assert copy_error < 0.08 and original_error > 0.5


def test_spms_mat_file_orients_an_analyze_image_if_it_says_which_side_is_left(tmp_path):
    affine = nib.affines.from_matvec(np.array([[0, 0, 3], [-1, 0, 0], [0, 2, 0]]), [2, -10, -4])
    nib.save(nib.Spm2AnalyzeImage(VALUES, affine), tmp_path / "scan.img")
    assert_allclose(read_grid(tmp_path / "scan.hdr").affine, affine, atol=1e-9)
    savemat(tmp_path / "scan.mat", {"M": affine})
    with pytest.raises(ScanError, match="no orientation"):
        check_image(tmp_path / "scan.img")


def test_an_mgh_file_whose_orientation_is_flagged_as_absent_needs_one(tmp_path):
    content = bytearray(nib.MGHImage(VALUES, np.eye(4)).to_bytes())
    content[28:30] = bytes(2)
    (tmp_path / "scan.mgh").write_bytes(content)
    with pytest.raises(ScanError, match="no orientation"):
        check_image(tmp_path / "scan.mgh")
    assert nib.aff2axcodes(read_grid(tmp_path / "scan.mgh", "ASL").affine) == ("A", "S", "L")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.PAR", b"# === DATA", "damaged"),
        ("a.mnc", b"CDF\x01\0\0\0\0\0\0\0\x0a\0\0\0\x03", "damaged"),
        ("a.mnc", b"\x89HDF\r\n", "damaged"),
        ("a.HEAD", b"type = ", "damaged"),
        ("a.gii", b"<GIFTI/>", "damaged"),
        ("a.nii.gz", b"/annex/objects/MD5E-s1.nii.gz\n", "Fetch its content"),
        ("a.nii", b"version https://git-lfs.github.com/spec/v1\n", "Fetch its content"),
    ],
)
def test_any_formats_damaged_file_is_one_scans_error(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ScanError, match=f"{name}.*{cause}"):
        check_image(tmp_path / name)


@settings(max_examples=300)
@given(st.sampled_from([*range(40, 124), *range(252, 328), 0, 344]), st.sampled_from([0, 1, 7, 0x3F, 0x7F, 0xBF, 0xFF]))
def test_the_quick_check_passes_no_header_that_reading_refuses(tmp_path_factory, place, byte):
    path = save_volume(Volume(VALUES, Grid(VALUES.shape, np.eye(4))), tmp_path_factory.mktemp("header") / "a.nii")
    content = bytearray(path.read_bytes())
    content[place] = byte
    path.write_bytes(content)
    verdicts = []
    for read in (check_image, load_volume):
        try:
            read(path)
            verdicts.append("")
        except ScanError as error:
            verdicts.append(str(error))
    assert verdicts[0] == verdicts[1]
