"""Weighted least squares over the voxels of a region, with amounts that may vary smoothly across the head."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from adpipe.geometry.sampling import along_axes
from adpipe.geometry.volume import Grid

PADDING_MM = 12  # Cosines are flat at the ends of their interval, so the ends lie outside the grid.
STIFFNESS_MM = 2.0
"""Detail of this size would be halved. It settles the amounts where there are no data, and shrinks nothing else."""


def _row_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """first @ second.T for long float32 rows. It is summed in blocks, since single precision drifts over a long sum."""
    blocks = [np.s_[:, start : start + 4096] for start in range(0, first.shape[1], 4096)]
    return np.sum([first[block] @ second[block].T for block in blocks], 0, dtype="f8")


def regress(regressors: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The (k, m) amounts of (m, n) regressors that best explain each of (k, n) targets, all in float32."""
    normal = _row_products(regressors, regressors)
    normal += np.diag(1e-6 * np.diag(normal) + 1e-12)  # Settles a regressor that is empty, or that repeats others.
    return np.linalg.solve(normal, _row_products(regressors, targets)).T.astype("f4")


class SmoothRegression:
    """Explains values at a region's points as ``sum_f fields[f] * amount_f(x) + sum_c constants[c] * amount_c``.

    Each ``amount_f(x)`` is a sum of cosines. The normal equations are factorised once, for any number of targets.

    Parameters
    ----------
    grid, region
        The voxels, and a mask of the n that count.
    fields, constants
        (f, n) and (c, n) regressors, already multiplied by the roots of the weights, as targets must be.
    cutoff_mm
        Half the shortest wavelength of a varying amount.
    """

    def __init__(self, grid: Grid, region: np.ndarray, fields: np.ndarray, constants: np.ndarray, cutoff_mm: float):
        self._scratch, self._voxels = np.zeros(grid.shape, "f4"), np.flatnonzero(region)
        self._fields, self._constants = fields, constants
        self._rows, radians = [], []
        for size, spacing_mm in zip(grid.shape, grid.spacing_mm, strict=True):
            extent_mm = size * spacing_mm + 2 * PADDING_MM
            radians.append(np.pi * np.arange(extent_mm // cutoff_mm + 1) / extent_mm)
            places_mm = PADDING_MM + (np.arange(size) + 0.5) * spacing_mm
            self._rows.append(np.cos(np.outer(radians[-1], places_mm)).astype("f4"))
        self._columns = [np.ascontiguousarray(rows.T) for rows in self._rows]
        x, y, z = np.ix_(*radians)
        squared = x**2 + y**2 + z**2
        self._kept = squared <= (np.pi / cutoff_mm) ** 2
        self._count = count = int(self._kept.sum())

        varying = len(fields) * count
        normal = np.zeros((varying + len(constants),) * 2)
        for a, b in combinations_with_replacement(range(len(fields)), 2):
            block = self._products(fields[a] * fields[b])
            if a == b:
                block += np.diag(block[0, 0] * (squared[self._kept] * STIFFNESS_MM**2) ** 2)
            normal[a * count : (a + 1) * count, b * count : (b + 1) * count] = block
        normal[:varying, varying:] = np.transpose([self._correlate_fields(constant) for constant in constants])
        normal[varying:, varying:] = _row_products(constants, constants)
        # A slight ridge settles a regressor that is empty, or that repeats others.
        normal += np.diag(1e-5 * np.diag(normal) + 1e-9)
        self._factor = cho_factor(normal, check_finite=False)  # Reads the upper triangle alone.

    def fit(self, target: np.ndarray) -> np.ndarray:
        """The coefficients for (n,) values."""
        correlations = np.concatenate([self._correlate_fields(target), self._constants @ target], dtype="f8")
        return cho_solve(self._factor, correlations, check_finite=False).astype("f4")

    def field_amount(self, coefficients: np.ndarray, field: int) -> np.ndarray:
        """How much of one field regressor there is, on the whole grid."""
        cosines = np.zeros(self._kept.shape, "f4")
        cosines[self._kept] = coefficients[field * self._count : (field + 1) * self._count]
        return along_axes(self._columns, cosines)

    def constant_amounts(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients[len(self._fields) * self._count :]

    def predict(self, coefficients: np.ndarray) -> np.ndarray:
        values = self.constant_amounts(coefficients) @ self._constants
        for index, field in enumerate(self._fields):
            values += field * self.field_amount(coefficients, index).ravel().take(self._voxels)
        return values

    def residuals(self, target: np.ndarray) -> np.ndarray:
        return target - self.predict(self.fit(target))

    def _on_grid(self, values: np.ndarray) -> np.ndarray:
        """Valid until the next call."""
        self._scratch.ravel()[self._voxels] = values
        return self._scratch

    def _correlate_fields(self, target: np.ndarray) -> np.ndarray:
        return np.ravel([along_axes(self._rows, self._on_grid(field * target))[self._kept] for field in self._fields])

    def _products(self, weights: np.ndarray) -> np.ndarray:
        """The weighted sum over voxels of every product of two cosines. It separates by axis, as the cosines do."""
        pairs = [(rows[:, None] * rows).reshape(-1, rows.shape[1]).astype("f8") for rows in self._rows]
        a, b, c = self._kept.shape
        sums = along_axes(pairs, self._on_grid(weights).astype("f8")).reshape(a, a, b, b, c, c)
        return sums.transpose(0, 2, 4, 1, 3, 5)[self._kept][:, self._kept]
