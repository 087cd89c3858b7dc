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
from adpipe.geometry.sampling import downsample, gradient, inside, sample
from adpipe.geometry.volume import Volume, box_grid
from adpipe.imaging.mixture import Mixture, histograms, to_bins
from adpipe.imaging.solver import CosineBasis, solve
from adpipe.imaging.warp import Stiffness, improve_warp

GRID = box_grid(np.array([-84, -120, -78]), np.array([84, 87, 96]), 3)
ROUNDS = 14
PRIOR_FLOOR = 2e-3
WARP_CUTOFF_MM = 9
ELASTIC, VISCOUS = Stiffness(0.15, 10), Stiffness(0.1, 10)
BIAS_BENDING = 2e6


@dataclass(frozen=True)
class UnifiedFit:
    mixture: Mixture
    log_gain: Volume
    """Its exponential, times the scan, is free of shading and has white matter near 1."""
    warp: Displacement
    """From the aligned space to the template."""

    @property
    def stripped(self) -> bool:
        return bool(self.mixture.blank[Tissue.SOFT] > 0.5)


@cache
def smoothed_priors() -> Volume:
    return downsample(load_priors(), 2, 1.2)


def _normalised(rows: np.ndarray) -> np.ndarray:
    return rows / (rows @ np.ones(rows.shape[1], "f4"))[:, None]


def _scattered(values: np.ndarray, used: np.ndarray) -> np.ndarray:
    field = np.zeros((np.prod(GRID.shape), values.shape[1]), "f4")
    field[used] = values
    return field.reshape(*GRID.shape, -1)


def _improve_gain(
    coefficients: np.ndarray,
    basis: CosineBasis,
    mixture: Mixture,
    bins: np.ndarray,
    posterior: np.ndarray,
    used: np.ndarray,
) -> np.ndarray:
    slope, curvature = (
        _scattered(np.einsum("nk,nk->n", table.take(bins, 0), posterior)[:, None], used)
        for table in mixture.gain_derivatives()
    )
    slope -= curvature * (slope.sum() / curvature.sum())  # Overall brightness is the mixture's to fit, or both drift.
    penalty = BIAS_BENDING * basis.laplacian**2
    total_slope = basis.analyse(slope) + penalty * coefficients
    return coefficients + solve(basis, lambda field: field * curvature, curvature.mean(), penalty, total_slope, 12)


def fit_unified(scan: Volume, *, bias_cutoff_mm: float) -> UnifiedFit:
    """Fit a scan in the aligned space, on a 3 mm sample of its voxels."""
    points_mm = GRID.points_mm()
    near = sample(load_alignment_target(), points_mm)[..., 2] <= 15
    used = np.flatnonzero(near & inside(scan.grid, points_mm))
    values = sample(scan, points_mm.reshape(-1, 3)[used], nearest=True)
    priors = smoothed_priors()
    warp = Displacement(np.zeros_like(points_mm), GRID)
    warped = sample(priors, points_mm) + np.float32(PRIOR_FLOOR)
    posterior = _normalised(warped.reshape(-1, len(Tissue))[used])
    white = values[posterior[:, Tissue.DEEP_WM] > 0.5]
    if len(white) < 500 or np.median(white) <= 0:
        raise ScanError("No brain was found in the picture. Give a T1 of a whole head, or of a stripped brain.")
    values /= np.median(white)

    mixture = Mixture.from_histograms(histograms(to_bins(values), posterior))
    bias_basis, warp_basis = CosineBasis(GRID, bias_cutoff_mm), CosineBasis(GRID, WARP_CUTOFF_MM)
    gain = np.zeros_like(bias_basis.laplacian)
    weights = np.ones(len(Tissue), "f4")
    bins = to_bins(values)
    for round_ in range(ROUNDS):
        here = warped.reshape(-1, len(Tissue)).take(used, 0)
        prior = _normalised(here * weights)
        for _ in range(2):
            posterior = _normalised(prior * mixture.likelihoods().take(bins, 0))
            mixture = mixture.refitted(histograms(bins, posterior))
            gain = _improve_gain(gain, bias_basis, mixture, bins, posterior, used)
            bins = to_bins(values * np.exp(bias_basis.synthesise(gain).ravel()[used]))
        posterior = _normalised(prior * mixture.likelihoods().take(bins, 0))
        if round_ >= 2:  # The first mixtures are too vague to say where tissue should go.
            by_prior = _scattered((posterior - prior) / here, used)  # d log P / d p_k
            uphill = np.einsum("...k,...kd->...d", by_prior, gradient(Volume(warped, GRID)))
            warp = improve_warp(warp, warp_basis, uphill[..., None, :], -uphill, elastic=ELASTIC, viscous=VISCOUS)
            warped = sample(priors, warp.targets_mm()) + np.float32(PRIOR_FLOOR)
        weights = np.clip(weights * posterior.sum(0) / prior.sum(0), 0.5, 2)
    log_gain = bias_basis.synthesise(gain)[..., 0] - np.log(np.median(white))
    return UnifiedFit(mixture, Volume(log_gain, GRID), warp)
