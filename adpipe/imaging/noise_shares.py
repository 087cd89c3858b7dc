"""A mean of visits whose noise is unrelated to their differences.

A noisier visit's noise is in both the plain mean and its difference from it, so it would be regressed on itself: it
would seem sharper, and its tissue smaller. Shares in inverse proportion to that covariance cancel it.
"""

import numpy as np

from adpipe.geometry.sampling import downsample
from adpipe.geometry.volume import Volume
from adpipe.imaging.alignment import spread
from adpipe.imaging.distortion import cubics
from adpipe.imaging.regression import regress
from adpipe.imaging.series import Series
from adpipe.imaging.spline import CURVATURES, SLOPES, VALUE

_NOISE_POINTS = 2000  # At 3 mm, the deepest tenth of the white matter, which has no edges.


def _noise_variances(values: np.ndarray) -> np.ndarray:
    """Of each visit's (visits, n) values, less the texture that they share."""
    pooled = spread(values - values.mean(0)) ** 2 / (1 - 1 / len(values))
    totals = np.array([spread(own) for own in values]) ** 2
    return np.maximum(totals - totals.mean() + pooled, pooled / 10)


def noise_shares(series: Series) -> np.ndarray:
    """(visits, 10): each visit's share in the mean's value and derivatives.

    Noise covaries with its own curvature by the variance of its slope, and not at all with that slope. It is measured
    in white matter, since smoothed or interpolated noise is not white.
    """
    white = downsample(Volume(series.wm * series.region, series.grid), 3, 3)
    deepest_mm = white.grid.centres_mm(np.argpartition(-white.data.ravel(), _NOISE_POINTS)[:_NOISE_POINTS])
    samples = np.stack([visit.at(deepest_mm) for visit in series.visits])
    relative = samples / np.maximum(samples[..., :1], 0.1)
    shading, gradients = cubics(deepest_mm).T, relative[..., SLOPES].swapaxes(1, 2).reshape(-1, _NOISE_POINTS)
    slopes = _noise_variances((gradients - regress(shading, gradients) @ shading).reshape(len(samples), -1))
    laplacians = _noise_variances(relative[..., CURVATURES][..., :3].sum(-1))
    weights = np.ones((len(samples), 10), "f4")
    weights[:, VALUE] = laplacians / slopes**2  # For blurred noise, the inverse of its variance up to a factor.
    weights[:, CURVATURES] = 1 / slopes[:, None]
    return weights / weights.sum(0)
