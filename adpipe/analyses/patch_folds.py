"""The classifiers of `adpipe classify` on one fold."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from adpipe.config import Config
from adpipe.config.analysis import fullest, sources_of
from adpipe.features.confounds import adjust_gram, fit_adjustment
from adpipe.features.design import Covariate, usable
from adpipe.features.selection import Selection, select
from adpipe.features.sets import Measurements
from adpipe.learning.classifiers import RIVALS, classifier_scores
from adpipe.learning.svm import linear_svm_scores
from adpipe.learning.validation import Fold, FoldResult, Key

COVARIATES_ALONE = ("covariates", "logistic")
LINEAR_SVMS = ("voxel-svm", "region-svm", "patch-svm")


class FittedPatches(NamedTuple):
    """What one training fold selected, and why it left each confound in."""

    counts: dict[str, int]
    """How many features each set has."""
    patches: dict[tuple[str, str], np.ndarray]
    """The selected patches, by feature set and map."""
    left_in: dict[str, str]


def _covariate_scores(data: Measurements, fold: Fold) -> np.ndarray:
    rows, y = fold.train, fold.y
    table = data.covariates.iloc[rows]
    covariates = [Covariate.fit(table[name]) for name in usable(table, list(table))]
    if not covariates:
        return np.zeros(len(fold.test))
    X = np.hstack([c(data.covariates) / (1 if c.levels else c(table).std()) for c in covariates])
    return LogisticRegression(class_weight="balanced", max_iter=1000).fit(X[rows], y).decision_function(X[fold.test])


def _gram(classifier: str, source: str, data: Measurements, fold: Fold, selection: Selection) -> np.ndarray:
    rows, y = fold.train, fold.y
    candidates = selection.candidates[source]
    design, X = candidates.adjustment.design, candidates.values
    if classifier == "voxel-svm":
        return adjust_gram(data.sets[source].gram, data.covariates, rows, y, design)
    if classifier == "region-svm":
        regions = data.regions[source]
        X = fit_adjustment(regions[rows], data.covariates.iloc[rows], y, design)(regions, data.covariates)
    return X @ X.T


def score_fold(data: Measurements, fold: Fold, selection: Selection, config: Config) -> FoldResult:
    rows, y, test, _ = fold
    gram = cache(lambda classifier, source: _gram(classifier, source, data, fold, selection))
    scores, patches = dict[Key, np.ndarray](), dict[tuple[str, str], np.ndarray]()
    for name in config.features.sets:
        X, sources = selection.table(name), sources_of(name)
        for classifier in config.classify.classifiers:
            if classifier in LINEAR_SVMS:
                if set(sources) <= data.maps.keys():
                    grams = [gram(classifier, source) for source in sources]
                    scores[name, classifier] = linear_svm_scores(grams, rows, y, test, config.seed)
            elif classifier not in RIVALS or name == fullest(config.features.sets):
                scores[name, classifier] = classifier_scores(
                    classifier, X[rows], y, X[test], config.classify, config.seed
                )
        for source in sources:
            if isinstance(pool := selection.candidates[source].origin, np.ndarray):
                patches[name, source] = pool[selection.columns(name).get(source, [])]
    if usable(data.covariates, list(data.covariates)):
        scores[COVARIATES_ALONE] = _covariate_scores(data, fold)
    left_in = {name: why for offered in selection.candidates.values() for name, why in offered.left_in.items()}
    counts = {name: len(chosen) for name, chosen in selection.chosen.items()}
    return FoldResult(scores, FittedPatches(counts, patches, left_in))


def score_folds(
    folds: Sequence[Fold], *, data: Measurements, config: Config, fixed: Selection | None = None
) -> list[FoldResult]:
    """Score each fold. Selection is nested, unless it is ``fixed`` beforehand, as in the published protocol."""
    selections = [fixed] * len(folds) if fixed else select(data, folds, config)
    return [score_fold(data, fold, selection, config) for fold, selection in zip(folds, selections, strict=True)]
