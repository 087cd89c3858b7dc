"""Where on the surfaces two groups differ, with the family-wise error held by permutation (Nichols and Holmes 2002)."""

import numpy as np

_BATCH = 250  # Permutations at once, which bounds the memory.


def _welch(values: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Welch's t at each vertex for each row of (k, subjects) booleans. ``values`` are centred."""
    inside, outside = members[0].sum(), (~members[0]).sum()
    sums, squares = members @ values, members @ values**2
    other_squares = np.sum(values**2, axis=0) - squares
    variance = (squares - sums**2 / inside) / (inside * (inside - 1))
    variance += (other_squares - sums**2 / outside) / (outside * (outside - 1))
    return (sums / inside + sums / outside) / np.sqrt(variance.clip(1e-12))


def group_differences(heights_mm: np.ndarray, y: np.ndarray, *, permutations: int, seed: int) -> dict[str, np.ndarray]:
    """Test (subjects, vertices) heights in mm: the positive minus the negative group, t, and the corrected p.

    The p is two-sided, and is the share of relabellings whose largest t at any vertex is at least as large.
    """
    values = heights_mm - heights_mm.mean(axis=0)
    t = _welch(values, y[None])[0]
    shuffled = np.random.default_rng(seed).permuted(np.tile(y, (permutations, 1)), axis=1)
    batches = np.split(shuffled, range(_BATCH, permutations, _BATCH))
    largest = np.sort(np.concatenate([abs(_welch(values, batch)).max(axis=1) for batch in batches]))
    exceeded = permutations - np.searchsorted(largest, abs(t) * (1 - 1e-9))
    difference_mm = values[y].mean(axis=0) - values[~y].mean(axis=0)
    return {"difference_mm": difference_mm, "t": t, "p_corrected": (exceeded + 1) / (permutations + 1)}
