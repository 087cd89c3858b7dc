"""The deformation from the common space to each visit, fitted together with all else that sets scans apart.

With M the visits' mean, and v the velocity that leads to a visit I,

    M - I(exp v)  =  gain(x) M  +  offset(x)  +  contrast  +  sharpness  +  ghost  +  noise
    v  =  patterns of atrophy  +  elastic part

Only the elastic part is penalised (`elastic`). The other terms are free, so nothing shrinks a tissue's loss towards
zero, and a thinning cortex is not taken for shading or for a sharper scan. Each Gauss-Newton step eliminates the free
terms by regression, and solves for the elastic part by conjugate gradients.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numba import prange

from adpipe.geometry.displacement import Displacement
from adpipe.geometry.sampling import downsample, sample
from adpipe.imaging import elastic
from adpipe.imaging.alignment import robust_weights, spread
from adpipe.imaging.appearance import contrast_terms, grey_white_change_pct
from adpipe.imaging.atrophy import atrophy_patterns, restore_rim
from adpipe.imaging.mismatch import require_explained, require_like_contrast
from adpipe.imaging.regression import SmoothRegression
from adpipe.imaging.series import Series
from adpipe.imaging.solver import CosineBasis, solve
from adpipe.imaging.spline import CURVATURES, VALUE
from adpipe.imaging.visits import common_blur_mm2
from adpipe.jit import parallel_kernel

SHADING_CUTOFF_MM, ELASTIC_CUTOFF_MM = 26, 4.5
"""Half the shortest wavelengths: that of a surface coil's shading, and the width of a gyrus."""
GHOST_MM = 3
"""Motion throws a faint copy of the head some millimetres aside, which on average is a blur this wide."""
MOST_STEPS, ITERATIONS = 6, 10
SETTLED_MM = 0.15
"""A step this short, a tenth of an edge's width, is well within the linear model."""
LEAST_NOISE = 0.003
"""Of white matter. Below it, what the model cannot express outweighs the noise."""
_THINNED = np.s_[::2, ::2, ::2]
_GAIN, _OFFSET, _THICKENING = range(3)
"""The terms whose amounts vary over the head. The offset is there because contrast varies with the transmit field."""

Register = Callable[[Series, np.ndarray], list[np.ndarray]]
"""Another method: from the (visits, n) values at the region's points to a velocity for each visit."""


@dataclass(frozen=True)
class Deformations:
    """Each field has an entry for every visit."""

    velocities: list[Displacement]
    """On the series' grid. They sum to zero, and the exponential of each leads from the common space to its visit."""
    images: np.ndarray
    """At the region's points: the visits made alike in shading, contrast and sharpness, but not deformed."""
    unexplained_pct: np.ndarray
    """How much a visit's brain still differs from another's beyond noise: a robust SD, over white matter."""
    contrast_pct: np.ndarray
    """How much higher the ratio of grey to white matter was than on average."""


@parallel_kernel
def _brightening(velocity: np.ndarray, voxels: np.ndarray, mean: np.ndarray, strain_weight: np.float32) -> np.ndarray:
    _, ny, nz, _ = velocity.shape
    v, out = velocity.reshape(-1, 3), np.empty(len(voxels), np.float32)
    for n in prange(len(voxels)):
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


@parallel_kernel
def _add_pull(force: np.ndarray, voxels: np.ndarray, mean: np.ndarray, amounts: np.ndarray) -> None:
    flat = force.reshape(-1, 3)
    for n in prange(len(voxels)):
        for axis in range(3):
            flat[voxels[n], axis] += mean[n, 1 + axis] * amounts[n]


class _Linearised:
    """The model about one mean image: what each term adds to a visit at the region's points."""

    def __init__(self, series: Series, mean: np.ndarray, patterns: np.ndarray, thickening: np.ndarray) -> None:
        self.series, self.mean, self.patterns, self.thickening = series, mean, patterns, thickening
        self.blur_mm2 = common_blur_mm2(series.visits)
        value = mean[:, VALUE]
        wide = downsample(series.volume(np.column_stack([value, np.ones_like(value)])), GHOST_MM, GHOST_MM)
        ghost = np.divide(*sample(wide, series.in_region(series.grid.points_mm())).T) - value
        self.appearance = np.vstack([contrast_terms(mean, self.blur_mm2), mean[:, CURVATURES].T, ghost])
        self.fields = np.stack([value, np.ones_like(value), self.brightening(thickening)])
        self.constants = np.vstack([self.appearance, *map(self.brightening, patterns)])

    def shift(self, velocity: np.ndarray) -> np.ndarray:
        """What a small motion of the blurred image adds to it: gradient . v."""
        return _brightening(velocity, self.series.voxels, self.mean, np.float32(0))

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


class _Elastic:
    """The penalised part of the velocity, as cosine coefficients."""

    def __init__(self, series: Series) -> None:
        self.basis = CosineBasis(series.grid, ELASTIC_CUTOFF_MM)
        self._spacing_mm = float(series.grid.spacing_mm[0])
        self._bulk = elastic.bulk_stiffness(series.gm, series.wm)
        self._smoothness = self.basis.laplacian * elastic.MEMBRANE + self.basis.laplacian**2 * elastic.BENDING

    def improved(
        self, coefficients: np.ndarray, target: np.ndarray, model: _Linearised, free: SmoothRegression, root: np.ndarray
    ) -> np.ndarray:
        """Nearer the coefficients that best explain ``target``, with the ``free`` terms at their best for each."""

        def force(velocity: np.ndarray, wanted: np.ndarray | float = 0) -> np.ndarray:
            total = elastic.elastic_force(velocity, self._bulk, elastic.TWIST, self._spacing_mm)
            _add_pull(
                total, model.series.voxels, model.mean, root * free.residuals(root * (model.shift(velocity) - wanted))
            )
            return total

        typical = ((model.mean[::7, 1:4] * root[::7, None]) ** 2).mean() * model.series.region.mean()
        typical = typical + self.basis.laplacian * np.float32(np.sqrt(elastic.TWIST * elastic.BULK_GM))
        slope = self.basis.analyse(force(self.basis.synthesise(coefficients), target)) + self._smoothness * coefficients
        return coefficients + solve(self.basis, force, typical, self._smoothness, slope, ITERATIONS)


