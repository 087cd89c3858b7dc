"""Tissue fractions of every voxel, from a mixture of pure and mixed classes (Santago and Gage 1993).

A voxel between white matter and fluid is as bright as grey matter. Here that mix is a class of its own, so no grey
matter is invented where the priors put none.
"""

from dataclasses import dataclass

import numpy as np

from adpipe.atlases.template import Tissue
from adpipe.imaging.mixture import BINS, BLANK, Mixture, gaussians, to_bins
from adpipe.jit import kernel

GM, WM, CSF, OUTSIDE = range(4)
"""The channels of the fractions."""

PRIOR_FLOOR = 0.02
SPREAD = 0.35
"""How much a pure tissue's brightness varies over the brain, as a share of the grey-white contrast."""
_STEPS = np.linspace(0.05, 0.95, 10)


@dataclass(frozen=True)
class Levels:
    """The corrected intensities of pure tissues, and the noise about them."""

    csf: float
    gm: float
    wm: float
    noise: float

    def with_white_at_one(self) -> "Levels":
        return Levels(self.csf / self.wm, self.gm / self.wm, 1, self.noise / self.wm)

    def ladder(self, intensities: np.ndarray) -> np.ndarray:
        """Intensities on a scale that any scanner shares: fluid 0, grey matter 1, white matter 2."""
        return np.interp(intensities, [self.csf, self.gm, self.wm], [0, 1, 2]).astype("f4")


def pure_levels(
    intensities: np.ndarray, priors: np.ndarray, votes: np.ndarray, mixture: Mixture, noise: float
) -> Levels:
    """From the voxels that are surely each tissue. Few are pure fluid, so fluid's level comes from the darkest."""
    order = np.argsort(intensities)  # Once, which leaves each percentile's own sort nothing to do.
    intensities, priors, votes = intensities[order], priors.take(order, 0), votes[order]
    posterior = priors * mixture.likelihoods().take(to_bins(intensities), 0)
    posterior /= posterior.sum(1, keepdims=True) + 1e-30

    def level(percentile: float, *tissues: Tissue) -> float:
        weights = posterior[:, tissues].sum(1) * priors[:, tissues].sum(1) ** 2 * (intensities > 0) * votes + 1e-12
        return float(np.percentile(intensities, percentile, weights=weights, method="inverted_cdf"))

    return Levels(level(3, Tissue.CSF), level(50, Tissue.GM), level(50, Tissue.WM, Tissue.DEEP_WM), noise)


def _tables(levels: Levels, mixture: Mixture) -> np.ndarray:
    """Per bin and class, the likelihood times the expected fraction of each channel: (bins + 1, classes, 4)."""
    sd = np.hypot(levels.noise, SPREAD * (levels.wm - levels.gm))
    level = {GM: levels.gm, WM: levels.wm, CSF: levels.csf}
    unified = mixture.likelihoods()
    tables = np.zeros((BINS + 1, 10, 4))
    for index, (a, b) in enumerate([(GM, GM), (WM, WM), (CSF, CSF), (GM, WM), (GM, CSF), (WM, CSF)]):
        steps = gaussians(_STEPS * level[a] + (1 - _STEPS) * level[b], np.full(len(_STEPS), sd)) / len(_STEPS)
        tables[:BINS, index, a] += steps @ _STEPS
        tables[:BINS, index, b] += steps @ (1 - _STEPS)
    tables[:, 2, CSF] = np.maximum(
        tables[:, 2, CSF], unified[:, Tissue.CSF] * (np.arange(BINS + 1) < levels.csf * BINS / 3)
    )
    tables[:, 2, CSF] += 1e-3 / BINS
    tables[BLANK, 2, CSF] = unified[BLANK, Tissue.CSF]
    tables[:, 6, GM] = unified[:, Tissue.NUCLEI]
    tables[:, 7, WM] = mixture.lesion_share * unified[:, Tissue.GM]
    tables[:, 8, OUTSIDE], tables[:, 9, OUTSIDE] = unified[:, Tissue.BONE], unified[:, Tissue.SOFT]
    tables[BLANK, :, :CSF] = 0
    return tables.astype("f4")


@kernel
def _fractions(bins: np.ndarray, priors: np.ndarray, tables: np.ndarray) -> np.ndarray:
    out = np.empty((len(bins), 4), np.float32)
    for n in range(len(bins)):
        p = priors[n]
        brain = p[0] + p[1] + p[2] + p[3] + p[4]
        slack = PRIOR_FLOOR * brain
        gm, wm, csf = p[0] + slack * (1 - p[3]), p[2] + p[3] + slack, p[4] + slack
        weights = (
            gm, wm, csf,
            np.sqrt(gm * wm), np.sqrt(gm * csf), np.sqrt(wm * csf) * (1 - p[0]) ** 4,
            p[1] + 0.0, p[3] + 0.0, p[5] + p[7] + 1e-9, p[6] + 1e-9,
        )  # fmt: skip
        table = tables[bins[n]]
        a = b = c = d = 0.0
        for k in range(10):
            a, b = a + weights[k] * table[k, 0], b + weights[k] * table[k, 1]
            c, d = c + weights[k] * table[k, 2], d + weights[k] * table[k, 3]
        total = a + b + c + d
        out[n, 0], out[n, 1], out[n, 2], out[n, 3] = a / total, b / total, c / total, d / total
    return out


def tissue_fractions(intensities: np.ndarray, priors: np.ndarray, levels: Levels, mixture: Mixture) -> np.ndarray:
    """(n, 4) expected fractions, from n corrected intensities and their (n, `Tissue`) priors."""
    return _fractions(to_bins(intensities), priors, _tables(levels, mixture))
