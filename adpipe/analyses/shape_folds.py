"""Shape's classifiers on one fold. The confounds, the embedding and its dimension are fitted to its training rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from adpipe.config import Config
from adpipe.features.confounds import adjust_gram
from adpipe.features.design import Design, choose_design
from adpipe.learning.by_dimension import score_dimensions
from adpipe.learning.embeddings import embed
from adpipe.learning.scores import merit
from adpipe.learning.splits import repeated_splits
from adpipe.learning.validation import Fold, FoldResult, Key

KEY = ["method", "structure", "features", "classifier"]
_INNER_FOLDS = 5  # Each then trains on nearly as many subjects as the outer fold does.
_CANDIDATES = 14  # Dimensions to choose among. In geometric steps up to 90, neighbours differ by about 40%.
# Alignment never scales a surface, so a larger head is a larger shape. No disease changes it: it is never the signal.
_ALWAYS_REMOVED = ("tiv_ml",)


class Experiment(NamedTuple):
    """One embedding of one structure, and its classifiers."""

    method: str
    structure: str
    features: str
    classifiers: Sequence[str]
    data: np.ndarray
    """A row for each subject: volumes, inner products for ``pca``, or else distances."""
    dimensions: np.ndarray


class FittedShapes(NamedTuple):
    """What one training fold removed and chose."""

    design: Design
    left_in: dict[str, str]
    by_dimension: dict[Key, np.ndarray]
    """(dimensions, test subjects) scores."""
    chosen: dict[Key, int]


def _without_confounds(experiment: Experiment, covariates: pd.DataFrame, fold: Fold, design: Design) -> np.ndarray:
    data = experiment.data
    if not (design.covariates or design.sites):
        return data
    if experiment.features == "volume":
        gram = adjust_gram(data @ data.T, covariates, fold.train, fold.y, design)
        return np.vstack(embed("pca", gram, fold.train, np.arange(len(data)), data.shape[1], 0)[1:])
    if experiment.features == "pca":
        return adjust_gram(data, covariates, fold.train, fold.y, design)
    gram = adjust_gram(-(data**2) / 2, covariates, fold.train, fold.y, design)  # As in classical scaling.
    squared = np.diag(gram)[:, None] + np.diag(gram) - (gram + gram.T)
    return np.sqrt(squared.clip(0))


def _curves(experiment: Experiment, data: np.ndarray, fold: Fold, config: Config) -> tuple[np.ndarray, np.ndarray]:
    """Give (classifiers, dimensions, test) scores, and the place among the dimensions that inner validation chose."""

    def scores(train: np.ndarray, y: np.ndarray, test: np.ndarray, counts: np.ndarray) -> np.ndarray:
        known, new = embed(experiment.features, data, train, test, counts[-1], config.shape.neighbours)
        return np.array([score_dimensions(name, known, y, new, counts, config.seed) for name in experiment.classifiers])

    train, y, test, dimensions = fold.train, fold.y, fold.test, experiment.dimensions
    chosen = np.zeros(len(experiment.classifiers), int)
    candidates = np.unique(np.geomspace(1, len(dimensions), _CANDIDATES).round().astype(int)) - 1
    if len(candidates) > 1:
        inner = np.empty((len(chosen), len(candidates), len(train)))
        for part in repeated_splits(y, folds=min(_INNER_FOLDS, y.sum(), (~y).sum()), repeats=1, seed=config.seed):
            inner[:, :, part.test] = scores(train[part.train], y[part.train], train[part.test], dimensions[candidates])
        merits = [[merit(y, row) for row in rows] for rows in inner]
        chosen = candidates[np.argmax(np.round(merits, 9), axis=1)]  # Ties go to fewer dimensions.
    return scores(train, y, test, dimensions), chosen


def score_folds(
    folds: Sequence[Fold], *, experiments: Sequence[Experiment], covariates: pd.DataFrame, config: Config
) -> list[FoldResult]:
    """Score every experiment on each fold."""
    results, confounds = [], config.features.confounds
    for fold in folds:
        training = covariates.iloc[fold.train]
        names = confounds.acquisition + confounds.covariates
        design, left_in = choose_design(training, fold.y, names, confounds, always=_ALWAYS_REMOVED)
        result = FoldResult({}, FittedShapes(design, left_in, {}, {}))
        for each in experiments:
            curves, chosen = _curves(each, _without_confounds(each, covariates, fold, design), fold, config)
            for name, curve, place in zip(each.classifiers, curves, chosen, strict=True):
                key = each.method, each.structure, each.features, name
                result.scores[key], result.fitted.by_dimension[key] = curve[place], curve
                result.fitted.chosen[key] = each.dimensions[place]
        results.append(result)
    return results
