"""What each term of the longitudinal model adds to a visit's brightness, to first order about the visits' mean."""

from collections.abc import Sequence

import numpy as np

from adpipe.geometry.sampling import downsample, sample
from adpipe.imaging.appearance import contrast_terms, grey_white_change_pct
from adpipe.imaging.atrophy import Patterns
from adpipe.imaging.regression import SmoothRegression
from adpipe.imaging.series import Series
from adpipe.imaging.spline import CURVATURES, VALUE
from adpipe.imaging.visits import common_blur_mm2
from adpipe.jit import kernel

SHADING_CUTOFF_MM = 26
"""Half the shortest wavelength of a surface coil's shading."""
HAZE_MM = 3
"""Motion throws faint copies of the head some millimetres aside, which on average are a blur this wide."""
_GAIN, _OFFSET, _THICKENING = range(3)
"""The terms whose amounts vary over the head. The offset is there because contrast varies with the transmit field."""


@kernel
def _brightening(velocity: np.ndarray, voxels: np.ndarray, mean: np.ndarray, strain_weight: np.float32) -> np.ndarray:
    _, ny, nz, _ = velocity.shape
    v, out = velocity.reshape(-1, 3), np.empty(len(voxels), np.float32)
    for n in range(len(voxels)):
        at, m = voxels[n], mean[n]
        east, west = min(at + ny * nz, len(v) - 1), max(at - ny * nz, 0)
        north, south = min(at + nz, len(v) - 1), max(at - nz, 0)
        up, down = min(at + 1, len(v) - 1), max(at - 1, 0)
        strain = m[4] * (v[east, 0] - v[west, 0]) + m[5] * (v[north, 1] - v[south, 1]) + m[6] * (v[up, 2] - v[down, 2])
        strain += m[7] * (v[east, 1] - v[west, 1] + v[north, 0] - v[south, 0])
        strain += m[8] * (v[east, 2] - v[west, 2] + v[up, 0] - v[down, 0])
        strain += m[9] * (v[north, 2] - v[south, 2] + v[up, 1] - v[down, 1])
        out[n] = m[1] * v[at, 0] + m[2] * v[at, 1] + m[3] * v[at, 2] + strain_weight * strain
    return out


@kernel
def _add_pull(force: np.ndarray, voxels: np.ndarray, mean: np.ndarray, amounts: np.ndarray) -> None:
    flat = force.reshape(-1, 3)
    for n in range(len(voxels)):
        for axis in range(3):
            flat[voxels[n], axis] += mean[n, 1 + axis] * amounts[n]


class Linearised:
    """The model about one mean image: what each term adds to a visit at the region's points."""

    def __init__(self, series: Series, mean: np.ndarray, patterns: Patterns, ghosts: Sequence[np.ndarray] = ()) -> None:
        self.series, self.mean, (self.patterns, self.thickening) = series, mean, patterns
        self.blur_mm2 = common_blur_mm2(series.visits)
        value = mean[:, VALUE]
        wide = downsample(series.volume(np.column_stack([value, np.ones_like(value)])), HAZE_MM, HAZE_MM)
        haze = np.divide(*sample(wide, series.points_mm).T) - value
        appearance = [contrast_terms(mean, self.blur_mm2), mean[:, CURVATURES].T, haze, *ghosts]
        self.fields = np.stack([value, np.ones_like(value), self.brightening(self.thickening)])
        self.constants = np.vstack([*appearance, *map(self.brightening, self.patterns)])
        self.appearance = self.constants[: -len(self.patterns)]

    def shift(self, velocity: np.ndarray) -> np.ndarray:
        """What a small motion of the blurred image adds to it: gradient . v."""
        return _brightening(velocity, self.series.voxels, self.mean, np.float32(0))

    def add_pull(self, force: np.ndarray, amounts: np.ndarray) -> None:
        """Add the transpose of `shift`, applied to ``amounts``, to a field."""
        _add_pull(force, self.series.voxels, self.mean, amounts)

    def brightening(self, velocity: np.ndarray) -> np.ndarray:
        """What a small motion of the head adds to the blurred image: gradient . v + variance Hessian : strain.

        The head moves first and is blurred after. So a sulcus that opens gets darker, which no warp of the image does.
        """
        weight = np.float32(self.blur_mm2 / (2 * self.series.grid.spacing_mm[0]))
        return _brightening(velocity, self.series.voxels, self.mean, weight)

    def strain(self, velocity: np.ndarray) -> np.ndarray:
        """The part of `brightening` that a warp of the image leaves behind."""
        return self.brightening(velocity) - self.shift(velocity)

    def regression(self, root_weights: np.ndarray) -> SmoothRegression:
        fields, constants = self.fields * root_weights, self.constants * root_weights
        return SmoothRegression(self.series.grid, self.series.region, fields, constants, SHADING_CUTOFF_MM)

    def atrophy(self, regression: SmoothRegression, fit: np.ndarray) -> np.ndarray:
        """The velocity of the fitted patterns."""
        amounts = regression.constant_amounts(fit)[len(self.appearance) :]
        return (
            np.tensordot(amounts, self.patterns, 1)
            + regression.field_amount(fit, _THICKENING)[..., None] * self.thickening
        )

    def contrast_pct(self, regression: SmoothRegression, fit: np.ndarray) -> np.ndarray:
        constant, square, cube = regression.constant_amounts(fit)[:3]
        offset = regression.field_amount(fit, _OFFSET)[self.series.brain].mean()
        return np.array(-grey_white_change_pct(constant + offset, square, cube))

    def correction(self, regression: SmoothRegression, fit: np.ndarray) -> np.ndarray:
        """What a visit lacks of the mean's shading, contrast and sharpness."""
        gain, offset = (self.series.in_region(regression.field_amount(fit, field)) for field in (_GAIN, _OFFSET))
        uniform = regression.constant_amounts(fit)[: len(self.appearance)] @ self.appearance
        return gain * self.mean[:, VALUE] + offset + uniform
