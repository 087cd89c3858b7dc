"""From a conditioned scan to its tissue fractions and its warp to the template."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from adpipe.atlases.template import Tissue, load_priors
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.sampling import inside, resample, sample, smooth
from adpipe.geometry.volume import Grid, Volume, box_grid, scattered
from adpipe.imaging import partial_volume as pv
from adpipe.imaging.affine import align_template
from adpipe.imaging.conditioning import condition
from adpipe.imaging.fluid import wide_horns
from adpipe.imaging.noise import denoise, noise_level
from adpipe.imaging.normalise import WHOLE_BRAIN, refine_warp
from adpipe.imaging.skull import Skull, find_skull
from adpipe.imaging.unified import GRID, UnifiedFit, fit_unified, with_fluid

LEAST_MASKED = 0.8
"""The share of the brain that a user's mask must hold."""
MATCH_GRID = box_grid(np.array([-81, -117, -78]), np.array([81, 84, 93]), 1.5)
_TEMPORAL_BOX = np.s_[18:91, 38:90, 20:66]
"""The voxels of `MATCH_GRID` that hold both temporal horns."""


@dataclass(frozen=True)
class Cranium:
    """The scan's voxels in and just around the skull's cavity, in the aligned space, free of shading."""

    scan: Volume
    """The whole conditioned scan, with its shading and noise."""
    image: Volume
    region: np.ndarray
    points_mm: np.ndarray
    intensities: np.ndarray
    levels: pv.Levels
    fit: UnifiedFit
    cavity: Volume
    """The probability of lying inside the skull."""
    shows_skull: bool
    """False where the skull was stripped off, so that ``cavity`` is inferred from the brain."""
    to_scan: np.ndarray
    """The affine from the aligned space to the scan's."""

    @property
    def voxel_ml(self) -> float:
        return self.image.grid.moved(self.to_scan).voxel_ml

    @property
    def tiv_ml(self) -> float:
        """The intracranial volume."""
        return float(self.cavity.data.sum(dtype="f8")) * self.cavity.grid.moved(self.to_scan).voxel_ml

    def volume(self, values: np.ndarray) -> Volume:
        """One value or row per point, laid out on the grid with zero elsewhere."""
        return self.image.with_data(scattered(values, self._voxels, self.region.shape))

    @cached_property
    def _voxels(self) -> np.ndarray:
        return np.flatnonzero(self.region)

    def usable(self, grid: Grid) -> Volume:
        """Which voxels of a grid of the aligned space may drive a warp: those in view, and not in a cavity."""
        points_mm = grid.points_mm()
        return Volume(inside(self.image.grid, points_mm) & ~sample(self.fit.lesion, points_mm, nearest=True), grid)

    def fractions(self, priors: np.ndarray) -> np.ndarray:
        return pv.tissue_fractions(self.intensities, priors, self.levels, self.fit.mixture)

    @cached_property
    def first_fractions(self) -> np.ndarray:
        """Under the priors as the unified fit warps them."""
        return self.fractions(sample(load_priors(), self.fit.warp(self.points_mm)))


def cavity(priors: np.ndarray) -> np.ndarray:
    return priors @ (np.arange(len(Tissue)) < Tissue.BONE).astype("f4")


@cache
def template_cavity() -> Volume:
    return load_priors().with_data(cavity(load_priors().data))


def _skull(scan: Volume, fit: UnifiedFit) -> Skull:
    gain = fit.gain
    corrected = sample(scan, GRID.points_mm(), nearest=True, fill=0) * gain.data
    priors = sample(load_priors(), fit.warp.targets_mm()).reshape(-1, len(Tissue))
    brain = np.flatnonzero(cavity(priors) > 0.05)
    levels = pv.pure_levels(corrected.take(brain), priors[brain], fit.votes.data.take(brain), fit.mixture, noise=0)
    return find_skull(fit.warp.pull(template_cavity(), GRID.with_spacing(2)), scan, gain, levels, fit.lesion)


