"""The front end that both longitudinal methods share: any number of visits, made alike in their common space."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

from adpipe.geometry.sampling import sample
from adpipe.geometry.volume import Grid, Volume, bounding_box, box_grid, scattered
from adpipe.imaging import motion
from adpipe.imaging.alignment import align, misfit, missing_blur_mm2, seen_by_all, undistort
from adpipe.imaging.distortion import ANY_CUBIC, cubics, harmonic_cubics
from adpipe.imaging.mismatch import MismatchError, require_like_sharpness, require_like_size, require_one_brain
from adpipe.imaging.segmentation import LEAST_MASKED
from adpipe.imaging.visits import Visit

SPACING_MM = 1.5
HEAD_GRID = box_grid(np.array([-93, -126, -81]), np.array([93, 93, 102]), SPACING_MM)
SKULL_MM = (3, 9)
"""The shell outside the cavity that holds bone, and neither the brain's surface nor the skin."""
LEAST_DISTORTION_MM = 0.04
"""From the visits' mean. Noise alone bends a skull by about half of this."""
CONFIRMED = 0.98
"""A distortion must bring the misfit of the brain under this share of what it was."""


@dataclass(frozen=True)
class Series:
    """Aligned visits, and what they show on average on ``grid``, in their common space."""

    visits: Sequence[Visit]
    grid: Grid
    gm: np.ndarray
    wm: np.ndarray
    region: np.ndarray
    """The dilated brain mask, where every visit was measured."""
    gain: np.ndarray
    """At the region's points. Removes the shading that the visits share, and puts white matter at 1."""
    drift_pct: np.ndarray
    """How much more volume the scanner gave the skull at each visit than on average. NaN without a skull."""
    distortion_mm: np.ndarray
    """How far each visit's skull was unbent to match the average, as a root mean square. NaN without a skull."""
    added_blur_mm: np.ndarray
    """The standard deviation of the blur that each visit was given, along its most blurred axis."""

    @cached_property
    def brain(self) -> np.ndarray:
        """The voxels of the region that are mostly grey or white matter."""
        return (self.gm + self.wm > 0.5) & self.region

    @cached_property
    def voxels(self) -> np.ndarray:
        """The flat indices of the region's points."""
        return np.flatnonzero(self.region)

    @cached_property
    def points_mm(self) -> np.ndarray:
        """The region's (n, 3) points."""
        return self.in_region(self.grid.points_mm())

    def cropped(self, box: tuple[slice, ...]) -> "Series":
        """A part of the grid. Its outermost voxels leave the region, since derivatives need neighbours."""
        region = np.pad(self.region[box][1:-1, 1:-1, 1:-1], 1)
        gm, wm, gain = self.gm[box].copy(), self.wm[box].copy(), self.volume(self.gain).data[box][region]
        return replace(self, grid=self.grid.cropped(box), gm=gm, wm=wm, region=region, gain=gain)

    def volume(self, values: np.ndarray) -> Volume:
        """One value or row per point of the region, laid out on the grid with zero elsewhere."""
        return Volume(scattered(values, self.voxels, self.grid.shape), self.grid)

    def in_region(self, data: np.ndarray) -> np.ndarray:
        """The inverse of `volume`."""
        return data.reshape(-1, *data.shape[3:]).take(self.voxels, 0)


