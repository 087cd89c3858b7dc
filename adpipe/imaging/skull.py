"""The inner surface of the skull, and so the intracranial volume, of a whole head or a stripped brain.

The warped priors hug the brain, so their cavity shrinks as the brain does. It serves only to measure height from. In
each of some sectors, brightness against height shows the crowns of the gyri, fluid, and the dark inner table. Where the
table was stripped off, it is put above the crowns by a gap that grows as the sulci open.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtri, softmax

from adpipe.geometry.sampling import downsample, inside, resample, sample
from adpipe.geometry.volume import Volume
from adpipe.imaging.affine import BRAIN_CENTRE_MM
from adpipe.imaging.partial_volume import Levels
from adpipe.imaging.unified import GRID

SECTORS = 80
HEIGHTS_MM = np.arange(-7, 15)
LEAST_GAP_MM = 0.6
"""Pia, arachnoid and dura always lie between the crowns and the bone."""
GAP_PER_OPENING = 1.25
"""Cortex that recedes opens the sulci and lowers the crowns alike, so the one gives the other."""
GAP_SPREAD_MM = 1.2
"""How far one sector's gap may stray from the head's. A sinus, marrow or a muscle can mislead a few sectors."""
BONE = 0.38
"""Of grey matter's brightness. A trough darker than this is bone, and a lighter one may be fluid under the dura."""
_SIGMA_MM = 6


@dataclass(frozen=True)
class Skull:
    cavity: Volume
    """The share of each voxel of the aligned space that lies inside the skull."""
    is_seen: bool
    """Whether most of the inner table shows in the scan, or had to be inferred from the brain."""


@cache
def _sectors() -> tuple[Volume, Volume]:
    """Each point's sector, and the weights that blend the sectors smoothly there. They lie along a golden spiral."""
    z, turn = 1 - (2 * np.arange(SECTORS) + 1) / SECTORS, np.arange(SECTORS) * np.pi * (3 - np.sqrt(5))
    directions = np.stack([np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z]).astype("f4")
    grid = GRID.with_spacing(6)
    outward = grid.points_mm() - BRAIN_CENTRE_MM.astype("f4")
    cosines = outward / np.linalg.norm(outward, axis=-1, keepdims=True) @ directions
    return Volume(cosines.argmax(-1), grid), Volume(softmax(60 * np.maximum(cosines, 0.5), axis=-1), grid)


def _profiles(layers: np.ndarray, values: np.ndarray, quantile: float) -> np.ndarray:
    """A quantile of the values in each layer of each sector, NaN where there are too few: (sectors, heights)."""
    counts = np.bincount(layers, minlength=SECTORS * len(HEIGHTS_MM))
    ordered = np.append(np.sort(4 * layers + np.minimum(values, 3, dtype="f8")) % 4, np.nan)
    picked = ordered[np.cumsum(counts) - counts + (quantile * counts).astype(int)]
    return np.where(counts > 12, picked, np.nan).reshape(SECTORS, -1)


def _crossing_mm(profile: np.ndarray, level: float, before: int) -> float:
    """The height at which a profile falls through a level, between one layer and the next."""
    return float(np.interp(-level, -profile[before : before + 2], HEIGHTS_MM[before : before + 2]))


def _first_falls_mm(profiles: np.ndarray, level: float) -> np.ndarray:
    """The height at which each profile first falls below a level, or NaN if it never does."""
    below = profiles < level
    falls = [_crossing_mm(row, level, max(at - 1, 0)) for row, at in zip(profiles, below.argmax(1), strict=True)]
    return np.where(below.any(1), falls, np.nan)


def _inner_table_mm(profile: np.ndarray, crown_mm: float, mask_edge_mm: float, levels: Levels) -> float:
    """Where a profile last falls towards the bone's trough. NaN if the mask or the view ends before any bone."""
    outer = np.where(np.isnan(profile) | (crown_mm - 1 > HEIGHTS_MM), np.inf, profile)
    darkest = np.minimum.accumulate(outer)
    has_risen = outer > darkest + np.where(darkest < BONE * levels.gm, 0.08, 0.15)  # Marrow or scalp has begun.
    trough = int(np.where(np.logical_or.accumulate(has_risen), np.inf, outer).argmin())
    if np.isinf(outer[trough]) or (mask_edge_mm < HEIGHTS_MM[trough] + 2 and outer[trough] > BONE * levels.gm):
        return np.nan
    level = outer[trough] + np.clip(levels.csf - outer[trough], 0.05, 0.12)
    above = np.flatnonzero(profile[:trough] > level)
    return _crossing_mm(profile, level, above[-1]) if len(above) else crown_mm


