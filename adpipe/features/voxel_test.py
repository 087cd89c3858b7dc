"""The voxel-wise test of the outcome (t, or F for several groups), allowing for covariates, in one pass."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from adpipe.jit import kernel
from adpipe.learning.outcomes import outcome_columns
from adpipe.paging import column_blocks

NO_EVIDENCE_P = 0.5
"""What a voxel counts for if it is constant or outside the brain: the mean p where nothing differs."""

_BLOCK = 512  # Voxels whose sums stay in the processor's nearest cache.
_GROUP = 8  # Subjects who are added to a sum between one reading of it and the next.
_LINE_BYTES = 64
_STEPS_PER_T, _MAX_T = 64, 32  # p is interpolated from a table, and is all but zero past its end.


class VoxelTest(NamedTuple):
    """Some ``rows`` of the maps, their outcome, and their (rows, k) nuisance. With a constant, these have full rank."""

    rows: np.ndarray
    y: np.ndarray
    nuisance: np.ndarray


@kernel
def _test_block(
    maps: np.ndarray,
    start: int,
    rows: np.ndarray,
    basis: np.ndarray,
    tested: int,
    freedom: int,
    table: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
    p: np.ndarray,
) -> None:
    """Fill in ``p`` for the voxels from ``start``; see `_prepare`. ``values`` and ``sums`` are room to work in."""
    count, squares = len(p), sums[len(basis)]
    origin = maps[rows[0], start : start + count]  # Sums of differences from one subject keep their digits in float32.
    sums.fill(0)
    for first in range(0, len(rows), _GROUP):
        for i in range(_GROUP):
            subject = maps[rows[first + i], start : start + count]
            for v in range(count):
                values[i, v] = subject[v] - origin[v]
                squares[v] += values[i, v] * values[i, v]
        for k in range(len(basis)):
            weights = basis[k, first : first + _GROUP]
            for v in range(count):
                total = sums[k, v]
                for i in range(_GROUP):
                    total += weights[i] * values[i, v]
                sums[k, v] = total
    fitted, explained = values[0], values[1]
    values.fill(0)
    for k in range(len(basis)):
        for v in range(count):
            fitted[v] += sums[k, v] * sums[k, v]
            explained[v] += sums[k, v] * sums[k, v] * np.float32(k >= len(basis) - tested)
    for v in range(count):
        residual = max(squares[v] - fitted[v], np.float32(1e-6) * squares[v])
        if residual > 1e-30:
            position = min(np.sqrt(freedom / tested * explained[v] / residual), _MAX_T) * _STEPS_PER_T
            low = np.uint32(position)
            p[v] = table[low] + (position - low) * (table[low + 1] - table[low])


def _aligned_block(rows: int) -> np.ndarray:
    """Make rows that start on a cache line. Loads that straddle two lines would double the kernel's time."""
    room = np.empty(rows * _BLOCK + _LINE_BYTES, "f4")
    return room[-room.ctypes.data % _LINE_BYTES // room.itemsize :][: rows * _BLOCK].reshape(rows, _BLOCK)


def _prepare(test: VoxelTest) -> tuple[np.ndarray, np.ndarray, int, int, np.ndarray]:
    """Give a test's rows in whole groups, its basis, the two degrees of freedom, and p at each step of t.

    The basis is (vectors, rows) and orthonormal, with the tested vectors last.
    """
    outcome, spare = outcome_columns(test.y), -len(test.rows) % _GROUP
    basis = np.linalg.qr(np.column_stack([np.ones(len(outcome)), test.nuisance, outcome]))[0].T
    freedom, tested = len(outcome) - len(basis), outcome.shape[1]
    table = special.fdtrc(tested, freedom, (np.arange(_MAX_T * _STEPS_PER_T + 2) / _STEPS_PER_T) ** 2)
    rows = np.r_[test.rows, np.full(spare, test.rows[0])]  # The first row is the origin, so repeating it adds nothing.
    return rows, np.ascontiguousarray(np.pad(basis, ((0, 0), (0, spare))), "f4"), tested, freedom, table


def voxel_p_values(maps: np.ndarray, tests: Sequence[VoxelTest]) -> np.ndarray:
    """Give the (tests, voxels) two-sided p-values at each column of ``maps``. A test reads no rows but its own."""
    prepared = [_prepare(test) for test in tests]
    p = np.full((len(tests), maps.shape[1]), NO_EVIDENCE_P, "f4")
    values, sums = _aligned_block(_GROUP), _aligned_block(max(len(basis) for _, basis, *_ in prepared) + 1)
    for first, columns in column_blocks(maps, _BLOCK):
        for start in range(0, columns.shape[1], _BLOCK):  # The first test brings a block into the cache for the rest.
            for test, found in zip(prepared, p[:, first + start : first + start + _BLOCK], strict=True):
                _test_block(columns, start, *test, values, sums, found)
    return p
