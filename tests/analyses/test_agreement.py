import numpy as np
import pytest

from adpipe.analyses.agreement import agreement_table, covered_regions, measured_regions
from adpipe.analyses.results import FoldConfounds
from adpipe.atlases.template import MAP_GRID
from adpipe.geometry.volume import move


def cube(centre_mm, width):
    return tuple(move(np.linalg.inv(MAP_GRID.affine), np.array(centre_mm, float)).round().astype(int).tolist()), width


@pytest.mark.parametrize(("side", "x_mm"), [("left", -28), ("right", 28)])
def test_a_cube_of_white_matter_is_not_named_for_the_nearest_cortex(side, x_mm):
    assert list(covered_regions(*cube((x_mm, -10, 30), 11))) == [f"{side} cerebral white matter"]
    assert next(iter(covered_regions(*cube((x_mm, -10, 24), 23)))) == f"{side} cerebral white matter"


def test_a_wide_cube_is_named_for_a_small_structure_inside_it_but_fits_it_worse():
    narrow, wide = (covered_regions(*cube((-26, -20, -16), width)) for width in (11, 23))
    assert narrow["left hippocampus"] > 3 * wide["left hippocampus"] > 0
    assert "left amygdala" in wide and "left amygdala" not in narrow


def test_a_cube_outside_the_brain_is_only_near_a_region():
    [name] = covered_regions(*cube((-74, 70, 80), 3))
    assert name.startswith("near left")


def test_a_measure_counts_for_its_regions():
    assert measured_regions("hippocampus_left_ml") == measured_regions("left hippocampus") == {"left hippocampus": 1}
    both = {"left lateral ventricle": 0.5, "right lateral ventricle": 0.5}
    assert measured_regions("ventricle_change_pct_per_year") == both


def test_a_region_counts_once_a_fold_and_one_folds_favourite_does_not_lead():
    steady = [("left entorhinal", 0.1), ("hippocampus_left_ml", 0.1), ("left hippocampus", 0.1)]
    white = [(cube((28, -10, 30), 11), 0.7)]
    assert agreement_table([{("gm", "gm"): white}]).empty
    folds = [{("dm", "dm"): steady}] * 3 + [{("dm", "dm"): white + steady}]
    table = agreement_table(folds)
    assert table["region"].tolist() == ["left hippocampus", "left entorhinal", "right cerebral white matter"]
    assert table["frequency"].tolist() == [1, 1, 0.25] and table["focus"].iloc[0] == pytest.approx(0.2)


def test_each_covariate_is_counted_over_the_folds():
    done = FoldConfounds.count([{"gm": ["age", "site"], "dm": []}, {"gm": ["age"], "dm": []}], ["gm", "dm"])
    assert done.model_dump() == {"folds": 2, "removed": {"gm": {"age": 2, "site": 1}, "dm": {}}}
