import sys
from functools import partial

import numpy as np
import psutil
import pytest

from adpipe import paging
from adpipe.features.maps import analysis_mask
from adpipe.features.patches import patch_means
from adpipe.features.sets import FeatureSet
from adpipe.features.voxel_test import VoxelTest, voxel_p_values
from adpipe.inference.linear_model import LinearModel
from adpipe.inference.permutation import permutation_test


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    monkeypatch.setattr(paging, "HELD_BYTES", 5_000_000)
    np.random.default_rng(0).random((24, analysis_mask().sum()), "f4").tofile(tmp_path / "rows")
    return np.memmap(tmp_path / "rows", "f4", "r").reshape(24, -1)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux reports the memory of each mapping.")
def test_a_walk_holds_a_part_of_the_matrix_at_a_time(mapped):
    def held():
        return sum(each.rss for each in psutil.Process().memory_maps() if each.path == str(mapped.filename))

    sizes = [held() for row in paging.rows_of(np.asarray(mapped)) if row.sum()]
    assert len(sizes) == 24
    assert 0 < max(sizes) < mapped.nbytes / 2
    assert held() == 0


def test_walking_in_parts_changes_no_digit(mapped, monkeypatch):
    def results():
        p = voxel_p_values(mapped, [VoxelTest(np.arange(20), np.arange(20) < 9, np.empty((20, 0)))])
        return p, FeatureSet(mapped, "voxels").gram, patch_means(mapped, np.array([[40, 50, 40]]), np.array([11]))

    in_parts = results()
    monkeypatch.setattr(paging, "HELD_BYTES", 10**9)
    assert all(map(np.array_equal, in_parts, results()))


def test_changes_to_a_private_mapping_are_kept(mapped):
    private = np.memmap(mapped.filename, "f4", "c")
    private[0] = 7
    paging.release(private)
    assert private[0] == 7


def test_permutations_give_the_same_p_from_residuals_on_disk(mapped, tmp_path, monkeypatch):
    model = LinearModel(np.arange(24.0)[:, None] % 2, [0], np.zeros(24, int))
    test = partial(permutation_test, model, mapped, np.arange(0, mapped.shape[1], 3), permutations=50, seed=0, jobs=2)
    on_disk = test(scratch=tmp_path)
    assert list(tmp_path.glob("*.npy"))
    monkeypatch.setattr(paging, "HELD_BYTES", 10**9)
    assert np.array_equal(on_disk, test())
