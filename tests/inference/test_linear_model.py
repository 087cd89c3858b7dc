import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.formula.api import ols

from adpipe.errors import InputError
from adpipe.inference.design import INTERACTION, Outcome, build_design


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"group": rng.choice(["AD", "MCI", "CN"], 60), "site": rng.choice(list("abc"), 60)})
    table = table.assign(age=rng.normal(70 + 4 * (table.group == "AD"), 6), sex=rng.choice(["F", "M"], 60))
    table = table.assign(mmse=rng.integers(15, 31, 60), ill=np.where(table.group == "AD", "AD", "CN"))
    return table.assign(value=rng.normal(size=60) + 0.05 * table.age + (table.site == "b") - (table.group == "AD"))


def design(people, *covariates, column="ill", groups=("AD", "CN"), **options):
    return build_design(Outcome(column, people[column], groups), people[list(covariates)], **options)


@pytest.mark.parametrize(
    ("column", "groups", "term"),
    [
        ("ill", ("AD", "CN"), "C(ill, Treatment('CN'))"),
        ("mmse", (), "mmse"),
        ("group", ("AD", "MCI", "CN"), "C(group, Treatment('CN'))"),
    ],
)
def test_effects_intervals_t_and_f_are_statsmodels(people, column, groups, term):
    model = design(people, "age", "sex", "site", column=column, groups=groups).model()
    found, expected = model.fit(people[["value"]].to_numpy()), ols(f"value ~ {term} + age + sex + site", people).fit()
    names = [name for name in expected.params.index if name.startswith(term)]
    assert found.freedom == expected.df_resid
    assert_allclose(found.effect[:, 0], expected.params[names])
    assert_allclose(found.t[:, 0], expected.tvalues[names])
    assert_allclose((found.effect + found.margin)[:, 0], expected.conf_int()[1][names])
    assert_allclose(found.cohens_d[:, 0], expected.params[names] / np.sqrt(expected.scale))
    assert_allclose(found.statistic**2, expected.compare_f_test(ols("value ~ age + sex + site", people).fit())[0])


def test_partial_r_is_the_correlation_of_residuals(people):
    found = design(people, "age", column="mmse", groups=()).model().fit(people[["value"]].to_numpy())
    assert_allclose(found.partial_r, ols("value ~ age", people).fit().resid.corr(ols("mmse ~ age", people).fit().resid))


def test_with_an_interaction_the_main_effect_is_that_at_the_mean(people):
    ours, values = design(people, "age", "site", interaction="age"), people[["value"]].to_numpy()
    expected = ols("value ~ x * center(age) + site", people.assign(x=1.0 * (people.ill == "AD"))).fit().tvalues
    assert_allclose(ours.model().fit(values).statistic, expected["x"])
    assert_allclose(ours.model(INTERACTION).fit(values).statistic, expected["x:center(age)"])


def test_adjusted_values_differ_by_the_fitted_effect(people):
    ours, values = design(people, "age", "site"), people[["value"]].to_numpy()
    means = pd.Series(ours.adjusted(values, ["AD-vs-CN"])[:, 0]).groupby(people.ill).mean()
    assert_allclose(means["AD"] - means["CN"], ours.model().fit(values).effect)
    assert_allclose(ours.inflation, 1 / (1 - ols("I(1 * (ill == 'AD')) ~ age + site", people).fit().rsquared))


def test_values_that_the_nuisance_explains_have_no_t(people):
    values = np.column_stack([np.zeros(60), np.full(60, 0.3), people.age / 7]).astype("f4")
    assert not design(people, "age", "site").model().fit(values).t.any()


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (lambda t: {"cdr": 0.5 * (t.ill == "AD")}, "ill and cdr determine"),
        (lambda t: {"clinic": t.group}, "ill and clinic determine"),
        (lambda t: {"site": t.group}, "ill and site determine"),
        (lambda t: {"days": (t.age * 365.25).round()}, "age and days determine"),
        (lambda t: {"scanner": t.site == "a"}, "scanner and site determine"),
        (lambda t: {"name": t.index.astype(str)}, "59 for name"),
    ],
)
def test_a_design_that_cannot_be_estimated_names_the_columns_at_fault(people, extra, message):
    added = extra(people)
    with pytest.raises(InputError, match=message):
        design(people.assign(**added), *dict.fromkeys(["age", "sex", "site", *added]))


def test_an_interaction_with_an_empty_cell_is_refused(people):
    with pytest.raises(InputError, match="ill x sex"):
        design(people.assign(sex=people.sex.where(people.ill == "CN", "F")), "age", "sex", interaction="sex")


def test_an_optional_covariate_is_dropped_only_if_that_changes_no_estimate(people):
    people = people.assign(scanner=people.site == "a", cdr=people.ill == "AD", constant=1)
    found = design(people, "age", "scanner", "site", "constant", optional=["age", "scanner"])
    assert (found.covariates, found.redundant) == (["age"], ["scanner"])
    with pytest.raises(InputError, match="ill and cdr"):
        design(people, "cdr", optional=["cdr"])


def test_intervals_hold_the_truth_where_a_small_group_varies_more(people):
    model, places = design(people, "age", "sex", "site").model(), np.arange(4000)
    values = np.random.default_rng(1).normal(size=(60, 4000)) * np.where(people.ill == "AD", 3, 1)[:, None]
    found, margin = model.fit(values), model.robust_margin(values, places)
    assert np.mean(abs(found.effect) < found.margin) < 0.9 and 0.93 < np.mean(abs(found.effect) < margin) < 0.96
    expected = ols("value ~ ill + age + sex + site", people.assign(value=values[:, 0])).fit(cov_type="HC2")
    assert 2 < margin[0, 0] / expected.bse["ill[T.CN]"] < 2.1  # The quantile of t, at 20 to 60 degrees of freedom.
