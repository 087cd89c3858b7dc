import numpy as np
import pandas as pd
from neuroCombat.neuroCombat import aprior, bprior, it_sol
from numpy.testing import assert_allclose

from adpipe.config.analysis import ConfoundsConfig
from adpipe.features.confounds import adjust_gram, combat, fit_adjustment
from adpipe.features.design import choose_design


def cohort(count, features):
    """Age and site both go with the group. Only the first feature has the disease."""
    rng, truth = np.random.default_rng(0), np.arange(count) % 2 == 0
    table = pd.DataFrame(
        {"age": rng.normal(70 + 6 * truth, 5), "site": np.where(rng.random(count) < 0.3 + 0.4 * truth, "a", "b")}
    )
    clean, in_a = rng.normal(size=(count, features)), (table[["site"]] == "a").to_numpy()
    clean[:, 0] += 2 * truth
    X = clean * np.where(in_a, 1.5, 1) + in_a * rng.normal(0, 2, features) + 0.3 * table[["age"]].to_numpy()
    return X, clean, table, truth, choose_design(table, truth, ["age"], ConfoundsConfig())[0]


def test_age_and_site_go_while_the_disease_stays():
    X, clean, table, truth, design = cohort(2000, 30)
    adjusted = fit_adjustment(X, table, truth, design)(X, table)
    assert_allclose([adjusted.mean(axis=0), adjusted.std(axis=0) - 1], 0, atol=1e-9)
    assert min(np.corrcoef(adjusted[:, n], clean[:, n])[0, 1] for n in range(30)) > 0.985


def test_constant_features_become_zero_and_taking_columns_changes_nothing():
    X, _, table, truth, design = cohort(60, 5)
    X[:, 3], X[:, 4] = 0.7, table["site"] == "a"
    adjustment, columns = fit_adjustment(X, table, truth, design), np.array([4, 1])
    assert not adjustment(X, table)[:, 3:].any()
    assert_allclose(adjustment.take(columns)(X[:, columns], table), adjustment(X, table)[:, columns])


def test_combat_beats_a_small_sites_own_estimates():
    rng = np.random.default_rng(0)
    location = rng.normal(1, 0.2, 2000)
    residuals = rng.normal(location, 2, (6, 2000))
    found, scale = combat(residuals)
    assert np.std(found - location) < 0.8 * np.std(residuals.mean(axis=0) - location)
    assert np.std(scale - 2) < 0.7 * np.std(residuals.std(axis=0, ddof=1) - 2)


def test_combat_equals_neurocombat_but_for_the_limit_on_its_shrinkage():
    rng, n = np.random.default_rng(0), 12
    residuals = rng.normal(rng.normal(0.5, 0.7, 300), rng.uniform(0.6, 1.5, 300), (n, 300))
    means, variances = residuals.mean(axis=0), residuals.var(axis=0, ddof=1)
    priors = means.mean(), means.var(ddof=1), aprior(variances), bprior(variances)
    location, variance = it_sol(residuals.T, means, variances, *priors, conv=1e-10)
    found, scale = combat(residuals)
    assert np.mean(abs(location - means) < 2 / n) > 0.7
    assert_allclose(found, np.clip(location, means - 2 / n, means + 2 / n), atol=1e-8)
    assert_allclose(scale**2, variance, rtol=1e-7)


def test_combat_leaves_nothing_of_a_local_site_effect():
    residuals = np.random.default_rng(0).normal(size=(40, 1000))
    residuals[:, 0] += 4
    assert abs(combat(residuals)[0][0] - residuals[:, 0].mean()) <= 0.051


def test_adjusting_inner_products_equals_regressing_each_voxel():
    X, _, table, truth, _ = cohort(90, 40)
    train = np.arange(60)
    design = choose_design(table[:60], truth[train], ["age"], ConfoundsConfig())[0]
    nuisance = np.column_stack([np.ones(90), table["age"], table["site"] == "a"])
    full = np.column_stack([nuisance, truth])[train]
    coefficients, squares = np.linalg.lstsq(full, X[train])[:2]
    chance = squares.sum() / (60 - 4) * np.linalg.inv(full.T @ full)[-1, -1]
    effect = coefficients[-1] * (1 - chance / (coefficients[-1] ** 2).sum())
    adjusted = X - nuisance @ np.linalg.lstsq(nuisance[train], X[train] - np.outer(truth[train] - 0.5, effect))[0]
    assert effect @ coefficients[-1] > 0
    assert_allclose(adjust_gram(X @ X.T, table, train, truth[train], design), adjusted @ adjusted.T, atol=1e-6)
