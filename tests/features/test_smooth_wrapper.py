import numpy as np
import pytest
from scipy.spatial.distance import cdist

from adpipe.config.analysis import WrapperConfig
from adpipe.features import smooth_wrapper
from adpipe.features.smooth_wrapper import forward_steps, smooth_selection


def exact_criterion(X, y):
    kernel = np.exp(-cdist(X, X, "sqeuclidean") / 20) * (1 - np.eye(len(y)))
    others = 1 - np.eye(len(y))
    votes = np.transpose([kernel[:, y == g].sum(axis=1) / others[:, y == g].sum(axis=1) for g in np.unique(y)])
    merit = np.log(votes[np.arange(len(y)), y] / votes.sum(axis=1) + 0.02)
    return sum(merit[y == group].mean() for group in np.unique(y))


@pytest.mark.parametrize("groups", [2, 3])
def test_each_step_equals_a_search_with_the_exact_kernel(groups):
    y, X = np.arange(90) % 5 % groups, np.random.default_rng(0).normal(size=(90, 20))
    X[:, [3, 11]] += [1.0, -1.2] * y[:, None]
    X, expected = np.clip((X - X.mean(axis=0)) / X.std(axis=0), -3, 3), []
    for _ in range(6):
        expected.append(max(range(20), key=lambda column: exact_criterion(X[:, [*expected, column]], y)))
    assert forward_steps(X, y, 6).tolist() == expected


def test_a_subtype_is_kept_beside_many_copies_of_a_stronger_feature():
    rng, y = np.random.default_rng(0), np.arange(200) % 2 == 0
    X, rare = rng.normal(size=(200, 150)), y & (np.arange(200) % 10 < 3)
    X[:, :100] = 0.2 * X[:, :100] + (rng.normal(size=200) + 4 * (y & ~rare))[:, None]
    X[:, 149] += 4 * rare
    columns, weights = smooth_selection((X - X.mean(axis=0)) / X.std(axis=0), y, WrapperConfig())
    assert 149 in columns[:5] and (np.diff(weights) <= 0).all() and len(columns) <= 120


def test_trying_only_the_contenders_takes_the_steps_of_trying_every_column(monkeypatch):
    rng, y = np.random.default_rng(0), np.arange(150) % 2 == 0
    X = rng.normal(size=(150, 300))
    X[y, :3] += 0.7
    X[y, 3:6] += rng.choice([-1.5, 1.5], (75, 1))  # Patients who deviate both ways.
    X /= X.std(axis=0)
    found = forward_steps(X, y, 40)
    monkeypatch.setattr(smooth_wrapper, "_CONTENDERS", 300)
    assert found.tolist() == forward_steps(X, y, 40).tolist()
