import numpy as np
import pytest

from adpipe.atlases.template import MAP_GRID, Tissue, load_brain_mask, load_head, load_priors
from adpipe.features.plausibility import fault_of
from adpipe.geometry.sampling import resample, smooth
from adpipe.geometry.volume import Volume


@pytest.fixture(scope="module")
def grey():
    priors = load_priors()
    return resample(priors.with_data(priors.data[..., Tissue.GM]), MAP_GRID, fill=0)


def test_true_maps_pass_whole_smoothed_in_other_units_or_in_part(grey):
    slab = grey.with_data(grey.data * (np.abs(MAP_GRID.points_mm()[..., 1] + 20) < 11))
    noise = np.random.default_rng(0).random(MAP_GRID.shape)
    for volume in (grey, smooth(grey, 5), grey.with_data(255 * grey.data), slab, Volume(noise, MAP_GRID)):
        assert not fault_of(volume)


def test_heads_brains_and_maps_in_another_space_fail(grey):
    head = resample(load_head(), MAP_GRID, fill=0)
    assert "outside" in fault_of(head)
    assert "pattern" in fault_of(head.with_data(head.data * resample(load_brain_mask(), MAP_GRID, nearest=True).data))
    assert "pattern" in fault_of(grey.moved(np.diag([0.88, 0.88, 0.88, 1])))
