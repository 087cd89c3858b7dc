"""From a training fold to its selected features: pools, confounds, candidates and the wrapper.

Every function here is given the labels of the training rows and no others.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.decomposition import PCA

from adpipe.config import Config
from adpipe.config.analysis import WrapperConfig, sources_of
from adpipe.features.arrays import Array, Fitted
from adpipe.features.confounds import Adjustment, fit_adjustment
from adpipe.features.design import Design, choose_design
from adpipe.features.patches import draw_pool, pool_means
from adpipe.features.sets import Measurements
from adpipe.features.voxel_test import voxel_p_values
from adpipe.features.wrapper import forward_selection, shortlist
from adpipe.learning.validation import Fold

Pools = dict[str, np.ndarray]
"""A pool of patches for each map."""

_MAX_CANDIDATES = 500  # The wrapper's time grows with their number.
_MIN_COMPONENTS = 3  # Still leaves a metric to learn.


class Projection(Fitted):
    """Principal components of shape."""

    mean: Array
    components: Array

    def __call__(self, shape: np.ndarray) -> np.ndarray:
        return (shape - self.mean) @ self.components.T


@dataclass(frozen=True, eq=False)
class Candidates:
    """One source's features for everybody, as fitted on a training fold."""

    origin: np.ndarray | Projection
    """The pool of a map, or the components of shape."""
    raw: np.ndarray
    adjustment: Adjustment
    values: np.ndarray
    left_in: dict[str, str]
    """Why a covariate was not removed."""


@dataclass(frozen=True, eq=False)
class Selection:
    candidates: dict[str, Candidates]
    chosen: dict[str, list[tuple[str, int]]]
    """For each feature set, the source and column of each feature, in the wrapper's order."""

    def columns(self, feature_set: str) -> dict[str, np.ndarray]:
        """The chosen columns of each source that has any."""
        chosen = self.chosen[feature_set]
        used = dict.fromkeys(source for source, _ in chosen)
        return {name: np.array([column for source, column in chosen if source == name]) for name in used}

    def table(self, feature_set: str) -> np.ndarray:
        """Gather the (subjects, chosen features) values of a feature set, with confounds removed."""
        parts = [self.candidates[source].values[:, columns] for source, columns in self.columns(feature_set).items()]
        return np.hstack(parts)


def _design(data: Measurements, source: str, fold: Fold, config: Config) -> tuple[Design, dict[str, str]]:
    confounds = config.features.confounds
    table = data.covariates.iloc[fold.train]
    return choose_design(table, fold.y, data.sets[source].confounds, confounds)


def draw_pools(data: Measurements, fold: Fold, config: Config) -> Pools:
    pools = {}
    for source, each in data.maps.items():
        nuisance = _design(data, source, fold, config)[0].nuisance(data.covariates.iloc[fold.train])
        pools[source] = draw_pool(voxel_p_values(each.values, fold.train, fold.y, nuisance), config.features.patches)
    return pools


def _project(shape: np.ndarray, config: Config) -> Projection:
    count = min(config.features.shape_components, len(shape) - 1, shape.shape[1])
    pca = PCA(count, random_state=config.seed).fit(shape)
    return Projection(mean=pca.mean_, components=pca.components_)


def _candidates(
    data: Measurements,
    source: str,
    origin: np.ndarray | Projection,
    raw: np.ndarray,
    fold: Fold,
    config: Config,
) -> Candidates:
    design, left_in = _design(data, source, fold, config)
    adjustment = fit_adjustment(raw[fold.train], data.covariates.iloc[fold.train], fold.y, design)
    return Candidates(origin, raw, adjustment, adjustment(raw, data.covariates), left_in)


def _choose(candidates: dict[str, Candidates], fold: Fold, config: WrapperConfig) -> list[tuple[str, int]]:
    share = config.candidates_per_subject
    count = None if share is None else max(min(round(share * len(fold.train)), _MAX_CANDIDATES), config.min_patches)
    names, parts = [], []
    for source, offered in candidates.items():
        values = offered.values[fold.train]
        columns = shortlist(values, fold.y, count)
        names += [(source, column) for column in columns.tolist()]
        parts.append(values[:, columns])
    if all(
        isinstance(offered.origin, Projection) for offered in candidates.values()
    ):  # Components are few and uncorrelated: a high minimum would force in noise.
        config = config.model_copy(update={"min_patches": min(config.min_patches, _MIN_COMPONENTS)})
    return [names[index] for index in forward_selection(np.hstack(parts), fold.y, config)]


def select(data: Measurements, folds: Sequence[Fold], config: Config) -> Iterator[Selection]:
    """The features of each training fold. Folds given together share one pass over the maps."""
    pools = [draw_pools(data, fold, config) if fold.prepared is None else fold.prepared for fold in folds]
    means = {source: pool_means(each.values, [drawn[source] for drawn in pools]) for source, each in data.maps.items()}
    for index, fold in enumerate(folds):
        candidates = {
            source: _candidates(data, source, pool, means[source][index], fold, config)
            for source, pool in pools[index].items()
        }
        for source, each in data.sets.items():
            if each.space == "vertices":
                projection = _project(each.values[fold.train], config)
                candidates[source] = _candidates(data, source, projection, projection(each.values), fold, config)
        chosen: dict[str, list[tuple[str, int]]] = {
            name: _choose({source: candidates[source] for source in sources_of(name)}, fold, config.classify.wrapper)
            for name in config.features.sets
        }
        yield Selection(candidates, chosen)
