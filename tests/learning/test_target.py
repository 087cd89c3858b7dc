import numpy as np
import pandas as pd
import pytest

from adpipe.learning.target import Target

SUBJECTS = list(map(str, range(60)))
FAMILIES = np.r_[np.arange(30) // 3, 10 + np.arange(30)]


@pytest.mark.parametrize("groups", ["ab", "abc"])
def test_labels_come_back(groups):
    outcomes = pd.Series(list(groups[::-1] * 2))
    target = Target.of(outcomes, tuple(groups))
    assert list(target.labels(target.y)) == list(outcomes) and list(target.counts) == list(groups)


@pytest.mark.parametrize("y", [FAMILIES % 2 == 0, FAMILIES % 3, np.sqrt(FAMILIES)])
def test_families_stay_whole_in_splits_and_shuffles(y):
    target = Target(SUBJECTS, y, tuple("abc"[: len(set(y))]) if len(set(y)) < 4 else (), FAMILIES)
    splits = target.splits(folds=3, repeats=4, seed=0)
    assert len({tuple(split.test) for split in splits}) == 12
    for split in splits:
        assert not set(FAMILIES[split.train]) & set(FAMILIES[split.test]) and 17 <= len(split.test) <= 23
        assert abs(y[split.test].mean() - y.mean()) < 0.3 * y.std()
    shuffled = target.shuffled(np.zeros(60, int), np.random.default_rng(0)).y
    assert sorted(shuffled) == sorted(y) and (shuffled != y).any()
    assert (pd.Series(shuffled).groupby(FAMILIES).nunique() == 1).all()


def test_families_that_span_sites_are_shuffled_within_sites():
    sites, families = np.array([0, 0, 0, 1, 1, 0, 1, 1] * 5), np.arange(40) // 2
    target = Target([], np.arange(40.0), families=families)
    source = target.shuffled(sites, np.random.default_rng(0)).y.astype(int)
    assert sorted(source) == list(range(40)) != source.tolist()
    assert (sites[source] == sites).all() and (families[source[::2]] == families[source[1::2]]).all()