def _read(series: Series, velocities: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The (visits, n) values where the velocities lead, and their mean with its derivatives."""
    points_mm = series.in_region(series.grid.points_mm())
    values, total = [], np.zeros((len(points_mm), 10), "f4")
    for visit, velocity in zip(series.visits, velocities, strict=True):
        samples = visit.at(points_mm + series.in_region(Displacement(velocity, series.grid).exponential().data))
        values.append(samples[:, VALUE] * series.gain)
        total += samples
    return np.stack(values), total * (series.gain[:, None] / len(values))


def _balanced(solved: Sequence[np.ndarray]) -> list[np.ndarray]:
    """An entry for every visit, summing to zero. Of two visits only the second is solved for: the first mirrors it."""
    if len(solved) == 1:
        return [-solved[0], solved[0]]
    mean = sum(solved) / np.float32(len(solved))
    return [own - mean for own in solved]


def _unexplained_pct(series: Series, residuals: Sequence[np.ndarray]) -> np.ndarray:
    """`Deformations.unexplained_pct`, from each visit's residuals about the mean."""
    count, brain = len(residuals), series.in_region(series.brain)
    observed = np.array([100 * spread(own[brain]) for own in residuals]) ** 2
    noise = np.array([visit.noise_pct() for visit in series.visits]) ** 2
    expected = noise * (1 - 2 / count) + noise.mean() / count
    return np.sqrt(np.maximum(observed - expected, 0) * 2 * count / (count - 1))


def _stride_mm(series: Series, thinned_before: np.ndarray, after: np.ndarray) -> float:
    return float(np.percentile(np.abs(after[_THINNED] - thinned_before)[series.brain[_THINNED]], 99.9))


def fit_deformations(series: Series, structures: Sequence[np.ndarray], register: Register | None) -> Deformations:
    """Fit the model to two or more visits. Raises `MismatchError` where it cannot explain their differences.

    Parameters
    ----------
    series
        The aligned visits.
    structures
        Soft masks on the series' grid of structures that may change at a pace of their own, such as each hippocampus.
    register
        If given, it starts from the fitted patterns of atrophy, and finds the rest in place of the elastic part.
    """
    solved = [1] if len(series.visits) == 2 else list(range(len(series.visits)))
    patterns, stiff = atrophy_patterns(series, structures), _Elastic(series)
    coefficients = np.zeros((len(solved), *stiff.basis.laplacian.shape[:3], 3), "f4")
    velocities = [np.zeros((*series.grid.shape, 3), "f4")] * len(series.visits)
    values, mean = unmoved, _ = _read(series, velocities)
    model = _Linearised(series, mean, *patterns)
    free = model.regression(np.ones(len(mean), "f4"))
    residuals = np.stack([free.residuals(mean[:, VALUE] - values[index]) for index in solved])
    for step in range(MOST_STEPS):
        if step:
            values, mean = _read(series, velocities)
            model = _Linearised(series, mean, *patterns)
        noise = max(spread(residuals[:, ::7]), LEAST_NOISE)
        root = np.sqrt(robust_weights(residuals, noise)) / np.float32(noise)
        free, moved, fits = model.regression(root), [], []
        for row, index in enumerate(solved):
            # The difference from the mean, had this visit not been moved.
            target = mean[:, VALUE] - values[index] + model.shift(velocities[index])
            target -= model.strain(stiff.basis.synthesise(coefficients[row]))
            coefficients[row] = stiff.improved(coefficients[row], target, model, free, root)
            velocity = stiff.basis.synthesise(coefficients[row])
            target -= model.shift(velocity)
            fits.append(free.fit(root * target))
            residuals[row] = target - free.predict(fits[-1]) / root
            moved.append(velocity + model.atrophy(free, fits[-1]))
        previous, velocities = (
            [own[_THINNED].copy() for own in velocities],
            [],
        )  # A long series' fields fill the memory.
        velocities, moved = _balanced(moved), []
        if step and max(_stride_mm(series, previous[index], velocities[index]) for index in solved) < SETTLED_MM:
            break

    contrast_pct = np.array(_balanced([model.contrast_pct(free, fit) for fit in fits]))
    require_like_contrast(contrast_pct)
    unexplained_pct = _unexplained_pct(series, _balanced(list(residuals)))
    require_explained(unexplained_pct)
    corrections = np.stack(_balanced([model.correction(free, fit) for fit in fits]))
    if register:
        started = _balanced([model.atrophy(free, fit) for fit in fits])
        images = _read(series, started)[0] + corrections + [model.strain(velocity) for velocity in started]
        velocities = [start + rest for start, rest in zip(started, register(series, images), strict=True)]
    velocities = restore_rim(series, [velocities[index] for index in solved], structures)
    return Deformations(
        velocities=[Displacement(velocity, series.grid) for velocity in _balanced(velocities)],
        images=unmoved + corrections,
        unexplained_pct=unexplained_pct,
        contrast_pct=contrast_pct,
    )
