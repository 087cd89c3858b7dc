"""The classifiers of `adpipe classify` on one fold."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, RidgeCV

from adpipe.analyses.agreement import Choice
from adpipe.analyses.results import COVARIATES, HIPPOCAMPUS, LEADING
from adpipe.config import Config
from adpipe.config.analysis import fullest, sources_of
from adpipe.features.confounds import adjust_gram, fit_adjustment
from adpipe.features.design import Covariate, usable
from adpipe.features.rules import fit_rule
from adpipe.features.selection import Regions, Selection, select
from adpipe.features.sets import Measurements
from adpipe.learning.classifiers import RIVALS, classifier_scores
from adpipe.learning.outcomes import balancing_weights, is_number
from adpipe.learning.svm import linear_svm_scores
from adpipe.learning.validation import Fold, FoldResult, Key

_BASELINE_PENALTIES = np.geomspace(0.01, 1e4, 13)
LINEAR_SVMS = ("voxel-svm", "region-svm", "patch-svm")


class FittedPatches(NamedTuple):
    """What one training fold selected and removed, and why it left each other confound in."""

    counts: dict[str, int]
    """How many features each set has."""
    patches: dict[tuple[str, str], np.ndarray]
    """The leading patches, by feature set and map."""
    left_in: dict[str, str]
    choices: dict[tuple[str, str], list[Choice]]
    """The leading patches and regional measures, by feature set and the map that they compete in."""
    removed: dict[str, list[str]]
    """The covariates regressed out of each source, and ``site`` if sites were harmonised."""


def headline_classifier(y: np.ndarray) -> str:
    """Name the rule that the saved model uses."""
    return "ridge" if is_number(y) else "ml-tps"


def _baseline_scores(table: pd.DataFrame, fold: Fold) -> np.ndarray:
    """Logistic regression on a few columns or, for a number, ridge regression."""
    rows, y, training = fold.train, fold.y, table.iloc[fold.train]
    covariates = [Covariate.fit(training[name]) for name in usable(training, list(training))]
    columns = [c(table) / (1 if c.levels else c(training).std()) for c in covariates]
    X = np.hstack(columns or [np.zeros((len(table), 1))])
    if is_number(y):
        return RidgeCV(_BASELINE_PENALTIES).fit(X[rows], y).predict(X[fold.test])
    return LogisticRegression(max_iter=1000).fit(X[rows], y, balancing_weights(y)).decision_function(X[fold.test])


def _baselines(data: Measurements, fold: Fold) -> dict[Key, np.ndarray]:
    """Score the covariates alone, and what a clinician would try first: the size of the hippocampi with them."""
    covariates = data.covariates[data.varying]
    tables = {COVARIATES: covariates} if data.varying else {}
    if data.hippocampus is not None:
        tables[HIPPOCAMPUS] = covariates.assign(**{"hippocampal size": data.hippocampus})
    classifier = "ridge" if is_number(fold.y) else "logistic"
    return {(name, classifier): _baseline_scores(table, fold) for name, table in tables.items()}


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


def _choices(data: Measurements, selection: Selection, feature_set: str) -> dict[tuple[str, str], list[Choice]]:
    chosen, weights = selection.chosen[feature_set], selection.weights[feature_set]
    shares = np.full(len(chosen), 1 / len(chosen)) if weights is None else (weights / weights.sum())[:LEADING]
    choices: dict[tuple[str, str], list[Choice]] = {}
    for (source, column), share in zip(chosen, shares.tolist(), strict=False):
        origin = selection.candidates[source].origin
        key = feature_set, next(each for each in sources_of(feature_set) if source in data.sources(each))
        if isinstance(origin, Regions):
            choices.setdefault(key, []).append((origin.names[column], share))
        elif isinstance(origin, np.ndarray):
            cube = tuple(origin["centre"][column].tolist()), int(origin["width"][column])
            choices.setdefault(key, []).append((cube, share))
    return choices


def score_fold(data: Measurements, fold: Fold, selection: Selection, config: Config) -> FoldResult:
    rows, y, test = fold.train, fold.y, fold.test
    gram = cache(lambda classifier, source: _gram(classifier, source, data, fold, selection))
    scores, patches = dict[Key, np.ndarray](), dict[tuple[str, str], np.ndarray]()
    for name in config.features.sets:
        X, weights, sources = selection.table(name), selection.table_weights(name), sources_of(name)
        for classifier in ["ridge"] if is_number(y) else config.classify.classifiers:
            if classifier == headline_classifier(y):
                scores[name, classifier] = fit_rule(X[rows], weights, fold, config)(X[test], X[rows], y)
            elif classifier in LINEAR_SVMS:
                if set(sources) <= data.maps.keys():
                    grams = [gram(classifier, source) for source in sources]
                    scores[name, classifier] = linear_svm_scores(grams, rows, y, test, config.seed)
            elif classifier not in RIVALS or name == fullest(config.features.sets):
                scores[name, classifier] = classifier_scores(classifier, X[rows], y, X[test], config.seed)
        leading = selection.chosen[name][: None if weights is None else LEADING]
        for source in sources:
            if isinstance(pool := selection.candidates[source].origin, np.ndarray):
                patches[name, source] = pool[[column for each, column in leading if each == source]]
    scores |= _baselines(data, fold)
    left_in = {name: why for offered in selection.candidates.values() for name, why in offered.left_in.items()}
    counts = {name: len(chosen) for name, chosen in selection.chosen.items()}
    choices = {key: each for name in counts for key, each in _choices(data, selection, name).items()}
    removed = {source: offered.adjustment.design.removed for source, offered in selection.candidates.items()}
    return FoldResult(scores, FittedPatches(counts, patches, left_in, choices, removed))


def score_folds(
    folds: Sequence[Fold], *, data: Measurements, config: Config, fixed: Selection | None = None
) -> list[FoldResult]:
    """Score each fold. Selection is nested, unless it is ``fixed`` beforehand, as in the published protocol."""
    selections = [fixed] * len(folds) if fixed else select(data, folds, config)
    return [score_fold(data, fold, selection, config) for fold, selection in zip(folds, selections, strict=True)]
