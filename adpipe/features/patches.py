"""Pools of cubic patches, and their means (Shi et al., section 4.1)."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from adpipe.atlases.template import MAP_GRID
from adpipe.config.analysis import PatchesConfig
from adpipe.features.maps import analysis_mask
from adpipe.features.voxel_test import NO_EVIDENCE_P
from adpipe.jit import kernel

PATCH = np.dtype([("centre", "u1", 3), ("width", "u1"), ("mean_p", "f4")])
"""A pool is an array of these. ``centre`` is a voxel of the 2 mm grid."""

_FALLBACK_SEEDS = 1000  # Enough to give a few patches of each width where no voxel is significant.


@kernel
def _fill_table(row: np.ndarray, mask: np.ndarray, table: np.ndarray) -> None:
    """The summed-area table of a row's map. The first plane along each axis stays zero."""
    line, used = np.empty(mask.shape[2]), np.uint64(0)
    for i in range(mask.shape[0]):
        plane = np.zeros(mask.shape[2])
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
def _box_sums(rows: np.ndarray, mask: np.ndarray, centres: np.ndarray, widths: np.ndarray) -> np.ndarray:
    nx, ny, nz = mask.shape
    table = np.zeros((nx + 1, ny + 1, nz + 1))
    sums = np.empty((len(rows), len(centres)), np.float32)
    for subject in range(len(rows)):
        _fill_table(rows[subject], mask, table)
        for n in range(len(centres)):
            i, j, k, half = centres[n, 0], centres[n, 1], centres[n, 2], widths[n] // 2
            i0, i1 = max(i - half, 0), min(i + half + 1, nx)
            j0, j1 = max(j - half, 0), min(j + half + 1, ny)
            k0, k1 = max(k - half, 0), min(k + half + 1, nz)
            far = table[i1, j1, k1] - table[i1, j1, k0] - table[i1, j0, k1] + table[i1, j0, k0]
            near = table[i0, j1, k1] - table[i0, j1, k0] - table[i0, j0, k1] + table[i0, j0, k0]
            sums[subject, n] = far - near
    return sums


def patch_means(rows: np.ndarray, centres: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Average each map over each cube, giving (subjects, patches). Voxels outside the brain count as zero."""
    order = np.argsort(np.ravel_multi_index(tuple(centres.T), MAP_GRID.shape))  # Walks the table in memory order.
    sums = _box_sums(np.asarray(rows), analysis_mask(), centres[order].astype("i4"), widths[order].astype("i4"))
    sums /= widths[order].astype("f4") ** 3
    return sums.take(np.argsort(order), axis=1)


def pool_means(rows: np.ndarray, pools: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Compute the `patch_means` of several pools in one pass over the maps."""
    patches = np.concatenate(pools)
    means = patch_means(rows, patches["centre"], patches["width"])
    return np.split(means, np.cumsum([len(pool) for pool in pools])[:-1], axis=1)


@cache
def _voxels() -> np.ndarray:
    return np.ascontiguousarray(np.argwhere(analysis_mask()), "i4")


@cache
def _overlapping_offsets(width: int, max_overlap: float) -> np.ndarray:
    offsets = np.indices((2 * width - 1,) * 3).reshape(3, -1).T - (width - 1)
    return offsets[(width - np.abs(offsets)).prod(axis=1) > max_overlap * width**3]


@kernel
def _greedy(order: np.ndarray, centres: np.ndarray, offsets: np.ndarray, blocked: np.ndarray) -> np.ndarray:
    """The seeds kept when each, in ``order``, rules out the later ones at ``offsets`` from it."""
    nx, ny, nz = blocked.shape
    kept = []
    for n in order:
        if not blocked[centres[n, 0], centres[n, 1], centres[n, 2]]:
            kept.append(n)
            for m in range(len(offsets)):
                i, j, k = centres[n, 0] + offsets[m, 0], centres[n, 1] + offsets[m, 1], centres[n, 2] + offsets[m, 2]
                if 0 <= i < nx and 0 <= j < ny and 0 <= k < nz:
                    blocked[i, j, k] = True
    return np.array(kept)


def _ascending(values: np.ndarray) -> np.ndarray:
    """A stable argsort of non-negative float32, several times faster: their bits sort as integers do."""
    keys = (values.view("u4").astype("i8") << 32) | np.arange(len(values))
    return np.sort(keys) & 0xFFFFFFFF


def draw_pool(p: np.ndarray, config: PatchesConfig) -> np.ndarray:
    """The pool for a row of p-values, by ascending mean p. If no voxel is significant, the nearest to it are seeds."""
    seeds = np.flatnonzero(p < config.seed_p)
    centres = _voxels()[seeds if len(seeds) else np.sort(_ascending(p)[:_FALLBACK_SEEDS])]
    evidence = (p - np.float32(NO_EVIDENCE_P))[None]
    pools = []
    for width in config.widths:
        sums = _box_sums(evidence, analysis_mask(), centres, np.full(len(centres), width, "i4"))[0]
        mean_p = np.maximum(sums / np.float32(width**3) + np.float32(NO_EVIDENCE_P), np.float32(0))
        offsets = _overlapping_offsets(width, config.max_overlap)
        kept = _greedy(_ascending(mean_p), centres, offsets, np.zeros(MAP_GRID.shape, bool))
        pool = np.empty(len(kept), PATCH)
        pool["centre"], pool["width"], pool["mean_p"] = centres[kept], width, mean_p[kept]
        pools.append(pool)
    pool = np.concatenate(pools)
    return pool[np.argsort(pool["mean_p"], kind="stable")]


def patch_box(centre: np.ndarray, width: int) -> tuple[slice, ...]:
    """A patch's voxels, as slices of the 2 mm grid."""
    return tuple(slice(max(int(middle) - int(width) // 2, 0), int(middle) + int(width) // 2 + 1) for middle in centre)
