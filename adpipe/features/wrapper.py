"""The paper's wrapper: greedy forward selection with 1-NN (Shi et al., section 4.2), leaving one subject out."""

from itertools import pairwise

import numpy as np

from adpipe.config.analysis import WrapperConfig
from adpipe.jit import inline_kernel, kernel
from adpipe.learning.evidence import strength

_BLOCK = 64  # Candidates tried together, so that the inner loop vectorises.
_FAR = np.float32(1e30)


@inline_kernel
def _nearest(block: np.ndarray, i: int, others: np.ndarray, squared: np.ndarray, best: np.ndarray) -> None:
    """For each column of ``block``, the squared distance from i to the nearest of ``others`` once it is added."""
    best[:] = _FAR
    for rank in range(len(others)):
        j = others[rank]
        if j == i:
            continue
        so_far = squared[i, j]
        if rank % 16 == 15:  # ``others`` ascend in distance so far, which a column can only lengthen.
            open_columns = 0
            for c in range(_BLOCK):
                open_columns += best[c] > so_far
            if open_columns == 0:
                break
        for c in range(_BLOCK):
            step = block[i, c] - block[j, c]
            distance = so_far + step * step
            best[c] = distance if distance < best[c] else best[c]


@kernel
def _try_each(blocks: np.ndarray, squared: np.ndarray, order: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """(2, candidates) balanced accuracy and balanced mean margin. ``starts`` gives each group's first row."""
    out, groups = np.zeros((2, len(blocks), _BLOCK)), len(starts) - 1
    own, other, rival = np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.float32), np.empty(_BLOCK, np.float32)
    for b in range(len(blocks)):
        for group in range(groups):
            weight = 1 / groups / (starts[group + 1] - starts[group])
            for i in range(starts[group], starts[group + 1]):
                other[:] = _FAR
                for g in range(groups):
                    _nearest(blocks[b], i, order[i, starts[g] : starts[g + 1]], squared, own if g == group else rival)
                    if g != group:
                        np.minimum(other, rival, other)
                for c in range(_BLOCK):
                    hit, miss = np.sqrt(own[c]), np.sqrt(other[c])
                    out[0, b, c] += weight * (miss > hit)
                    out[1, b, c] += weight * (miss - hit) / (miss + hit + np.float32(1e-20))
    return out.reshape(2, -1)


class _Search:
    """The distances under the columns chosen so far."""

    def __init__(self, X: np.ndarray, y: np.ndarray) -> None:
        self.X = X[np.argsort(y, kind="stable")].astype("f4")
        self.starts = np.r_[0, np.bincount(y).cumsum()]
        padded = np.pad(self.X, ((0, 0), (0, -X.shape[1] % _BLOCK)))
        self.blocks = np.ascontiguousarray(padded.reshape(len(X), -1, _BLOCK).transpose(1, 0, 2))
        self.squared = np.zeros((len(X), len(X)), "f4")

    def try_each(self) -> np.ndarray:
        ranks = [self.squared[:, start:stop].argsort(axis=1) + start for start, stop in pairwise(self.starts)]
        return _try_each(self.blocks, self.squared, np.hstack(ranks).astype("u4"), self.starts)[:, : self.X.shape[1]]

    def add(self, column: int) -> None:
        self.squared += (self.X[:, column, None] - self.X[:, column]) ** 2


def shortlist(X: np.ndarray, y: np.ndarray, count: int | None) -> np.ndarray:
    """The standardised columns whose group means lie furthest apart, best first."""
    return np.argsort(-strength(X, y), kind="stable")[:count]


def forward_selection(X: np.ndarray, y: np.ndarray, config: WrapperConfig) -> np.ndarray:
    """The chosen columns of the standardised training table, in the order they were added."""
    search, chosen = _Search(X, y), list[int]()
    best, keep = -np.inf, 0
    while len(chosen) < min(config.max_patches, X.shape[1]) and len(chosen) - keep <= max(config.patience - 1, 0):
        accuracy, margin = search.try_each()
        merit = accuracy + config.margin_weight * margin
        merit[chosen] = -np.inf
        chosen.append(int(merit.argmax()))
        search.add(chosen[-1])
        reached = merit[chosen[-1]] if config.patience else round(accuracy[chosen[-1]], 9)
        if reached >= best or len(chosen) <= config.min_patches:
            best, keep = reached, len(chosen)
    return np.array(chosen[:keep])
