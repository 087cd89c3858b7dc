"""What every metric learner must do."""

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from adpipe import MLTPS
from adpipe.learning.itml import ITML
from adpipe.learning.lmnn import LMNN, MultiMetricLMNN
from adpipe.learning.mmc import MMC
from adpipe.learning.neighbours import class_distances, ratio_scores
from adpipe.learning.plml import PLML

LEARNERS = [MLTPS(), MLTPS(progress=1), MMC(), ITML(), LMNN(), MultiMetricLMNN(), PLML()]
NOISE = np.random.default_rng(0).normal(size=(24, 300))
HALVES = np.arange(24) % 2
AWKWARD = {
    "one feature": (NOISE[:, :1], HALVES),
    "more features than samples": (NOISE, HALVES),
    "all constant": (np.full((24, 3), 0.1), HALVES),
    "constant and copied columns": (np.c_[NOISE[:, [0, 0, 1]], np.ones(24)], HALVES),
    "three distinct rows": (NOISE[np.arange(24) % 3, :2], HALVES),
    "the label as a column": (np.c_[HALVES, NOISE[:, 0]], HALVES),
    "classes of one and two": (NOISE[:, :3], np.repeat(["a", "b", "c"], [21, 2, 1])),
    "two samples": (NOISE[:2, :3], HALVES[:2]),
    "tiny numbers": (NOISE[:, :3] * 1e-30, HALVES),
}


class NearestNeighbour(KNeighborsClassifier):
    """1-NN with the graded score that adpipe gives it."""

    def __init__(self):
        super().__init__(1)

    def decision_function(self, X):
        return ratio_scores(class_distances(X, self._fit_X, self._y))


def classifier(learner):
    return clone(learner) if is_classifier(learner) else make_pipeline(clone(learner), NearestNeighbour())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_passes_scikit_learns_checks(learner):
    check_estimator(learner)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("table", AWKWARD)
@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_awkward_tables_give_finite_scores(learner, table):
    X, y = AWKWARD[table]
    assert np.isfinite(classifier(learner).fit(X, y).decision_function(np.r_[X, X + 1])).all()


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_a_score_does_not_depend_on_the_other_samples_being_scored(learner):
    model, queries = classifier(learner).fit(NOISE[:, :3], HALVES), NOISE[:, 3:6]
    beside_outliers = model.decision_function(np.r_[queries, 50 + 9 * queries])[:24]
    assert beside_outliers == pytest.approx(model.decision_function(queries), abs=1e-6)


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_finds_a_direction_that_noise_hides_from_plain_neighbours(learner):
    rng, y = np.random.default_rng(0), np.arange(1120) % 2
    X = rng.normal(size=(1120, 6)) + 5 * rng.normal(size=(1120, 1))
    X[:, 0] = 0.2 * (rng.normal(size=1120) + 4 * y)
    plain, learned = (classifier(each).fit(X[:120], y[:120]) for each in (KNeighborsClassifier(1), learner))
    assert learned.score(X[120:], y[120:]) > plain.score(X[120:], y[120:]) + 0.05


@pytest.mark.parametrize("learner", LEARNERS, ids=repr)
def test_one_class_is_refused(learner):
    with pytest.raises(ValueError, match="only one class"):
        clone(learner).fit(NOISE, np.zeros(24))


def test_pairwise_learners_refuse_long_tables():
    with pytest.raises(ValueError, match="at most 5,000"):
        LMNN().fit(np.zeros((5001, 2)), np.arange(5001) % 2)
