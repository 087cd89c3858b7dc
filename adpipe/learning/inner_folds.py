"""The folds and the score with which a metric learner tunes itself inside its training set."""

from collections.abc import Iterator

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from adpipe.learning.neighbours import distance_contrast

_SOFTNESS = 0.3


def _shuffled_by_class(codes: NDArray, rng: RandomState) -> NDArray:
    return np.lexsort((rng.permutation(len(codes)), codes))


def inner_folds(codes: NDArray, count: int, rng: RandomState) -> Iterator[tuple[NDArray, NDArray]]:
    """Yield stratified (train, test) indices. A class of one is never tested, so training has every class."""
    order = _shuffled_by_class(codes, rng)
    fold = np.where(np.bincount(codes)[codes[order]] > 1, np.arange(len(codes)) % count, -1)
    for index in np.unique(fold[fold >= 0]):
        yield order[fold != index], order[fold == index]


def stratified_sample(codes: NDArray, limit: int, rng: RandomState) -> NDArray:
    """Indices of at most ``limit`` samples, with the classes in proportion and the rarest kept."""
    order, counts = _shuffled_by_class(codes, rng), np.bincount(codes)
    rank_in_class = np.arange(len(codes)) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.sort(order[np.argsort(rank_in_class / np.repeat(counts, counts), kind="stable")[:limit]])


def margins(squared: NDArray, test_codes: NDArray, train_codes: NDArray) -> NDArray:
    """Turn (..., test, train) squared distances into (..., test) margins, positive where 1-NN is right."""
    same = test_codes[:, None] == train_codes
    own = squared.min(axis=-1, where=same, initial=np.inf)
    other = squared.min(axis=-1, where=~same, initial=np.inf)
    return distance_contrast(np.sqrt(other), np.sqrt(own))


def soft_accuracy(fold_margins: list[NDArray]) -> NDArray:
    """Accuracy over the last axis of all folds, with near misses and narrow wins counted as about a half.

    A count of hits is too coarse to choose by. Margins are taken relative to their mean size, since they
    grow as a map loses dimensions whether or not it has become any better.
    """
    pooled = np.concatenate(fold_margins, axis=-1)
    typical = np.abs(pooled).mean(axis=-1, keepdims=True)
    return 0.5 + 0.5 * np.tanh(pooled / (_SOFTNESS * typical + 1e-12)).mean(axis=-1)
