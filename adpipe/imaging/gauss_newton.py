"""The deformation from the common space to each visit, fitted together with all else that sets scans apart.

With M the visits' mean, and v the velocity that leads to a visit I,

    M - I(exp v)  =  gain(x) M  +  offset(x)  +  contrast  +  sharpness  +  ghosts  +  noise
    v  =  patterns of atrophy  +  elastic part

Only the elastic part is penalised (`elastic`). The other terms are free, so nothing shrinks a tissue's loss towards
zero, and a thinning cortex is not taken for shading or for a sharper scan. Each Gauss-Newton step eliminates the free
terms by regression, and solves for the elastic part by conjugate gradients.
"""

from collections.abc import Sequence

import numpy as np

from adpipe.geometry.displacement import Displacement
from adpipe.imaging import elastic
from adpipe.imaging.alignment import robust_weights, spread
from adpipe.imaging.atrophy import Patterns
from adpipe.imaging.linearised import Linearised
from adpipe.imaging.noise_shares import noise_shares
from adpipe.imaging.series import Series
from adpipe.imaging.solver import CosineBasis, solve
from adpipe.imaging.spline import SLOPES, VALUE

ELASTIC_CUTOFF_MM = 4.5
"""Half the shortest wavelength: the width of a gyrus."""
MOST_STEPS, ITERATIONS = 6, 10
FIRST_ITERATIONS = 3
"""The first step has no residuals by which to set a lesion or a vessel aside, so it follows broad motion only."""
SETTLED_MM = 0.15
"""A step this short, a tenth of an edge's width, is well within the linear model."""
LEAST_NOISE = 0.003
"""Of white matter. Below it, what the model cannot express outweighs the noise."""
_THINNED = np.s_[::2, ::2, ::2]


def read(series: Series, velocities: Sequence[np.ndarray] | None) -> tuple[np.ndarray, np.ndarray]:
    """The (visits, n) values where the velocities, if any, lead, and their `noise_shares` mean and its derivatives."""
    values, total = [], np.zeros((len(series.points_mm), 10), "f4")
    for index, (visit, shares) in enumerate(zip(series.visits, noise_shares(series), strict=True)):
        flow = velocities and Displacement(velocities[index], series.grid).exponential()
        samples = visit.at(series.points_mm + series.in_region(flow.data) if flow else series.points_mm)
        values.append(samples[:, VALUE] * series.gain)
        samples *= shares
        total += samples
    total *= series.gain[:, None]
    return np.stack(values), total


def solved_for(series: Series) -> list[int]:
    """The visits that have unknowns of their own. Of two, the first mirrors the second."""
    return [1] if len(series.visits) == 2 else list(range(len(series.visits)))


def balanced(solved: Sequence[np.ndarray]) -> list[np.ndarray]:
    """An entry for every visit, summing to zero, from those of the visits that are `solved_for`."""
    if len(solved) == 1:
        return [-solved[0], solved[0]]
    mean = sum(solved) / np.float32(len(solved))
    return [own - mean for own in solved]


