"""Pools of cubic patches, and their means (Shi et al., section 4.1)."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from adpipe.atlases.template import MAP_GRID
from adpipe.config.analysis import PatchesConfig
from adpipe.features.maps import analysis_mask
from adpipe.features.voxel_test import NO_EVIDENCE_P
from adpipe.jit import kernel
from adpipe.paging import rows_of

PATCH = np.dtype([("centre", "u1", 3), ("width", "u1"), ("mean_p", "f4")])
"""A pool is an array of these. ``centre`` is a voxel of the 2 mm grid."""

_FALLBACK_SEEDS = 1000  # Enough to give a few patches of each width where no voxel is significant.


@kernel
def _fill_table(row: np.ndarray, mask: np.ndarray, table: np.ndarray) -> None:
    """The summed-area table of a row's map. The first plane along each axis stays zero."""
    line, plane, used = np.empty(mask.shape[2]), np.empty(mask.shape[2]), np.uint64(0)
    for i in range(mask.shape[0]):
        plane.fill(0)
        for j in range(mask.shape[1]):
            total = 0.0
            for k in range(mask.shape[2]):
                if mask[i, j, k]:
                    total += row[used]
                    used += np.uint64(1)
                line[k] = total
            for k in range(mask.shape[2]):
                plane[k] += line[k]
                table[i + 1, j + 1, k + 1] = table[i, j + 1, k + 1] + plane[k]


@kernel
def _box_sums(table: np.ndarray, corners: np.ndarray, sums: np.ndarray) -> None:
    """Fill in the sum over each box, from the flattened table and the boxes' `_corners`."""
    for n in range(len(sums)):
        far = table[corners[7, n]] - table[corners[6, n]] - table[corners[5, n]] + table[corners[4, n]]
        near = table[corners[3, n]] - table[corners[2, n]] - table[corners[1, n]] + table[corners[0, n]]
        sums[n] = far - near


def _empty_table() -> np.ndarray:
    return np.zeros(np.add(MAP_GRID.shape, 1))


def _corners(centres: np.ndarray, widths: np.ndarray | int) -> np.ndarray:
    """Give the (8, cubes) places of each cube's corners in the flattened table, the last axis changing fastest."""
    corners, half = np.zeros((1, len(centres)), "i4"), np.asarray(widths, "i4") // 2
    for along, size in zip(centres.T.astype("i4"), MAP_GRID.shape, strict=True):
        ends = np.array([np.maximum(along - half, 0), np.minimum(along + half + 1, size)])
        corners = (corners[:, None] * (size + 1) + ends).reshape(2 * len(corners), -1)
    return corners.astype("u4", order="C")


def patch_means(rows: np.ndarray, centres: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Average each map over each cube, giving (subjects, patches). Voxels outside the brain count as zero."""
    order = np.argsort(np.ravel_multi_index(tuple(centres.T), MAP_GRID.shape))  # Walks the table in memory order.
    table, corners, sums = _empty_table(), _corners(centres[order], widths[order]), np.empty(len(order), "f4")
    means = np.empty((len(rows), len(order)), "f4")
    for row, found in zip(rows_of(rows), means, strict=True):
        _fill_table(row, analysis_mask(), table)
        _box_sums(table.ravel(), corners, sums)
        found[order] = sums
    means /= widths.astype("f4") ** 3
    return means


def pool_means(rows: np.ndarray, pools: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Compute the `patch_means` of several pools in one pass over the maps."""
    patches = np.concatenate(pools)
    means = patch_means(rows, patches["centre"], patches["width"])
    return np.split(means, np.cumsum([len(pool) for pool in pools])[:-1], axis=1)


@cache
def _voxels() -> np.ndarray:
    return np.ascontiguousarray(np.argwhere(analysis_mask()), "i4")


@cache
def _overlapping_runs(width: int, max_overlap: float) -> np.ndarray:
    """Give the offsets at which two cubes overlap too much, as rows of i, j and the greatest size of k."""
    offsets = np.indices((2 * width - 1, 2 * width - 1, width)).reshape(3, -1).T - (width - 1, width - 1, 0)
    offsets = offsets[(width - np.abs(offsets)).prod(axis=1) > max_overlap * width**3]
    return offsets[np.diff(offsets[:, 2], append=0) <= 0]


@kernel
def _greedy(order: np.ndarray, centres: np.ndarray, runs: np.ndarray, blocked: np.ndarray) -> np.ndarray:
    """The seeds kept when each, in ``order``, rules out the later ones in the ``runs`` around it."""
    nx, ny, nz = blocked.shape
    kept, count = np.empty_like(order), 0
    for n in order:
        if not blocked[centres[n, 0], centres[n, 1], centres[n, 2]]:
            kept[count], count = n, count + 1
            for m in range(len(runs)):
                i, j = centres[n, 0] + runs[m, 0], centres[n, 1] + runs[m, 1]
                if 0 <= i < nx and 0 <= j < ny:
                    for k in range(max(centres[n, 2] - runs[m, 2], 0), min(centres[n, 2] + runs[m, 2] + 1, nz)):
                        blocked[i, j, np.uint64(k)] = True
    return kept[:count]


def _ascending(values: np.ndarray) -> np.ndarray:
    """A stable argsort of non-negative float32, several times faster: their bits sort as integers do."""
    keys = (values.view("u4").astype("i8") << 32) | np.arange(len(values))
    return np.sort(keys) & 0xFFFFFFFF


def draw_pool(p: np.ndarray, config: PatchesConfig) -> np.ndarray:
    """The pool for a row of p-values, by ascending mean p. If no voxel is significant, the nearest to it are seeds."""
    seeds = np.flatnonzero(p < config.seed_p)
    centres = _voxels()[seeds if len(seeds) else np.sort(_ascending(p)[:_FALLBACK_SEEDS])]
    table, sums, pools = _empty_table(), np.empty(len(centres), "f4"), []
    _fill_table(p - np.float32(NO_EVIDENCE_P), analysis_mask(), table)
    for width in config.widths:
        _box_sums(table.ravel(), _corners(centres, width), sums)
        mean_p = np.maximum(sums / np.float32(width**3) + np.float32(NO_EVIDENCE_P), np.float32(0))
        runs = _overlapping_runs(width, config.max_overlap)
        kept = _greedy(_ascending(mean_p), centres, runs, np.zeros(MAP_GRID.shape, bool))
        pool = np.empty(len(kept), PATCH)
        pool["centre"], pool["width"], pool["mean_p"] = centres[kept], width, mean_p[kept]
        pools.append(pool)
    pool = np.concatenate(pools)
    return pool[np.argsort(pool["mean_p"], kind="stable")]


def patch_box(centre: np.ndarray, width: int) -> tuple[slice, ...]:
    """A patch's voxels, as slices of the 2 mm grid."""
    return tuple(slice(max(int(middle) - int(width) // 2, 0), int(middle) + int(width) // 2 + 1) for middle in centre)
