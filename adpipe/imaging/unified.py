"""Unified segmentation: a mixture, a bias field and warped priors, fitted in turn under one likelihood.

With y a voxel's value, b the log gain, w the class weights and p the priors (Ashburner and Friston 2005, section 2):

    P(y) = exp(b) sum_k L_k(y exp(b)) w_k p_k(warp(x)) / sum_k w_k p_k(warp(x))

Everything here lives in the aligned space: the scan, moved by the affine alone onto the template.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from adpipe.atlases.template import Tissue, load_alignment_target, load_priors
from adpipe.errors import ScanError
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.sampling import downsample, inside, sample
from adpipe.geometry.volume import Volume, box_grid, scattered
from adpipe.imaging.fluid import find_cavities, fluid_chance, shrink_ventricles
from adpipe.imaging.mixture import Mixture, histograms, to_bins
from adpipe.imaging.solver import CosineBasis, solve
from adpipe.imaging.warp import Stiffness, improve_warp
from adpipe.jit import kernel

GRID = box_grid(np.array([-84, -120, -78]), np.array([84, 87, 96]), 3)
ROUNDS, STILL_ROUNDS = 15, 4
"""The first mixtures are too vague to say where tissue should go, so the priors stay still for some rounds."""
PRIOR_FLOOR = 2e-3
WARP_CUTOFF_MM = 9
ELASTIC, VISCOUS = Stiffness(0.15, 10), Stiffness(0.1, 10)
BIAS_BENDING, WEAK_SHADING = 2e6, 0.033
"""The bias field's stiffness where its standard deviation is weak. Strong shading loosens it, or much would stay."""
BIAS_RIPPLE = 6e10
"""Weighs the field's fourth derivative, which no coil has much of, so that a loose field does not absorb anatomy."""
_IS_TISSUE = (np.arange(len(Tissue)) < Tissue.CSF).astype("f4")


@dataclass(frozen=True)
class UnifiedFit:
    mixture: Mixture
    log_gain: Volume
    """Its exponential, times the scan, is free of shading and has white matter near 1."""
    warp: Displacement
    """From the aligned space to the template."""
    rest: Displacement
    """The part of the warp that only takes in enlarged ventricles. Elastic forces pull towards it, not towards zero."""
    lesion: Volume
    """Cavities in the brain, as booleans. They exert no force on any warp."""
    stripped: bool

    @property
    def gain(self) -> Volume:
        """The exponential of ``log_gain``."""
        return self.log_gain.with_data(np.exp(self.log_gain.data))

    @property
    def votes(self) -> Volume:
        """How much each voxel counts towards the tissues' intensities, from 0 to 1."""
        return Volume(_votes(self.rest, self.lesion.data), GRID)


@cache
def smoothed_priors() -> Volume:
    return downsample(load_priors(), 2, 1.2)


def _votes(rest: Displacement, cavity: np.ndarray) -> np.ndarray:
    """A ventricle counts for no more than the template's would, and a cavity for nothing."""
    return np.clip(rest.jacobian().data, 0, 1) * ~cavity


def _normalised(rows: np.ndarray) -> np.ndarray:
    return rows / (rows @ np.ones(rows.shape[1], "f4"))[:, None]


@kernel
def _uphill(weights: np.ndarray, priors: np.ndarray, spacing_mm: np.float32) -> np.ndarray:
    """The weighted sum of the priors' gradients, by central differences: (x, y, z, classes) to (x, y, z, 3)."""
    nx, ny, nz, classes = priors.shape
    out, scale = np.zeros((nx, ny, nz, 3), np.float32), np.float32(0.5) / spacing_mm
    for i in range(1, nx - 1):
        for j in range(1, ny - 1):
            for k in range(1, nz - 1):
                x = y = z = np.float32(0)
                for m in range(classes):
                    x += weights[i, j, k, m] * (priors[i + 1, j, k, m] - priors[i - 1, j, k, m])
                    y += weights[i, j, k, m] * (priors[i, j + 1, k, m] - priors[i, j - 1, k, m])
                    z += weights[i, j, k, m] * (priors[i, j, k + 1, m] - priors[i, j, k - 1, m])
                out[i, j, k, 0], out[i, j, k, 1], out[i, j, k, 2] = x * scale, y * scale, z * scale
    return out


