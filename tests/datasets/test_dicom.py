import numpy as np
import pytest

from adpipe.datasets.dicom import as_image_file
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