def _thinned(points_mm: np.ndarray, count: int) -> np.ndarray:
    return points_mm[:: max(len(points_mm) // count, 1) | 1]


def _outside_mm(mask: np.ndarray, spacing_mm: float, reach_mm: float) -> np.ndarray:
    """The distance to a mask. Beyond ``reach_mm`` it may be infinite."""
    box, distance_mm = bounding_box(mask, np.ceil(reach_mm / spacing_mm)), np.full(mask.shape, np.inf, "f4")
    distance_mm[box] = ndimage.distance_transform_edt(~mask[box], spacing_mm)
    return distance_mm


def average(visits: Sequence[Visit], part: Callable[[Visit], Volume], grid: Grid, fill: float | None) -> np.ndarray:
    """The mean of one volume of each visit, on a grid of the common space."""
    points_mm = grid.points_mm().reshape(-1, 3)
    total = sum(sample(part(visit), visit.in_scan(points_mm), fill=fill) for visit in visits)
    return np.reshape(total, (*grid.shape, *part(visits[0]).data.shape[3:])) / np.float32(len(visits))


def _skull_mm(visits: Sequence[Visit]) -> tuple[np.ndarray, np.ndarray] | None:
    """Points of the skull's vault, and of its base, clear of the eyes, jaw and neck, which move.

    None unless every visit shows enough of the vault.
    """
    if any(visit.stripped for visit in visits):
        return None
    grid = HEAD_GRID.with_spacing(2)
    distance_mm = _outside_mm(average(visits, lambda visit: visit.cavity, grid, 0) > 0.5, 2, SKULL_MM[1])
    shell_mm = grid.points_mm()[(distance_mm > SKULL_MM[0]) & (distance_mm < SKULL_MM[1])]
    _, y, z = shell_mm.T
    above_face = z > -15 + 0.35 * y
    vault_mm, base_mm = shell_mm[above_face], shell_mm[~above_face & (y < -10) & (z > -55)]
    return (vault_mm, base_mm) if seen_by_all(visits, vault_mm).mean() > 0.3 else None


def _bending_mm(visits: Sequence[Visit], skull_mm: np.ndarray) -> np.ndarray:
    terms = cubics(skull_mm)
    shifts_mm = [0 * skull_mm if visit.distortion is None else terms @ visit.distortion for visit in visits]
    return np.sqrt(np.square(shifts_mm).sum(2).mean(1))


def _without_distortion(visits: list[Visit], skull_mm: np.ndarray, brain_mm: np.ndarray) -> list[Visit]:
    """Fit a distortion to the skull alone, so that it cannot hold atrophy, and keep it if the brain bears it out.

    A scalp that swells, or a head that moved, bends the skull's picture too, but not the brain to match.
    """
    best = visits
    for polynomials in (harmonic_cubics(), ANY_CUBIC):
        bent = undistort(visits, skull_mm, polynomials)
        if _bending_mm(bent, skull_mm).max() > LEAST_DISTORTION_MM:
            bent = align(undistort(bent, skull_mm, polynomials), brain_mm, motion.RIGID, 1)
            if misfit(bent, brain_mm) < CONFIRMED * misfit(align(best, brain_mm, motion.RIGID, 1), brain_mm):
                best = undistort(bent, skull_mm, polynomials)
    return best


def _masked(visits: Sequence[Visit], masks: Sequence[Volume | None], brain: np.ndarray) -> np.ndarray:
    """The union of the user's masks on the head grid, or ``brain`` if there are none."""
    given = []
    for index, (visit, mask) in enumerate(zip(visits, masks, strict=True)):
        if mask is not None:
            scan_mm = visit.in_scan(HEAD_GRID.points_mm().reshape(-1, 3))
            given.append(sample(mask, scan_mm, nearest=True, fill=0).reshape(brain.shape) > 0)
            if given[-1][brain].mean() < LEAST_MASKED:
                remedy = "Give each scan's own whole-brain mask, or leave the masks out."
                raise MismatchError(f"a mask misses much of the brain. {remedy}", index)
    return np.logical_or.reduce(given or [brain])


def prepare_series(visits: Iterable[Visit], masks: Sequence[Volume | None], margin_mm: float) -> Series:
    """Align two or more visits of one person, and match their geometry and sharpness.

    ``masks`` are the user's brain masks, one or None a visit. Raises `MismatchError`.
    """
    visits, coarse = list(visits), HEAD_GRID.with_spacing(4)
    brain_mm = coarse.points_mm()[average(visits, lambda visit: visit.tissues, coarse, 0).sum(-1) > 0.3]
    visits = align(visits, brain_mm, motion.RIGID, 25)
    blur_mm2 = missing_blur_mm2(visits, brain_mm)
    visits = [visit.blurred(missing) for visit, missing in zip(visits, blur_mm2, strict=True)]
    require_one_brain(visits, brain_mm)
    added_blur_mm = np.sqrt(blur_mm2.max(1))
    require_like_sharpness(added_blur_mm)

    points_mm = HEAD_GRID.points_mm()
    drift_pct = distortion_mm = np.full(len(visits), np.nan)
    if skull := _skull_mm(visits):
        # An adult's skull keeps its size and shape, so any change of it is the scanner's (Smith et al. 2002).
        visits = align(visits, skull[0], motion.AFFINE, 8)
        drift_pct = np.array([100 * np.log(np.linalg.det(visit.to_scan)) for visit in visits])
        require_like_size(drift_pct)
        # The vault is nearly a sphere, on which a radial distortion is a change of scale. The base tells them apart.
        skull_mm = np.vstack(skull)
        visits = _without_distortion(visits, skull_mm, brain_mm)
        distortion_mm = _bending_mm(visits, skull_mm)
    tissues = average(visits, lambda visit: visit.tissues, HEAD_GRID, 0)
    brain = tissues[..., 0] + tissues[..., 1] > 0.5
    visits = align(visits, _thinned(points_mm[brain], 40_000), motion.RIGID, 6)

    region = ndimage.binary_fill_holes(_outside_mm(_masked(visits, masks, brain), SPACING_MM, margin_mm) <= margin_mm)
    box = bounding_box(region, 3)
    region[region] = seen_by_all(visits, points_mm[region])
    log_gain = Volume(average(visits, lambda visit: visit.log_gain, coarse, None), coarse)
    return Series(
        visits=visits,
        grid=HEAD_GRID.cropped(box),
        gm=tissues[box][..., 0].copy(),
        wm=tissues[box][..., 1].copy(),
        region=region[box].copy(),
        gain=np.exp(sample(log_gain, points_mm[region])),
        drift_pct=drift_pct,
        distortion_mm=distortion_mm,
        added_blur_mm=added_blur_mm,
    )
