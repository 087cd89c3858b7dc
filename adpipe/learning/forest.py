"""Breiman's random forest, for Feng's curves.

They take over 100,000 forests, hours of scikit-learn's time. This one splits on quantile bins and passes the test
subjects down each tree as it grows, so it sorts nothing and stores no tree.
"""

import numpy as np

from adpipe.jit import kernel

TREES = 200
_BINS = 32  # With a few hundred subjects, a bin holds about ten.


@kernel
def _partition(bins: np.ndarray, rows: np.ndarray, start: int, stop: int, last_bin: int) -> int:
    """Put the rows whose bin is at most ``last_bin`` first, and return where the others start."""
    for i in range(start, stop):
        row = rows[i]
        rows[i], rows[start] = rows[start], row
        start += bins[row] <= last_bin
    return start


@kernel
def _best_cut(
    bins: np.ndarray,
    rows: np.ndarray,
    start: int,
    stop: int,
    weights: np.ndarray,
    counts: np.ndarray,
    totals: np.ndarray,
) -> tuple[float, int]:
    """The purity (weight minus Gini impurity) of the best cut, zero if there is none, and the last bin on its left."""
    for i in range(start, stop):
        row = rows[i]
        counts[bins[row], 0] += weights[row, 0]
        counts[bins[row], 1] += weights[row, 1]
    best, cut, previous, no, yes = 0.0, 0, -1, 0.0, 0.0
    for level in range(_BINS):
        if counts[level, 0] + counts[level, 1] > 0:
            other_no, other_yes = totals[0] - no, totals[1] - yes
            if previous >= 0:
                purity = (no * no + yes * yes) / (no + yes) + (other_no**2 + other_yes**2) / (other_no + other_yes)
                if purity > best:
                    best, cut = purity, (previous + level - 1) // 2
            previous, no, yes = level, no + counts[level, 0], yes + counts[level, 1]
            counts[level, 0] = counts[level, 1] = 0
    return best, cut


@kernel
def _vote(bins: np.ndarray, test_bins: np.ndarray, weights: np.ndarray, draws: np.ndarray, votes: np.ndarray) -> None:
    """Add each tree's leaf to ``votes``. ``weights`` is (trees, train, class), and ``draws`` are uniform numbers."""
    features, rows, queries = np.arange(len(bins)), np.arange(bins.shape[1]), np.arange(len(votes))
    counts, totals, drawn = np.zeros((_BINS, 2)), np.zeros(2), 0
    for tree in weights:
        size = 0
        for row in range(len(rows)):
            rows[size] = row
            size += tree[row, 0] + tree[row, 1] > 0
        nodes = [(0, size, 0, len(queries))]
        while nodes:
            start, stop, first, last = nodes.pop()
            if first == last:
                continue
            totals[0] = totals[1] = 0
            for i in range(start, stop):
                totals[0] += tree[rows[i], 0]
                totals[1] += tree[rows[i], 1]
            best, cut, chosen = 0.0, 0, 0
            for i in range(int(len(features) ** 0.5) if totals[0] * totals[1] > 0 else 0):
                drawn = (drawn + 1) % len(draws)
                j = i + int(draws[drawn] * (len(features) - i))
                features[i], features[j] = features[j], features[i]
                purity, level = _best_cut(bins[features[i]], rows, start, stop, tree, counts, totals)
                if purity > best:
                    best, cut, chosen = purity, level, features[i]
            if best > 0:
                middle = _partition(bins[chosen], rows, start, stop, cut)
                divide = _partition(test_bins[chosen], queries, first, last, cut)
                nodes.append((start, middle, first, divide))
                nodes.append((middle, stop, divide, last))
            else:
                for i in range(first, last):
                    votes[queries[i]] += totals[1] / (totals[0] + totals[1])


def random_forest(train: np.ndarray, y: np.ndarray, test: np.ndarray, dimensions: np.ndarray, seed: int) -> np.ndarray:
    """The share of votes for the positive group, less one half. Each tree draws equally from both groups."""
    rng = np.random.default_rng(seed)
    weights = np.zeros((TREES, len(train), 2))
    for label, members in enumerate((~y, y)):
        weights[:, members, label] = rng.multinomial(len(train) // 2, np.full(members.sum(), 1 / members.sum()), TREES)
    edges = np.quantile(train, np.arange(1, _BINS) / _BINS, axis=0)
    bins, test_bins = (np.ascontiguousarray((rows[:, None] > edges).sum(axis=1).T, "u1") for rows in (train, test))
    draws, votes = rng.random(50_021), np.zeros((len(dimensions), len(test)))
    for count, row in zip(dimensions, votes, strict=True):
        _vote(bins[:count], test_bins[:count], weights, draws, row)
    return votes / TREES - 0.5