class Fit:
    """The unknowns of the linearised model, for each visit that is `solved_for`.

    Parameters
    ----------
    series
        The visits.
    stiffness
        A multiple of the weights in `elastic`.

    Attributes
    ----------
    coefficients
        The cosines of the elastic part. They start at zero.
    model, free, amounts
        The latest model, the regression on its free terms, and that regression's coefficients.
    residuals
        What is left unexplained at the region's points.
    """

    def __init__(self, series: Series, stiffness: float) -> None:
        self.series, self.solved, self._stiffness = series, solved_for(series), stiffness
        self.basis = CosineBasis(series.grid, ELASTIC_CUTOFF_MM)
        laplacian = self.basis.laplacian
        self._bulk = stiffness * elastic.bulk_stiffness(series.gm, series.wm)
        self._smoothness = stiffness * (laplacian * elastic.MEMBRANE + laplacian**2 * elastic.BENDING)
        self.coefficients = np.zeros((len(self.solved), *laplacian.shape[:3], 3), "f4")
        self.residuals = np.empty((0, len(series.voxels)), "f4")

    def elastic_part(self, row: int) -> np.ndarray:
        return self.basis.synthesise(self.coefficients[row])

    def atrophy(self, row: int) -> np.ndarray:
        return self.model.atrophy(self.free, self.amounts[row])

    def improve(self, model: Linearised, targets: np.ndarray, iterations: int) -> None:
        """Explain (solved, n) targets by some iterations of conjugate gradients, weighted by the last residuals."""
        if not len(self.residuals):
            root = np.ones(targets.shape[1], "f4")
            self.free = model.regression(root)
            noise = _noise(np.stack([self.free.residuals(target) for target in targets]))
        else:
            noise = _noise(self.residuals)
            root = np.sqrt(robust_weights(self.residuals, noise))
            self.free = model.regression(root)
        self.model, self.amounts, self.residuals = model, [], np.empty_like(targets)
        for row, target in enumerate(targets):
            self.coefficients[row] += self._elastic_step(row, target, root, noise, iterations)
            left = target - model.shift(self.elastic_part(row))
            self.amounts.append(self.free.fit(root * left))
            self.residuals[row] = left - self.free.predict(self.amounts[row]) / root

    def _elastic_step(self, row: int, target: np.ndarray, root: np.ndarray, noise: float, count: int) -> np.ndarray:
        """Towards the coefficients that best explain ``target``, with the free terms at their best for each."""
        model, spacing_mm, weights = self.model, float(self.series.grid.spacing_mm[0]), root / np.float32(noise**2)

        def force(velocity: np.ndarray, wanted: np.ndarray | float = 0) -> np.ndarray:
            total = elastic.elastic_force(velocity, self._bulk, self._stiffness * elastic.TWIST, spacing_mm)
            model.add_pull(total, weights * self.free.residuals(root * (model.shift(velocity) - wanted)))
            return total

        typical = ((model.mean[::7, SLOPES] * root[::7, None] / noise) ** 2).mean() * self.series.region.mean()
        typical += self.basis.laplacian * np.float32(self._stiffness * np.sqrt(elastic.TWIST * elastic.BULK_GM))
        slope = self.basis.analyse(force(self.elastic_part(row), target)) + self._smoothness * self.coefficients[row]
        return solve(self.basis, force, typical, self._smoothness, slope, count)


def _noise(residuals: np.ndarray) -> float:
    return max(spread(residuals[:, ::7]), LEAST_NOISE)


def fit_visits(series: Series, patterns: Patterns) -> tuple[Fit, list[np.ndarray], np.ndarray]:
    """Take Gauss-Newton steps until one is short.

    Returns
    -------
    fit
        As the last step left it.
    velocities
        For every visit, summing to zero.
    unmoved
        The (visits, n) values at the region's points, before any step.
    """
    fit, brain = Fit(series, stiffness=1), series.brain[_THINNED]
    velocities = [np.zeros((*series.grid.shape, 3), "f4")] * len(series.visits)
    values, mean = unmoved, _ = read(series, None)
    for step in range(MOST_STEPS):
        if step:
            values, mean = read(series, velocities)
        model = Linearised(series, mean, patterns)
        targets = values.mean(0) - values[fit.solved]
        for row, index in enumerate(fit.solved if step else []):  # As if the visit had not been moved.
            targets[row] += model.shift(velocities[index]) - model.strain(fit.elastic_part(row))
        before = [velocities[index][_THINNED][brain] for index in fit.solved]
        del velocities  # A long series' fields fill the memory.
        fit.improve(model, targets, ITERATIONS if step else FIRST_ITERATIONS)
        velocities = balanced([fit.elastic_part(row) + fit.atrophy(row) for row in range(len(fit.solved))])
        strides_mm = np.abs([velocities[index][_THINNED][brain] for index in fit.solved] - np.array(before))
        if step and np.percentile(strides_mm, 99.9, axis=(1, 2)).max() < SETTLED_MM:
            break
    return fit, velocities, unmoved
