from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from adpipe.analyses.shape_folds import Experiment, score_folds
from adpipe.analyses.shape_tables import score_tables
from adpipe.config import Config
from adpipe.learning.target import Target
from adpipe.learning.validation import Fold, cross_validate

TRUTH = np.arange(60) % 2 == 0
TARGET = Target(list(map(str, range(60))), TRUTH, ("ill", "well"))
SPLITS = TARGET.splits(folds=6, repeats=1, seed=0)
KINDS = ["pca", "mds", "isomap", "laplacian", "volume"]


def experiment(data, kind="pca"):
    if kind == "volume":
        return Experiment("template", "all", kind, ["lda"], data[:, :2], np.array([2]))
    return Experiment(
        "template", "all", kind, ["lda"], data @ data.T if kind == "pca" else cdist(data, data), np.arange(1, 34)
    )


def scorer(*experiments, **covariates):
    return partial(
        score_folds, experiments=experiments, covariates=pd.DataFrame(covariates, range(60)), config=Config()
    )


def validate(*experiments, **covariates):
    return cross_validate(scorer(*experiments, **covariates), [(TARGET, SPLITS)], jobs=1, label="")[0]


def accuracy(run):
    return np.mean(next(iter(run.results.values())).predicted == TRUTH)


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_about_the_test_fold_reaches_a_choice_or_another_subjects_score(kind):
    rng, split = np.random.default_rng(0), SPLITS[0]
    data, age, site = rng.normal(size=(60, 40)), rng.normal(70, 5, 60), rng.choice(["a", "b"], 60)
    fold, key = Fold(split.train, TRUTH[split.train], split.test), ("template", "all", kind, "lda")
    [first] = scorer(experiment(data, kind), age=age, site=site)([fold])
    data[split.test[1:]] *= 30
    age[split.test[1:]], site[split.test[1:]] = 20, "c"
    [second] = scorer(experiment(data, kind), age=age, site=site)([fold])
    assert first.fitted.chosen == second.fitted.chosen and first.fitted.design.names == ["age"]
    assert_allclose(first.fitted.by_dimension[key][:, 0], second.fitted.by_dimension[key][:, 0], atol=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_groups_split_by_head_size_score_chance_and_a_disease_beside_it_survives(kind):
    plain, adjusted, diseased = [], [], []
    for rng in map(np.random.default_rng, range(4)):
        size = np.abs(rng.normal(size=60)) * np.where(TRUTH, 1, -1)
        data = rng.normal(size=(60, 40)) + 2 * size[:, None] * (np.arange(40) % 4 == 0)
        plain.append(accuracy(validate(experiment(data, kind))))
        adjusted.append(accuracy(validate(experiment(data, kind), tiv_ml=1450 + 100 * size)))
        size = rng.normal(0.5 * TRUTH)
        data = rng.normal(size=(60, 40)) + 2 * size[:, None] + 3 * TRUTH[:, None] * (np.arange(40) % 8 == 1)
        diseased.append(accuracy(validate(experiment(data, kind), tiv_ml=1450 + 100 * size)))
    assert np.mean(plain) > 0.75 and abs(np.mean(adjusted) - 0.5) < 0.1 and np.mean(diseased) > 0.85


def test_the_chosen_dimension_reaches_a_signal_behind_larger_noise():
    data = np.random.default_rng(0).normal(size=(60, 40)) * np.r_[[10] * 7, [0.3] * 33]
    data[:, 7] += 3 * TRUTH
    run = validate(experiment(data))
    assert min(min(fold.fitted.chosen.values()) for fold in run.folds) >= 8 and accuracy(run) > 0.95


def test_on_noise_only_the_published_protocol_beats_chance_and_it_says_so():
    tables = []
    for data in np.random.default_rng(0).normal(size=(12, 60, 40)):
        both = experiment(data), experiment(data, "volume")
        tables.append(score_tables(validate(*both), both, published=True)["metrics"].query("features == 'pca'"))
    nested, published = np.mean([table["accuracy"] for table in tables], axis=0)
    assert abs(nested - 0.5) < 0.05
    assert published > nested + 0.06
    assert ["optimistic" in note for note in tables[0]["note"]] == [False, True]
