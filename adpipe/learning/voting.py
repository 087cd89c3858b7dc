"""The neighbour rule for groups that overlap: each group is stood for by the mean of its nearest members.

With one member that is 1-NN, and with all of them the nearest centroid (Mitani and Hamamoto 2006). Unlike a count of
votes, the score is continuous, and does not favour the larger group.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from adpipe.learning.outcomes import memberships
from adpipe.learning.pairs import squared_distances
from adpipe.learning.scores import auc

_SHARES = np.array([1, 0.6, 0.35, 0.2, 0.1, 0.05, 0])  # From the whole group to its nearest member.


def local_mean_distances(
    queries: NDArray, samples: NDArray, codes: NDArray, shares: ArrayLike, barred: NDArray | None = None
) -> NDArray:
    """(shares, ..., queries, groups) squared distances to the mean of that share of each group's nearest samples.

    ``queries`` and ``samples`` may be stacks of tables. ``barred`` is true for each (query, sample) that may not vote.
    """
    shares = np.atleast_1d(shares)
    if barred is None and shares.tolist() == [1]:  # The usual case, which needs no ranking.
        groups = memberships(codes).T
        return squared_distances(queries, groups @ samples / groups.sum(axis=1, keepdims=True))[None]
    squared = squared_distances(queries, samples)
    if barred is not None:
        squared[..., barred] = np.inf
    found = np.empty((len(shares), *queries.shape[:-1], codes.max() + 1))
    for code in range(found.shape[-1]):
        members, away = samples.compress(codes == code, axis=-2), squared.compress(codes == code, axis=-1)
        ranked = np.minimum(np.sort(away, axis=-1), np.finfo(float).max)
        for index, share in enumerate(shares):
            votes = away <= ranked[..., [max(round(share * away.shape[-1]), 1) - 1]]
            means = votes @ members / np.maximum(votes.sum(axis=-1, keepdims=True), 1)
            found[index, ..., code] = ((queries - means) ** 2).sum(axis=-1)
    return found


def closeness(squared: NDArray) -> NDArray:
    """Scores from (..., groups) squared distances: how much nearer each group is than the groups are on average."""
    return squared.mean(axis=-1, keepdims=True) - squared


def held_out_closeness(X: NDArray, codes: NDArray, shares: ArrayLike, families: NDArray | None) -> NDArray:
    """(shares, samples, groups) `closeness` of each sample, without its own vote or its family's."""
    families = np.arange(len(X)) if families is None else families
    return closeness(local_mean_distances(X, X, codes, shares, families[:, None] == families))


def choose_share(X: NDArray, codes: NDArray, families: NDArray | None = None) -> float:
    """Choose the share that votes by leave-one-out AUC.

    A smaller share is noisier and flattered by the choice of features, so it must win by a standard error.
    """
    groups = memberships(codes).T
    scores = held_out_closeness(X, codes, _SHARES, families)
    areas = np.array([np.mean(list(map(auc, groups, each.T))) for each in scores])
    areas[0] += np.sqrt(areas[0] * (1 - areas[0]) / len(X))
    return float(_SHARES[areas.argmax()])
