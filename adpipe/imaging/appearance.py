"""How scans of an unchanged head differ in brightness, as regressors made from the visits' mean image.

``mean`` is always (n, 10), as `sample_spline` gives it, with white matter at 1.
"""

import numpy as np

from adpipe.imaging.spline import SLOPES, VALUE

BRIGHTEST = 1.3
"""Of white matter. Fat and vessels are brighter, and no guide to the contrast of the brain."""
GREY = 0.65
"""Grey matter's usual brightness, at which a change of contrast is quoted."""


def contrast_terms(mean: np.ndarray, blur_mm2: float) -> np.ndarray:
    """(3, n): a constant, a square and a cube, which with a gain make any smooth change of contrast.

    Contrast acts before the blur, and a blurred square is the square plus the variance under the blur. Left out, that
    variance would pass for a shift of every edge.
    """
    value = np.minimum(mean[:, VALUE], BRIGHTEST)
    variance = np.float32(blur_mm2) * np.einsum("ni,ni->n", mean[:, SLOPES], mean[:, SLOPES]) * (value < BRIGHTEST)
    return np.stack([np.ones_like(value), value**2 + variance, value * (value**2 + 3 * variance)])


def grey_white_change_pct(constant: float, square: float, cube: float) -> float:
    """How much these amounts of the `contrast_terms` raise the ratio of grey to white matter."""
    return 100 * float(constant * (1 / GREY - 1) + square * (GREY - 1) + cube * (GREY**2 - 1))
