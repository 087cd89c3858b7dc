"""The fitted rules that turn selected features into a score: ML-TPS with its neighbours, and ridge regression."""

from dataclasses import asdict

import numpy as np

from adpipe.config import Config
from adpipe.features.arrays import Array, Fitted
from adpipe.learning.classifiers import neighbour_scores
from adpipe.learning.mltps import MLTPS
from adpipe.learning.outcomes import is_number
from adpipe.learning.ridge import fit_ridge
from adpipe.learning.spline import ThinPlateSpline
from adpipe.learning.validation import Fold
from adpipe.learning.voting import choose_share, closeness, held_out_closeness, local_mean_distances

_COMPONENTS = 15  # Overlapping patches repeat one another, and a spline bends only with more anchors than dimensions.


class Neighbours(Fitted):
    """A thin-plate metric, and the vote of the nearest training subjects in it."""

    spline: dict[str, Array]
    """The fields of a `ThinPlateSpline`."""
    projection: Array | None = None
    """(features, components), applied before the spline: the wrapper's weights, then their principal axes."""
    voters: float = 0
    """The share of each group that votes; 0 for its nearest member."""
    spread: float | None = None
    """The typical size of a held-out score, which makes folds comparable. None for the paper's ratio of distances."""

    def embed(self, X: np.ndarray) -> np.ndarray:
        return ThinPlateSpline(**self.spline)(X if self.projection is None else X @ self.projection)

    def __call__(self, queries: np.ndarray, samples: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Score ``queries`` from the training ``samples``. For two groups, the score runs from -1 to 1."""
        queries, samples = self.embed(queries), self.embed(samples)
        if self.spread is None:
            return neighbour_scores(samples, y, queries)
        scores = closeness(local_mean_distances(queries, samples, y.astype(int), self.voters)[0]) / self.spread
        return np.tanh(scores[:, 1] / 2) if y.dtype == bool else scores


class Linear(Fitted):
    """The slopes and intercept of a ridge regression."""

    slopes: Array
    intercept: float

    def __call__(self, queries: np.ndarray, samples: np.ndarray, y: np.ndarray) -> np.ndarray:
        return queries @ self.slopes + self.intercept


def _projection(X: np.ndarray, weights: np.ndarray) -> np.ndarray:
    axes = np.linalg.svd((X - X.mean(axis=0)) * np.sqrt(weights), full_matrices=False)[2]
    return np.sqrt(weights)[:, None] * axes[: min(_COMPONENTS, len(X) - 1)].T


def fit_rule(X: np.ndarray, weights: np.ndarray | None, fold: Fold, config: Config) -> Neighbours | Linear:
    """Fit to the selected features of a fold's training rows. The paper's wrapper gives no ``weights``."""
    if is_number(fold.y):
        slopes, intercept = fit_ridge(X, fold.y, np.ones(X.shape[1]) if weights is None else weights)
        return Linear(slopes=slopes, intercept=intercept)
    settings, codes = config.classify, fold.y.astype(int)
    projection = _projection(X, weights) if weights is not None and settings.mltps_scaling == "auto" else None
    table = X if projection is None else X @ projection
    voters = choose_share(table, codes, fold.families) if settings.voters is None else settings.voters
    scaling = settings.mltps_scaling if projection is None else "common"
    spline = MLTPS(scaling=scaling, voters=voters, random_state=config.seed).fit(table, fold.y).spline_
    spread = None
    if settings.voters != 0:
        spread = float(np.sqrt(np.mean(held_out_closeness(spline(table), codes, voters, fold.families) ** 2))) or 1.0
    return Neighbours(spline=asdict(spline), projection=projection, voters=voters, spread=spread)