def find_cranium(scan: Volume, *, bias_cutoff_mm: float) -> Cranium:
    """Align a scan as it was saved, fit the unified model, and keep what lies near the brain."""
    scan = condition(scan)
    to_scan = align_template(scan)
    scan = scan.moved(np.linalg.inv(to_scan))
    fit = fit_unified(scan, bias_cutoff_mm=bias_cutoff_mm)
    skull = _skull(scan, fit)
    near = smooth(resample(skull.cavity, GRID), 3)
    image = scan.cropped(scan.grid.box_around(GRID.points_mm()[near.data > 0.05], 2, 3))
    points_mm = image.grid.points_mm()
    nearness, log_gain = np.moveaxis(
        sample(near.with_data(np.stack([near.data, fit.log_gain.data], -1)), points_mm), -1, 0
    )
    region = (nearness > 0.1) & inside(GRID, points_mm)
    points_mm = points_mm.reshape(-1, 3).take(np.flatnonzero(region), 0)
    image = image.with_data(image.data * np.exp(log_gain))

    some = slice(None, None, max(len(points_mm) // 200_000, 1))
    priors = sample(load_priors(), fit.warp(points_mm[some]))
    is_white = image.data[region][some] > (fit.mixture.mean(Tissue.GM) + fit.mixture.mean(Tissue.WM)) / 2
    uniform = np.zeros(region.size, bool)
    uniform[np.flatnonzero(region)[some]] = (priors[:, Tissue.DEEP_WM] > 0.5) & is_white
    noise = noise_level(image.data, uniform.reshape(region.shape))
    image = denoise(image, noise)
    intensities = image.data[region]
    levels = pv.pure_levels(intensities[some], priors, sample(fit.votes, points_mm[some]), fit.mixture, noise)
    return Cranium(scan, image, region, points_mm, intensities, levels, fit, skull.cavity, skull.is_seen, to_scan)


def _matched_channels(gm: np.ndarray, wm: np.ndarray) -> np.ndarray:
    return np.stack([gm, wm, gm + wm], -1)


@cache
def template_channels() -> Volume:
    priors = load_priors()
    gm, nuclei, wm, deep_wm = np.moveaxis(priors.data[..., : Tissue.CSF], -1, 0)
    return priors.with_data(_matched_channels(gm + nuclei, wm + deep_wm))


def fine_warp(cranium: Cranium) -> Displacement:
    """From the aligned space to the template, matching tissue maps."""
    first = cranium.first_fractions
    tissues = resample(cranium.volume(_matched_channels(first[:, pv.GM], first[:, pv.WM])), MATCH_GRID)
    fluid = tissues.with_data(1 - tissues.data[..., 2]).cropped(_TEMPORAL_BOX)
    lost = fluid.data * wide_horns(fluid, cranium.fit.warp)
    tissues.data[_TEMPORAL_BOX] += _matched_channels(lost, np.zeros_like(lost))
    return refine_warp(
        cranium.fit.warp, cranium.fit.rest, tissues, cranium.usable(MATCH_GRID), template_channels(), WHOLE_BRAIN
    )


def final_fractions(cranium: Cranium, template_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's fractions under the fine warp's priors, and whether it lies within the brain's outline."""
    priors = sample(load_priors(), template_mm)
    if cranium.fit.lesion.data.any():  # Or a cavity's wall, where fluid meets white matter, would pass for cortex.
        priors = with_fluid(priors, 0.5 * sample(cranium.fit.lesion, cranium.points_mm))
    fractions = cranium.fractions(priors)
    tissue = fractions[:, pv.GM] + fractions[:, pv.WM]
    fractions[:, pv.CSF] = np.maximum(sample(cranium.cavity, cranium.points_mm) - tissue, 0)
    fractions[:, pv.OUTSIDE] = outside = np.maximum(1 - tissue - fractions[:, pv.CSF], 0)
    return fractions, (cavity(priors) > 0.5) & (outside < 0.5) & (cranium.intensities > 0) | (tissue > 0.5)
