"""From a training fold to its selected features: pools, confounds, candidates and the wrapper.

Every function here is given the labels of the training rows and no others.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from sklearn.decomposition import PCA

from adpipe.config import Config
from adpipe.config.analysis import sources_of
from adpipe.features.arrays import Array, Fitted
from adpipe.features.confounds import Adjustment, fit_adjustment
from adpipe.features.design import Design, choose_design
from adpipe.features.patches import draw_pool, pool_means
from adpipe.features.sets import Measurements
from adpipe.features.smooth_wrapper import smooth_selection
from adpipe.features.voxel_test import VoxelTest, voxel_p_values
from adpipe.features.wrapper import forward_selection, shortlist
from adpipe.learning.outcomes import is_number
from adpipe.learning.ridge import ridge_weights
from adpipe.learning.validation import Fold

Pools = dict[str, np.ndarray]
"""A pool of patches for each map."""
Chosen = tuple[Design, dict[str, str]]
"""What to remove from a source, and why each other covariate is left in."""

_MAX_CANDIDATES = 500  # The wrapper's time grows with their number.
_MIN_COMPONENTS = 3  # Still leaves a metric to learn.


class Projection(Fitted):
    """Principal components of shape."""

    mean: Array
    components: Array

    def __call__(self, shape: np.ndarray) -> np.ndarray:
        return (shape - self.mean) @ self.components.T


class Regions(Fitted):
    """Columns of a table of regions."""

    names: list[str]

    def __call__(self, values: Mapping[str, float]) -> np.ndarray:
        return np.array([[values.get(name, np.nan) for name in self.names]], float)


Origin = np.ndarray | Projection | Regions
"""The pool of a map, the components of shape, or the names of regions."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """One source's features for everybody, as fitted on a training fold."""

    origin: Origin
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
    weights: dict[str, np.ndarray | None]
    """The weight of each chosen feature, or None if they count alike."""

    def columns(self, feature_set: str) -> dict[str, np.ndarray]:
        """The chosen columns of each source that has any."""
        chosen = self.chosen[feature_set]
        used = dict.fromkeys(source for source, _ in chosen)
        return {name: np.array([column for source, column in chosen if source == name]) for name in used}

    def table(self, feature_set: str) -> np.ndarray:
        """Gather the (subjects, chosen features) values of a feature set, with confounds removed."""
        parts = [self.candidates[source].values[:, columns] for source, columns in self.columns(feature_set).items()]
        return np.hstack(parts)

    def table_weights(self, feature_set: str) -> np.ndarray | None:
        """The `weights` in the order of `table`."""
        sources, weights = [source for source, _ in self.chosen[feature_set]], self.weights[feature_set]
        return None if weights is None else weights[np.argsort(list(map(sources.index, sources)), kind="stable")]


def _designs(data: Measurements, sources: Iterable[str], fold: Fold, config: Config) -> dict[str, Chosen]:
    """Choose what to remove from each source. Most have the same confounds, and share one design."""
    training, confounds = data.covariates.iloc[fold.train], config.features.confounds
    choose = cache(lambda names: choose_design(training, fold.y, names, confounds))
    given = {source: tuple(name for name in data.sets[source].confounds if name in data.varying) for source in sources}
    return {source: choose(names) for source, names in given.items()}


def draw_pools(data: Measurements, folds: Sequence[Fold], config: Config) -> list[Pools]:
    """Draw each training fold's pools. Folds given together share one pass over the maps."""
    tests, pools = {source: list[VoxelTest]() for source in data.maps}, [Pools() for _ in folds]
    for fold in folds:
        for source, (design, _) in _designs(data, data.maps, fold, config).items():
            tests[source].append(VoxelTest(fold.train, fold.y, design.nuisance(data.covariates.iloc[fold.train])))
    for source, each in data.maps.items():
        for drawn, p in zip(pools, voxel_p_values(each.values, tests[source]), strict=True):
            drawn[source] = draw_pool(p, config.features.patches)
    return pools


def _project(shape: np.ndarray, config: Config) -> Projection:
    count = min(config.features.shape_components, len(shape) - 1, shape.shape[1])
    pca = PCA(count, random_state=config.seed).fit(shape)
    return Projection(mean=pca.mean_, components=pca.components_)


def _candidates(data: Measurements, origin: Origin, raw: np.ndarray, fold: Fold, chosen: Chosen) -> Candidates:
    design, left_in = chosen
    adjustment = fit_adjustment(raw[fold.train], data.covariates.iloc[fold.train], fold.y, design)
    return Candidates(origin, raw, adjustment, adjustment(raw, data.covariates), left_in)


def _choose(
    candidates: dict[str, Candidates], rivals: Sequence[Sequence[str]], fold: Fold, config: Config
) -> tuple[list[tuple[str, int]], np.ndarray | None]:
    """Choose features by their sources and columns, and give their weights.

    Each list of ``rivals`` is a map and the regions that join it, and has a shortlist of its own.
    """
    wrapper, count = config.classify.wrapper, None
    if (share := wrapper.candidates_per_subject) and not is_number(fold.y):
        least = wrapper.max_patches if wrapper.criterion == "smooth" else wrapper.min_patches
        count = max(min(round(share * len(fold.train)), _MAX_CANDIDATES), least)
    names, parts = list[tuple[str, int]](), []
    for sources in rivals:
        taken = set(names)  # A table of regions may join two maps.
        offered = [(source, column) for source in sources for column in range(candidates[source].values.shape[1])]
        values = np.hstack([candidates[source].values[fold.train] for source in sources])
        columns = [column for column in shortlist(values, fold.y, count).tolist() if offered[column] not in taken]
        names += [offered[column] for column in columns]
        parts.append(values[:, columns])
    if all(isinstance(candidates[source].origin, Projection) for source, _ in names):
        # Components are few and uncorrelated: a high minimum would force in noise.
        wrapper = wrapper.model_copy(update={"min_patches": min(wrapper.min_patches, _MIN_COMPONENTS)})
    X, weights = np.hstack(parts), None
    if is_number(fold.y):
        chosen, weights = ridge_weights(X, fold.y, fold.families, config.seed)
    elif wrapper.criterion == "smooth":
        chosen, weights = smooth_selection(X, fold.y, wrapper, fold.families)
    else:
        chosen = forward_selection(X, fold.y, wrapper)
    return [names[index] for index in chosen], weights


def select(data: Measurements, folds: Sequence[Fold], config: Config) -> Iterator[Selection]:
    """The features of each training fold. Folds given together share one pass over the maps."""
    pools = [fold.prepared for fold in folds]
    pools = draw_pools(data, folds, config) if None in pools else pools
    means = {source: pool_means(each.values, [drawn[source] for drawn in pools]) for source, each in data.maps.items()}
    for index, fold in enumerate(folds):
        designs = _designs(data, data.sets, fold, config)
        candidates = {
            source: _candidates(data, pool, means[source][index], fold, designs[source])
            for source, pool in pools[index].items()
        }
        for source, each in data.sets.items():
            if each.space == "vertices":
                projection = _project(each.values[fold.train], config)
                candidates[source] = _candidates(data, projection, projection(each.values), fold, designs[source])
            elif each.space != "voxels":
                regions = Regions(names=each.region_names)
                candidates[source] = _candidates(data, regions, each.values, fold, designs[source])
        selection = Selection(candidates, {}, {})
        for name in config.features.sets:
            rivals = [data.sources(feature) for feature in sources_of(name)]
            selection.chosen[name], selection.weights[name] = _choose(candidates, rivals, fold, config)
        yield selection
