import numpy as np
import pytest
from nibabel.affines import from_matvec
from numpy.testing import assert_allclose

from adpipe.atlases.atlas import cerebra
from adpipe.atlases.template import MAP_GRID, region_names
from adpipe.errors import ScanError
from adpipe.features.maps import analysis_mask, load_map
from adpipe.geometry.files import save_volume
from adpipe.geometry.volume import Grid, Volume

GRIDS = {
    "spm": Grid((121, 145, 121), from_matvec(np.diag([-1.5, 1.5, 1.5]), [90, -126, -72])),
    "cat12": Grid((113, 137, 113), from_matvec(np.diag([1.5, 1.5, 1.5]), [-84, -120, -72])),
    "x reversed": Grid((79, 95, 79), from_matvec(np.diag([2.0, 2, 2]), [-78, -112, -70])),
    "axes swapped": Grid((95, 79, 79), MAP_GRID.affine[:, [1, 0, 2, 3]]),
}


def ramp(grid):
    return grid.points_mm() @ np.array([1, 0.3, -0.2], "f4")


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_a_map_on_another_mni_grid_keeps_its_place_and_side(grid, tmp_path):
    loaded = load_map(save_volume(Volume(ramp(grid), grid), tmp_path / "map.nii"))
    assert_allclose(loaded.data[analysis_mask()], ramp(MAP_GRID)[analysis_mask()], atol=0.05)


def test_a_map_that_has_lost_its_origin_is_refused(tmp_path):
    path = save_volume(Volume(np.ones((79, 95, 79)), Grid((79, 95, 79), np.diag([2.0, 2, 2, 1]))), tmp_path / "map.nii")
    with pytest.raises(ScanError, match=r"map\.nii covers only"):
        load_map(path)


def test_regions_are_named_on_the_right_side_and_summed_in_millilitres():
    assert cerebra().regions_at(np.array([[52, 46, 27], [26, 46, 27]])) == ["left hippocampus", "right hippocampus"]
    left = Volume((MAP_GRID.points_mm()[..., 0] < 0).astype("f4"), MAP_GRID)
    sums = dict(zip(region_names().values(), cerebra().sums(left), strict=True))
    assert 3 < sums["left hippocampus"] < 6
    assert sums["right hippocampus"] == 0
