import shutil
from zipfile import ZipFile

import numpy as np
import pytest

from adpipe.datasets import dicom
from adpipe.datasets.dicom import as_image_file, check_series, series_fields
from adpipe.errors import ScanError
from adpipe.geometry.files import load_volume


def test_each_voxel_lands_where_the_scanner_put_it(tmp_path, dicom_series):
    series = dicom_series(tmp_path / "it's a -s é")
    before = sorted(series.iterdir())
    volume = load_volume(as_image_file(series, tmp_path / "scratch 50%"))
    right, anterior, superior = np.moveaxis(volume.grid.points_mm(), -1, 0)
    np.testing.assert_allclose(volume.data, 100 * (-right / 2) + 10 * -superior - anterior + 1, atol=1e-3)
    assert volume.data.size == 8 * 9 * 10 and sorted(series.iterdir()) == before


def test_a_file_passes_through(tmp_path):
    assert as_image_file(tmp_path / "a.nii", tmp_path / "scratch") == tmp_path / "a.nii"


def test_bad_folders_fail_with_the_cause(tmp_path, dicom_series):
    dicom_series(dicom_series(tmp_path / "2 volumes"), series=2)
    dicom_series(tmp_path / "unevenly spaced", slices=[0, 1, 2, 4, 5, 6, 7])
    (tmp_path / "empty folder").mkdir()
    (tmp_path / "no readable DICOM").mkdir()
    (tmp_path / "no readable DICOM" / "notes.txt").write_text("hello")
    for number, series in enumerate(sorted(tmp_path.iterdir())):
        with pytest.raises(ScanError, match=series.name):
            as_image_file(series.rename(tmp_path / str(number)), tmp_path / "scratch")


OVERLAY = {
    "x60000010": ("US", 9),
    "x60000011": ("US", 10),
    "x60000040": ("CS", "G"),
    "x60000050": ("SS", [1, 1]),
    "x60000100": ("US", 1),
    "x60000102": ("US", 0),
    "x60003000": ("OW", b"\x0f" * 12),
}
DERIVED = {"ImageType": ["DERIVED", "SECONDARY", "M"]}


@pytest.mark.parametrize("form", ["overlay", "derived", "beside a reformat", "zip", "zip in a folder"])
def test_other_forms_of_a_series_give_the_plain_ones_volume(tmp_path, dicom_series, form):
    series = dicom_series(tmp_path / "series", **{"overlay": OVERLAY, "derived": DERIVED}.get(form, {}))
    if form == "beside a reformat":
        dicom_series(series, series=2, slices=range(6), **DERIVED)
    if form.startswith("zip"):
        archive = tmp_path / "packed/t1.zip"
        shutil.make_archive(archive.with_suffix(""), "zip", tmp_path, "series")
        series = archive if form == "zip" else archive.parent
    check_series(series)
    assert series_fields(series)["MagneticFieldStrength"] == 3
    found, plain = (load_volume(as_image_file(path, tmp_path / "x")) for path in (series, dicom_series(tmp_path / "p")))
    assert found.grid.matches(plain.grid) and np.array_equal(found.data, plain.data)
    assert form != "overlay" or list((tmp_path / "x").rglob("*_ROI1.nii"))


def test_an_archive_is_unpacked_within_limits_and_only_into_scratch(tmp_path, dicom_series, monkeypatch):
    path = tmp_path / "t1.zip"
    with ZipFile(path, "w") as archive:
        for file in dicom_series(tmp_path / "series").iterdir():
            archive.writestr(f"../../../{file.name}", file.read_bytes())
    assert load_volume(as_image_file(path, tmp_path / "scratch")).data.size == 8 * 9 * 10
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["scratch", "series", "t1.zip"]
    monkeypatch.setattr(dicom, "MAX_UNZIPPED_GB", 1e-6)
    with pytest.raises(ScanError, match="more than the limit"):
        check_series(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ScanError, match="cannot be unpacked"):
        check_series(path)