def _tables_mm(layers: np.ndarray, values: np.ndarray, levels: Levels) -> tuple[np.ndarray, bool]:
    """The inner table's height in each sector, and whether most were seen."""
    tissue = levels.csf + 0.75 * (levels.gm - levels.csf)
    middle = _profiles(layers, values, 0.5)
    crowns_mm = _first_falls_mm(_profiles(layers, values, 0.75), tissue)
    opening_mm = np.median(np.nan_to_num(crowns_mm - _first_falls_mm(middle, tissue), nan=1.5))
    crowns_mm = np.nan_to_num(crowns_mm, nan=-1.5)  # Out of view: where the priors have the brain's surface.
    inferred_mm = crowns_mm + LEAST_GAP_MM + GAP_PER_OPENING * opening_mm
    edges_mm = np.nan_to_num(_first_falls_mm(middle, 1e-6) - 0.5, nan=np.inf)

    darker = _profiles(layers[values > 0], values[values > 0], 0.25)  # Bone is patchy, so read the darker voxels.
    seen_mm = np.array([_inner_table_mm(*sector, levels) for sector in zip(darker, crowns_mm, edges_mm, strict=True)])
    is_seen = np.isfinite(seen_mm) & (edges_mm > inferred_mm + 1.5)  # A resampled mask's dark rim is not bone.
    inferred_mm = np.maximum(inferred_mm, np.nan_to_num(np.fmin(edges_mm, seen_mm), posinf=-np.inf))
    tables_mm = np.maximum(np.where(is_seen, seen_mm, inferred_mm), crowns_mm + LEAST_GAP_MM)
    usual_mm = crowns_mm + np.median(tables_mm - crowns_mm)
    highest_mm = np.maximum(usual_mm + GAP_SPREAD_MM, np.median(tables_mm))  # Focal atrophy lowers only the crowns.
    return np.clip(tables_mm, usual_mm - GAP_SPREAD_MM, highest_mm), bool(is_seen.mean() > 0.5)


def find_skull(cavity: Volume, scan: Volume, gain: Volume, levels: Levels, lesion: Volume) -> Skull:
    """Move the warped priors' ``cavity`` to the inner table. ``levels`` are those of ``scan`` times ``gain``.

    The boolean ``lesion`` marks cavities in the brain, which say nothing of where its surface was.
    """
    # A blurred step is a normal distribution function, so its inverse is a smooth height above the surface.
    blurred = resample(downsample(cavity, 3, _SIGMA_MM), cavity.grid).data
    all_heights_mm = -_SIGMA_MM * ndtri(np.clip(blurred, 1e-4, 1 - 1e-4))
    shell = (all_heights_mm > HEIGHTS_MM[0] - 0.5) & (all_heights_mm < HEIGHTS_MM[-1] + 0.5)
    points_mm, heights_mm = cavity.grid.points_mm()[shell], all_heights_mm[shell]
    layers = sample(_sectors()[0], points_mm, nearest=True) * len(HEIGHTS_MM) + np.rint(
        heights_mm - HEIGHTS_MM[0]
    ).astype(int)

    kept = sample(scan.with_data(scan.data > 0), points_mm)  # Blanks must not darken their neighbours.
    values = sample(scan, points_mm) * sample(gain, points_mm) * (kept > 0.5) / np.maximum(kept, 0.5) / levels.wm
    seen = inside(scan.grid, points_mm) & ~sample(lesion, points_mm, nearest=True)
    tables_mm, is_seen = _tables_mm(layers[seen], values[seen], levels.with_white_at_one())
    weights = _sectors()[1]
    table_mm = sample(weights.with_data(weights.data @ tables_mm.astype("f4")), points_mm)
    shares = (all_heights_mm < 0).astype("f4")
    shares[shell] = np.clip(0.5 + (table_mm - heights_mm) / 2, 0, 1)
    return Skull(cavity.with_data(shares), is_seen)
