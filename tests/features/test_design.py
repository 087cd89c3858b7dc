import numpy as np
import pandas as pd
import pytest

from adpipe.config.analysis import ConfoundsConfig
from adpipe.features.design import DEFINES_GROUPS, Covariate, choose_design, usable

TRUTH = np.arange(40) < 20
AGE = np.random.default_rng(0).normal(70, 5, 40)


def choose(**columns):
    return choose_design(pd.DataFrame(columns), TRUTH, list(columns), ConfoundsConfig())


@pytest.mark.parametrize(
    "column", [{"age": AGE + 30 * TRUTH}, {"site": np.where(TRUTH, "a", "b")}, {"sex": np.where(TRUTH, "M", "F")}]
)
def test_what_defines_the_groups_is_left_in(column):
    design, left_in = choose(**column)
    assert (design.covariates, design.sites, left_in) == ([], [], dict.fromkeys(column, DEFINES_GROUPS))


def test_constant_repeated_and_surplus_covariates_are_not_fitted():
    others = {name: np.random.default_rng(ord(name)).normal(size=40) for name in "abcd"}
    design, left_in = choose(age=AGE, months=12 * AGE, constant=np.ones(40), empty=np.full(40, np.nan), **others)
    assert [covariate.name for covariate in design.covariates] == ["age", "a", "b", "c"]
    assert list(left_in) == ["months", "d"]


def test_missing_values_and_unknown_levels_count_as_average():
    design, _ = choose(age=np.r_[np.nan, AGE[1:]], sex=["M", "F"] * 20)
    new = pd.DataFrame({"age": [np.nan, AGE[1:].mean() + 1], "sex": ["X", "M"]})
    assert design.columns(new) == pytest.approx(np.array([[0, 0], [1, 0.5]]))
    assert not design.columns(pd.DataFrame(index=[0])).any()


def test_small_and_unseen_sites_share_the_last_code():
    design, _ = choose(site=["lone", *(["a", "b"] * 19), None])
    assert design.site_codes(pd.DataFrame({"site": ["a", "b", "lone", "new", None]})).tolist() == [0, 1, 2, 2, 2]


def test_a_code_for_missing_is_judged_by_the_training_values_and_counts_as_empty():
    coded = pd.DataFrame({"pack_years": [*np.arange(30.0), 999]})
    covariate, emptied = (Covariate.fit(each["pack_years"]) for each in (coded, coded.replace(999, np.nan)))
    assert covariate.means == emptied.means == 14.5
    new = pd.DataFrame({"pack_years": [20, -99, 999, 1000, 998]})
    assert covariate(new).ravel().tolist() == [5.5, 0, 0, 985.5, 983.5]
    assert not usable(pd.DataFrame({"smoker": [0, 0, 0, 999]}), ["smoker"])
