import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from adpipe.inference.design import Outcome, build_design
from adpipe.inference.enhancement import Neighbourhood
from adpipe.inference.linear_model import LinearModel
from adpipe.inference.permutation import draw_permutations, permutation_test, smallest_p

MASK = np.ones((8, 8, 6), bool)
VOXELS = Neighbourhood.of_voxels(MASK)


def cohort(seed, loss=0.0, count=40):
    """Unequal groups. Age and site go with the group, and with the values."""
    rng = np.random.default_rng(seed)
    ill = np.arange(count) < count // 4
    age, sites = rng.normal(1.2 * ill), (rng.random(count) < 0.3 + 0.4 * ill).astype(int)
    maps = 6 * ndimage.gaussian_filter(rng.normal(size=(count, *MASK.shape)), (0, 1, 1, 1), mode="wrap")
    maps[ill, 2:5, 2:5, 2:5] -= loss
    return LinearModel(np.column_stack([ill, age]), [0], sites), maps[:, MASK] + (2 * age + 3 * sites)[:, None]


@pytest.mark.parametrize("tested", [[0], [0, 1]])
def test_p_is_that_of_freedman_and_lanes_recipe_with_the_same_permutations(tested):
    model, values = cohort(0)
    model, values = LinearModel(model.columns, tested, model.sites), values[:, ::32]
    full = np.column_stack([model.columns, np.eye(2)[model.sites]])
    reduced = np.delete(full, tested, axis=1)
    fitted = reduced @ np.linalg.lstsq(reduced, values)[0]

    def f(values):
        return np.array([sm.OLS(y, full).fit().compare_f_test(sm.OLS(y, reduced).fit())[0] for y in values.T])

    orders = draw_permutations(model.sites, 25, np.random.default_rng([3, 0]))
    assert (model.sites[orders] == model.sites).all()
    null, observed = np.array([f(fitted + (values - fitted)[np.argsort(order)]) for order in orders]), f(values)
    found = permutation_test(model, values, permutations=25, seed=3)
    assert_allclose(found.uncorrected, (1 + np.sum(null >= observed, axis=0)) / 26)
    assert_allclose(found.peak, (1 + np.sum(null.max(axis=1)[:, None] >= observed, axis=0)) / 26)


def test_corrected_p_agrees_with_nilearn():
    from nilearn.mass_univariate import permuted_ols

    model, values = cohort(1, loss=1.5)
    model = LinearModel(np.column_stack([model.columns, model.sites]), [0], np.zeros(40, int))
    theirs = permuted_ols(model.columns[:, :1], values, model.columns[:, 1:], n_perm=3000, random_state=0)
    ours = permutation_test(model, values, permutations=3000, seed=0)
    assert ours.peak.min() < 0.05
    assert_allclose(ours.peak, 10 ** -theirs["logp_max_t"][0], atol=0.04)


def test_null_cohorts_show_a_finding_one_time_in_twenty():
    found = [permutation_test(*cohort(seed), None, VOXELS, permutations=100, seed=seed) for seed in range(600)]
    assert 0.02 <= np.mean([each.tfce.min() < 0.05 for each in found]) <= 0.08
    assert 0.02 <= np.mean([each.peak.min() < 0.05 for each in found]) <= 0.08


def test_a_small_group_that_varies_more_is_noticed_and_flipping_signs_holds_the_error():
    ill, alarms = np.arange(40) < 10, []
    design = build_design(
        Outcome("group", pd.Series(np.where(ill, "a", "b")), "ab"), pd.DataFrame({"site": np.arange(40) % 3})
    )
    for seed in range(200):
        noise = np.random.default_rng(seed).normal(size=(40, 100))
        values = noise * np.where(ill, 1.5, 1)[:, None]
        alarms.append(
            [
                permutation_test(design.model(), values, permutations=100, seed=seed, flip=flip).peak.min() < 0.05
                for flip in (False, True)
            ]
        )
    assert design.uneven(values, np.arange(100)) == ["a"] and not design.uneven(noise, np.arange(100))
    permuted, flipped = np.mean(alarms, axis=0)
    assert permuted > 0.15 and 0.01 < flipped < 0.09


def test_a_variance_that_follows_a_number_is_noticed_and_flipping_signs_holds_the_error():
    score, alarms, places = np.random.default_rng(0).gamma(1.5, 3, 60), [], np.arange(100)
    design = build_design(Outcome("loss", pd.Series(score)), pd.DataFrame(index=range(60)))
    for seed in range(100):
        noise = np.random.default_rng(seed).normal(size=(60, 100))
        values = noise * (1 + score / 15)[:, None]
        found = (permutation_test(design.model(), values, permutations=50, seed=seed, flip=f) for f in (False, True))
        alarms.append(
            [*(p.peak.min() < 0.05 for p in found), *(bool(design.uneven(v, places)) for v in (values, noise))]
        )
    permuted, flipped, noticed, imagined = np.mean(alarms, axis=0)
    assert permuted > 0.2 and flipped < 0.1 and noticed == 1 and imagined < 0.05

    groups = Outcome("group", pd.Series(list("ab") * 30), "ab")
    moderated = build_design(groups, pd.DataFrame({"loss": score}), interaction="loss")
    assert moderated.uneven(values, places) == ["a-vs-b x loss"]


def test_the_test_is_two_sided_and_the_same_on_any_number_of_threads():
    model, values = cohort(2, loss=2.5)
    found = permutation_test(model, values, None, VOXELS, permutations=110, seed=0)
    assert (found.tfce.reshape(MASK.shape)[2:5, 2:5, 2:5] < 0.05).mean() > 0.8 > 0.15 > (found.tfce < 0.05).mean()
    assert_array_equal(found, permutation_test(model, -values, None, VOXELS, permutations=110, seed=0, jobs=3))


@pytest.mark.parametrize(
    ("groups", "sites", "expected"),
    [
        ("aaabbb", "000000", 2 / 20),
        ("aaabbbb", "0000000", 1 / 35),
        ("abababab", "00112233", 2 / 16),
        ("aabbcc", "000000", 6 / 90),
        ("aabbbbb", "0000111", 2 / 6),
    ],
)
def test_the_smallest_p_is_what_a_huge_effect_reaches(groups, sites, expected):
    groups, sites = np.array(list(groups)), np.array(list(sites), int)
    assert smallest_p(groups, sites, is_number=False) == pytest.approx(expected)
    columns = 1.0 * (groups[:, None] == np.unique(groups)[:-1])
    values = columns @ [[20], [-20]][: columns.shape[1]] + np.random.default_rng(0).normal(size=(len(groups), 1))
    found = permutation_test(LinearModel(columns, range(columns.shape[1]), sites), values, permutations=4000, seed=0)
    assert found.peak[0] == pytest.approx(expected, rel=0.2)