def with_fluid(priors: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """(n, classes) priors in which each brain tissue has turned to fluid with the given (n,) probability."""
    priors = priors.copy()
    priors[:, Tissue.CSF] += chance * (priors @ _IS_TISSUE)
    priors[:, : Tissue.CSF] *= 1 - chance[:, None]
    return priors


class _Intensities:
    """The sampled voxels, with the mixture and the bias field that explain them so far."""

    def __init__(self, values: np.ndarray, used: np.ndarray, memberships: np.ndarray, bias_cutoff_mm: float) -> None:
        self.values, self.used, self.bins = values, used, to_bins(values)
        self.mixture = Mixture.from_histograms(histograms(self.bins, memberships))
        self._basis = CosineBasis(GRID, bias_cutoff_mm)
        self._coefficients = np.zeros_like(self._basis.laplacian)
        self.log_gain = np.zeros(GRID.shape, "f4")
        self._brain = used[memberships @ _IS_TISSUE > 0.5]

    def posterior(self, prior: np.ndarray) -> np.ndarray:
        return _normalised(prior * self.mixture.likelihoods().take(self.bins, 0))

    def improve(self, memberships: np.ndarray) -> None:
        """Refit the mixture to (n, classes) memberships, then take one Gauss-Newton step on the bias field."""
        self.mixture, basis = self.mixture.refitted(histograms(self.bins, memberships)), self._basis
        slope, curvature = (
            scattered(np.einsum("nk,nk->n", table.take(self.bins, 0), memberships), self.used, GRID.shape)[..., None]
            for table in self.mixture.gain_derivatives()
        )
        slope -= curvature * (slope.sum() / curvature.sum())  # Overall brightness is the mixture's, or both drift.
        bending = BIAS_BENDING / max(float(self.log_gain.take(self._brain).std()) / WEAK_SHADING, 1) ** 3
        penalty = bending * basis.laplacian**2 + BIAS_RIPPLE * basis.laplacian**4
        total_slope = basis.analyse(slope) + penalty * self._coefficients
        self._coefficients += solve(basis, curvature.__mul__, curvature.mean(), penalty, total_slope, 12)
        self.log_gain = basis.synthesise(self._coefficients)[..., 0]
        self.bins = to_bins(self.values * np.exp(self.log_gain.take(self.used)))

    def fluid(self) -> Volume:
        """The share of fluid in each voxel, judged by its darkness alone."""
        return Volume(scattered(self.mixture.fluid_shares().take(self.bins), self.used, GRID.shape), GRID)


def _white_level(values: np.ndarray, memberships: np.ndarray) -> float:
    white = values[memberships[:, Tissue.WM] + memberships[:, Tissue.DEEP_WM] > 0.9]
    if len(white) < 500 or np.median(white) <= 0:
        raise ScanError("No brain was found in the picture. Give a T1 of a whole head, or of a stripped brain.")
    return float(np.median(white))


def fit_unified(scan: Volume, *, bias_cutoff_mm: float) -> UnifiedFit:
    """Fit a scan in the aligned space, on a 3 mm sample of its voxels."""
    points_mm = GRID.points_mm()
    used = np.flatnonzero((sample(load_alignment_target(), points_mm)[..., 2] <= 15) & inside(scan.grid, points_mm))
    used_mm = points_mm.reshape(-1, 3)[used]
    values, chance = sample(scan, used_mm, nearest=True), fluid_chance(used_mm)
    maybe_ventricle = chance > 0.2  # It must not set the tissues' first means.
    memberships = _normalised(sample(smoothed_priors(), used_mm) + np.float32(PRIOR_FLOOR))
    memberships[maybe_ventricle, : Tissue.CSF] = 0
    white = _white_level(values, memberships)
    model = _Intensities(values / np.float32(white), used, memberships, bias_cutoff_mm)

    warp = rest = Displacement(np.zeros_like(points_mm), GRID)
    warp_basis, weights, cavity = (
        CosineBasis(GRID, WARP_CUTOFF_MM),
        np.ones(len(Tissue), "f4"),
        np.zeros(GRID.shape, bool),
    )
    votes = np.where(maybe_ventricle, np.float32(0.2), np.float32(1))
    warped = sample(smoothed_priors(), points_mm) + np.float32(PRIOR_FLOOR)
    for round_ in range(1, ROUNDS + 1):
        here = warped.reshape(-1, len(Tissue)).take(used, 0)
        prior = _normalised(with_fluid(here, chance) * weights)
        # How tightly a mask was cut shows next to the brain: blanks further out do not count.
        counted = votes * ((values > 0) | (here @ _IS_TISSUE + here[:, Tissue.CSF] > 0.1))
        for _ in range(2):
            model.improve(model.posterior(prior) * counted[:, None])
        weights = np.clip(weights * (votes @ model.posterior(prior)) / (votes @ prior), 0.5, 2)
        if round_ < STILL_ROUNDS:
            continue
        if round_ == STILL_ROUNDS:
            warp = rest = shrink_ventricles(model.fluid()).on(GRID)
            cavity = find_cavities(model.fluid(), sample(smoothed_priors(), warp.targets_mm()) @ _IS_TISSUE)
            chance = np.where(cavity.take(used), np.float32(0.5), np.float32(PRIOR_FLOOR))
            votes = _votes(rest, cavity).take(used)
        else:
            prior = _normalised(here * weights)
            by_prior = scattered((model.posterior(prior) - prior) / here, used, GRID.shape)  # d log P / d p_k
            by_prior[cavity] = 0
            uphill = _uphill(by_prior, warped, np.float32(GRID.spacing_mm[0]))
            directions = np.ascontiguousarray(uphill.swapaxes(2, 3))[:, :, None]
            warp = improve_warp(warp, rest, warp_basis, directions, -uphill, elastic=ELASTIC, viscous=VISCOUS)
        warped = sample(smoothed_priors(), warp.targets_mm()) + np.float32(PRIOR_FLOOR)
    stripped = bool(np.mean(values[here[:, Tissue.SOFT] > 0.5] == 0) > 0.5)
    log_gain = Volume(model.log_gain - np.float32(np.log(white)), GRID)
    return UnifiedFit(model.mixture, log_gain, warp, rest, Volume(cavity, GRID), stripped)
