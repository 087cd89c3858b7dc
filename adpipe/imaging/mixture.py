"""The Gaussian mixture of unified segmentation (Ashburner and Friston 2005), worked on histograms.

A class's likelihood depends on intensity alone, so it is a table over bins. One more bin holds blank voxels, which a
skull-stripper or a defacer has zeroed. A blank says only that the voxel is not brain tissue: a mask may be cut anywhere
in the fluid or the bone. Each class outside learns how often the mask has kept it, so one model fits heads and brains.
"""

from dataclasses import dataclass

import numpy as np

from adpipe.atlases.template import Tissue
from adpipe.jit import kernel

BINS = 384
BLANK = BINS
LEVELS = (np.arange(BINS) + 0.5) * 3 / BINS
"""The intensity of each bin, with white matter near 1."""

_CLASSES = len(Tissue)
_GAUSSIANS = {Tissue.DEEP_WM: 2, Tissue.CSF: 2, Tissue.BONE: 2, Tissue.SOFT: 3, Tissue.AIR: 2}
_CLASS_OF = np.repeat(list(Tissue), [_GAUSSIANS.get(tissue, 1) for tissue in Tissue])
_MEMBER = np.eye(len(Tissue))[_CLASS_OF]
_LEAST_SD = 0.015
_OUTLIERS = 1e-3 / BINS  # Vessels and lesions must not drag the Gaussians.


def to_bins(intensities: np.ndarray) -> np.ndarray:
    bins = np.minimum(intensities * np.float32(BINS / 3), BINS - 1).astype("i2")
    bins[intensities <= 0] = BLANK
    return bins


def gaussians(means: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """The probability of each bin under each Gaussian: (bins, ...)."""
    z = (LEVELS.reshape(-1, *(1,) * means.ndim) - means) / sds
    return np.exp(-0.5 * z**2) / sds * (3 / BINS / np.sqrt(2 * np.pi)) + 1e-30


@kernel
def histograms(bins: np.ndarray, memberships: np.ndarray) -> np.ndarray:
    """Voxels of each class in each bin, the blank one last: (bins + 1, classes)."""
    counts = np.zeros((BINS + 1, _CLASSES))
    for n in range(len(bins)):
        for k in range(_CLASSES):
            counts[bins[n], k] += memberships[n, k]
    return counts


def _tie(means: np.ndarray, sds: np.ndarray, totals: np.ndarray) -> None:
    """Hold the nuclei between grey and white matter, and deep white matter at its two usual brightnesses."""
    grey, nuclei, white, lesion, deep_white = range(5)
    both = [white, deep_white]
    means[both] = np.average(means[both], weights=totals[both])
    sds[both] = np.sqrt(np.average(sds[both] ** 2, weights=totals[both]))
    means[nuclei] = np.clip(means[nuclei], *sorted(means[grey] + np.array([0.2, 0.7]) * (means[white] - means[grey])))
    means[lesion], sds[lesion] = means[grey], sds[grey]


@dataclass(frozen=True)
class Mixture:
    """``means``, ``sds`` and ``shares`` are per Gaussian, and ``kept``, the share that is not blank, per class."""

    means: np.ndarray
    sds: np.ndarray
    shares: np.ndarray
    kept: np.ndarray

    @classmethod
    def from_histograms(cls, counts: np.ndarray) -> "Mixture":
        """A start that assumes no contrast: each class's Gaussians sit on quantiles of its own histogram."""
        siblings = _MEMBER @ _MEMBER.sum(0)
        rank = np.arange(len(_CLASS_OF)) - np.searchsorted(_CLASS_OF, _CLASS_OF)
        cumulative = np.cumsum(counts[:BINS, _CLASS_OF] + 1e-9, axis=0)
        means = LEVELS[(cumulative < cumulative[-1] * (rank + 0.5) / siblings).sum(0)]
        return cls(means, np.full(len(means), 0.15), 1 / siblings, np.ones(len(Tissue))).refitted(counts)

    def _within_class(self) -> np.ndarray:
        """Each Gaussian's share of its class in each bin, less the outliers' share."""
        weighted = gaussians(self.means, self.sds) * self.shares
        return weighted / (weighted @ _MEMBER + _OUTLIERS)[:, _CLASS_OF]

    def refitted(self, counts: np.ndarray) -> "Mixture":
        """The M step."""
        weights = self._within_class() * counts[:BINS, _CLASS_OF] + 1e-9
        totals = weights.sum(0)
        means = LEVELS @ weights / totals
        sds = np.sqrt(((LEVELS[:, None] - means) ** 2 * weights).sum(0) / totals + _LEAST_SD**2)
        _tie(means, sds, totals)
        kept = np.clip(1 - counts[BLANK] / (counts.sum(0) + 1e-9), 1e-3, 1)
        kept[: Tissue.BONE] = 1
        return Mixture(means, sds, totals / (totals @ _MEMBER)[_CLASS_OF], kept)

    def likelihoods(self) -> np.ndarray:
        """(bins + 1, classes)."""
        seen = (gaussians(self.means, self.sds) * self.shares) @ _MEMBER + _OUTLIERS
        return np.vstack([seen * self.kept, np.where(np.arange(len(Tissue)) < Tissue.CSF, 1e-3, 1)]).astype("f4")

    def gain_derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """Slope and curvature of the negative log-likelihood in the log gain, per bin and class."""
        precision = self._within_class() / self.sds**2
        levels = LEVELS[:, None]
        slope = (precision * (levels - self.means) * levels) @ _MEMBER - 1
        curvature = (precision * levels**2) @ _MEMBER + 1
        return np.pad(slope, ((0, 1), (0, 0))).astype("f4"), np.pad(curvature, ((0, 1), (0, 0))).astype("f4")

    def fluid_shares(self) -> np.ndarray:
        """How much fluid each bin's darkness implies, from 0 at grey matter to 1 at fluid. The blank bin has none."""
        fluid, grey = self.means[_CLASS_OF == Tissue.CSF].min(), self.mean(Tissue.GM)
        return np.append(np.interp(LEVELS, fluid + np.array([0.3, 0.7]) * (grey - fluid), [1, 0]), 0).astype("f4")

    @property
    def lesion_share(self) -> float:
        """How much of the deep white matter is as dark as grey matter."""
        return float(self.shares[_CLASS_OF == Tissue.DEEP_WM][0])

    def mean(self, tissue: Tissue) -> float:
        return float((self.means * self.shares) @ _MEMBER[:, tissue])
