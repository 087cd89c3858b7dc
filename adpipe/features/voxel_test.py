"""The voxel-wise test of the outcome (t, or F for several groups), allowing for covariates, in one pass."""

import numpy as np
from scipy import special

from adpipe.jit import kernel
from adpipe.learning.outcomes import outcome_columns

NO_EVIDENCE_P = 0.5
"""What a voxel counts for if it is constant or outside the brain: the mean p where nothing differs."""

_BLOCK = 2048  # Voxels whose sums stay in the processor's cache.
_STEPS_PER_T, _MAX_T = 64, 32  # p is interpolated from a table, and is all but zero past its end.


@kernel
def _explained_and_residual(maps: np.ndarray, rows: np.ndarray, basis: np.ndarray, tested: int) -> np.ndarray:
    """(2, voxels) sums of squares: along the last ``tested`` columns of the orthonormal ``basis``, and outside it."""
    out = np.empty((2, maps.shape[1]), np.float32)
    for start in range(0, maps.shape[1], _BLOCK):
        stop = min(start + _BLOCK, maps.shape[1])
        origin = maps[rows[0], start:stop]  # Sums of differences from one subject keep their digits in float32.
        values, squares = np.empty_like(origin), np.zeros_like(origin)
        along = np.zeros((basis.shape[1], len(origin)), np.float32)
        for i in range(len(rows)):
            subject = maps[rows[i], start:stop]
            for v in range(len(origin)):
                values[v] = subject[v] - origin[v]
                squares[v] += values[v] * values[v]
            for k in range(basis.shape[1]):
                weight, total = basis[i, k], along[k]
                for v in range(len(origin)):
                    total[v] += weight * values[v]
        out[0, start:stop] = (along[-tested:] ** 2).sum(axis=0) / tested
        out[1, start:stop] = np.maximum(squares - (along**2).sum(axis=0), np.float32(1e-6) * squares)
    return out


@kernel
def _look_up(explained: np.ndarray, residual: np.ndarray, freedom: int, table: np.ndarray) -> np.ndarray:
    p = np.full(len(explained), NO_EVIDENCE_P, np.float32)
    for v in range(len(p)):
        if residual[v] > 1e-30:
            position = min(np.sqrt(freedom * explained[v] / residual[v]), _MAX_T) * _STEPS_PER_T
            low = int(position)
            p[v] = table[low] + (position - low) * (table[low + 1] - table[low])
    return p


def voxel_p_values(maps: np.ndarray, rows: np.ndarray, y: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
    """Test the groups at each column of ``maps``, using only its ``rows``, and give two-sided p-values.

    ``y`` and the (rows, k) ``nuisance`` describe those rows, and with a constant they must have full rank.
    """
    outcome = outcome_columns(y)
    basis = np.linalg.qr(np.column_stack([np.ones(len(rows)), nuisance, outcome]))[0]
    freedom, tested = len(rows) - basis.shape[1], outcome.shape[1]
    table = special.fdtrc(tested, freedom, (np.arange(_MAX_T * _STEPS_PER_T + 2) / _STEPS_PER_T) ** 2)
    explained, residual = _explained_and_residual(np.asarray(maps), rows, np.ascontiguousarray(basis, "f4"), tested)
    return _look_up(explained, residual, freedom, table)
