import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.power import TTestIndPower

from adpipe.errors import InputError
from adpipe.inference.mixed_model import fit_mixed_model
from adpipe.inference.slopes import fit_slope
from adpipe.inference.trial import people_per_arm, trial_size

RATES, SPREADS = np.array([-4.0, -1.0]), np.array([2.0, 0.7])


def cohort(rng, sizes, planned, jitter=0.0, missing=0.0):
    groups = np.repeat(range(len(sizes)), sizes)
    years = [
        np.array([t + rng.normal(0, jitter) for n, t in enumerate(planned) if n < 2 or rng.random() > missing])
        for _ in groups
    ]
    values = [
        rng.normal(0, 12) + rng.normal(RATES[group], SPREADS[group]) * own + rng.normal(0, 0.5, len(own))
        for own, group in zip(years, groups, strict=True)
    ]
    return years, values, np.eye(len(sizes))[groups], groups


@pytest.mark.parametrize("planned", [(0, 1), (0, 0.5, 1, 2)])
def test_with_equal_visits_it_is_welchs_test_of_the_slopes(planned):
    years, values, design, groups = cohort(np.random.default_rng(1), (9, 20), planned)
    slopes = np.array([np.polyfit(*person, 1)[0] for person in zip(years, values, strict=True)])
    welch = stats.ttest_ind(slopes[groups == 0], slopes[groups == 1], equal_var=False)
    found = fit_mixed_model(years, values, design, groups).estimate(np.array([1, -1]))
    assert_allclose(found.interval, welch.confidence_interval(), rtol=2e-3)
    assert found.freedom == pytest.approx(welch.df, rel=0.02)


def test_with_dropout_it_is_the_textbook_model_with_a_level_for_each_person():
    years, values, design, groups = cohort(np.random.default_rng(2), (18,), (0, 0.5, 1, 2, 3), 0.05, 0.4)
    person = np.repeat(range(18), list(map(len, years)))
    table = pd.DataFrame({"t": np.concatenate(years), "y": np.concatenate(values), "person": person})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        usual = smf.mixedlm("y ~ C(person) + t", table, re_formula="0 + t", groups="person").fit()
    fit = fit_mixed_model(years, values, design, groups)
    assert_allclose([*fit.coefficients, *fit.variances], [usual.params.t, usual.cov_re.iloc[0, 0], usual.scale], 5e-3)


def test_intervals_cover_the_truth_in_small_unequal_groups():
    rng, held, trial = np.random.default_rng(3), [], {"power": 0.8, "alpha": 0.05}
    needed = people_per_arm(0.25 * 3 / np.sqrt(2**2 + 2 * 0.5**2), **trial)
    for _ in range(300):
        fit = fit_mixed_model(*cohort(rng, (6, 10), (0, 1, 2, 3), 0.05, 0.4))
        gap = fit.estimate(np.array([1, -1]))
        size = trial_size(gap, *fit.slope_variance(0, np.array([0, 1])), slowing=0.25, **trial)
        held.append((gap.interval[0] < -3 < gap.interval[1], size.low <= needed <= size.high))
    assert_allclose(np.mean(held, 0), 0.95, atol=0.035)


@pytest.mark.parametrize("effect_size", [0.1, 0.45, 1.2])
def test_the_trial_size_is_the_least_with_the_power(effect_size):
    size = people_per_arm(effect_size, 0.8, 0.05)
    assert TTestIndPower().power(effect_size, size - 1, 0.05) < 0.801
    assert TTestIndPower().power(effect_size, size, 0.05) > 0.799


def test_two_visits_say_nothing_of_another_schedule_and_no_change_is_refused():
    years, values, design, groups = cohort(np.random.default_rng(4), (20, 20), (0, 2))
    fit = fit_mixed_model(years, values, design, groups)
    assert fit.slope_variance(0, np.array([0, 2]))[1] == pytest.approx(19, abs=0.1)
    assert fit.slope_variance(0, np.array([0, 0.5]))[1] < 1
    with pytest.raises(InputError, match="alike in everybody"):
        fit_mixed_model(years, [0 * own for own in values], design, groups)


def test_reversing_time_negates_a_slope():
    years, values = np.array([0, 0, 0.5, 1.1, 2]), np.random.default_rng(5).normal(size=(5, 3))
    forth, back = fit_slope(years, values), fit_slope(2 - years, values)
    assert_allclose([back.per_year, back.standard_error], [-forth.per_year, forth.standard_error])
