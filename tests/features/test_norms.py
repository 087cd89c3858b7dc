import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from adpipe.features.norms import Curves, Design, fit_curves


def cohort(size, measures=40, sites=3, seed=0):
    """Half the measures are skewed and grow with age, as ventricles do. The others shrink ever faster, and spread."""
    rng = np.random.default_rng(seed)
    age, is_male, site = rng.uniform(20, 90, size), rng.random(size) < 0.5, rng.integers(sites, size=size)
    tiv_ml = rng.normal(1400 + 150 * is_male, 100)
    people = pd.DataFrame({"age": age, "sex": np.where(is_male, "M", "F"), "tiv_ml": tiv_ml, "site": site.astype(str)})
    values = {}
    for index in range(measures):
        noise = rng.normal(size=size) * (0.7 + (age - 20) / 100) + rng.normal(0, 0.7, sites)[site]
        shrinking = 4 - ((age - 20) / 70) ** 2 + (tiv_ml - 1500) / 800 + 0.3 * noise
        values[f"m{index}"] = shrinking if index % 2 else np.exp(age / 50 + 0.4 * noise) * tiv_ml / 500
    return pd.concat([people, pd.DataFrame(values)], axis=1)


@pytest.mark.parametrize(("size", "measures", "sites"), [(30, 400, 1), (80, 200, 3), (400, 40, 40)])
def test_left_out_controls_are_standard_normal_at_every_age(size, measures, sites):
    people = cohort(size, measures, sites)
    z = fit_curves(people, people.index.to_series())[1]
    assert z.notna().all(axis=None)
    assert (z.to_numpy() < stats.norm.ppf(0.05)).mean() == pytest.approx(0.05, abs=0.012)
    for _, band in z.groupby(pd.qcut(people["age"], 3), observed=True):
        assert band.to_numpy().mean() == pytest.approx(0, abs=0.08)
        # Thirty people show little of a trend in spread.
        assert band.to_numpy().std() == pytest.approx(1, abs=0.15 if size < 50 else 0.1)


def test_a_control_has_no_say_in_their_own_norm():
    people = cohort(40, 2)
    kin = people.index.to_series().replace(1, 0)
    people.loc[0, "m1"] = Curves.fit(people, ["m1"], Design.of(people)).centile_values(people[:1], [50]).item()
    before = fit_curves(people, kin)[1]
    people.loc[0, "m1"] *= 0.5
    after = fit_curves(people, kin)[1]
    assert after.loc[1, "m1"] == before.loc[1, "m1"]
    assert after.loc[0, "m1"] < -3 < before.loc[0, "m1"]


def test_z_follows_the_prediction_interval_of_weighted_least_squares():
    people = cohort(60, 2, sites=1)
    curves = Curves.fit(people[:50], ["m0"], design := Design.of(people[:50]))
    x, age, _ = design.matrix(people)
    y, sd = stats.boxcox(people["m0"], curves.power[0]), np.exp(curves.slope[0] * age)
    beta, squares, *_ = np.linalg.lstsq(whitened := x[:50] / sd[:50, None], y[:50] / sd[:50])
    freedom, leverage = 50 - x.shape[1], ((x @ np.linalg.pinv(whitened)) ** 2).sum(1)
    t = (y - x @ beta) / np.sqrt(squares / freedom * (sd**2 + leverage))
    assert_allclose(curves.z_scores(people)["m0"], stats.norm.ppf(stats.t.cdf(t, freedom)), atol=1e-3)
    fifth = people.assign(m0=curves.centile_values(people, [5]).ravel())
    assert_allclose(curves.z_scores(fifth), stats.norm.ppf(0.05), atol=1e-6)


def test_people_unlike_the_controls_are_refused_with_the_reason():
    design, people = Design.of(cohort(40, 1).assign(sex="F")), cohort(5, 1).assign(age=50.0, sex="F")
    people.loc[0, "age"], people.loc[1, "age"], people.loc[2, "sex"], people.loc[3, "tiv_ml"] = 95, np.nan, "M", np.nan
    reasons = design.refusals(people)
    assert all(word in why for word, why in zip(["outside", "No age", "this sex", "head size"], reasons, strict=False))
    assert reasons[4] == ""


def test_a_second_scan_of_each_control_narrows_no_centile():
    people, new = cohort(24, 100, 1), cohort(200, 100, 1, seed=1).query("30 < age < 80")
    twice = pd.concat([people, people], ignore_index=True)
    fits = [fit_curves(people, people.index.to_series())]
    fits += [fit_curves(twice, pd.Series(kin, twice.index)) for kin in (np.arange(48) % 24, np.arange(48))]
    once, linked, unlinked = (np.mean(abs(curves[0].z_scores(new).to_numpy()) > 1.96) for curves, _ in fits)
    assert linked == pytest.approx(once, abs=0.02) and unlinked > once + 0.04
