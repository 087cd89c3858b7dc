"""Gauss-Newton steps on smooth fields: the one solver behind the bias field, both warps and longitudinal change."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import fft
from scipy.sparse.linalg import LinearOperator, cg

from adpipe.geometry.sampling import along_axes
from adpipe.geometry.volume import Grid
from adpipe.jit import kernel

Operator = Callable[[np.ndarray], np.ndarray]


class CosineBasis:
    """The orthonormal cosines of a grid down to a half wavelength. Derivative penalties are diagonal in it."""

    def __init__(self, grid: Grid, cutoff_mm: float) -> None:
        extent_mm = grid.spacing_mm * grid.shape
        counts = np.minimum(np.floor(extent_mm / cutoff_mm + 1e-6).astype(int) + 1, grid.shape)
        self._rows = [
            fft.dct(np.eye(n, dtype="f4"), norm="ortho", axis=0)[:m] for n, m in zip(grid.shape, counts, strict=True)
        ]
        self._columns = [np.ascontiguousarray(rows.T) for rows in self._rows]
        x, y, z = np.ix_(*(np.pi * np.arange(m) / mm for m, mm in zip(counts, extent_mm, strict=True)))
        self.laplacian = (x**2 + y**2 + z**2).astype("f4")[..., None]
        """Squared radians per millimetre of each cosine: the membrane energy. Its square is the bending energy."""

    def analyse(self, field: np.ndarray) -> np.ndarray:
        """(x, y, z, channels) values to (a, b, c, channels) coefficients."""
        return along_axes(self._rows, field)

    def synthesise(self, coefficients: np.ndarray) -> np.ndarray:
        return along_axes(self._columns, coefficients)

    def through_planes(self, coefficients: np.ndarray, change: Callable[[int, np.ndarray], None]) -> np.ndarray:
        """Synthesise, let ``change`` alter each plane of constant x in place, and analyse again.

        A plane stays in the processor's cache throughout. Channels come before the last axis, which BLAS then takes
        in one product: coefficients are (a, b, channels, c), and planes (y, channels, z).
        """
        (rows_x, rows_y, rows_z), (columns_x, columns_y, columns_z) = self._rows, self._columns
        a, b, channels, c = coefficients.shape
        planes = (columns_x @ coefficients.reshape(a, -1)).reshape(-1, b, channels * c)
        for index, plane in enumerate(planes):
            values = (columns_y @ plane).reshape(-1, c) @ rows_z
            change(index, values.reshape(len(columns_y), channels, -1))
            np.matmul(rows_y, (values @ columns_z).reshape(-1, channels * c), out=plane)
        return (rows_x @ planes.reshape(len(planes), -1)).reshape(coefficients.shape)


def _conjugate_gradients(
    product: Operator, typical: float | np.ndarray, penalty: np.ndarray, slope: np.ndarray, iterations: int
) -> np.ndarray:
    shape, size = slope.shape, (slope.size, slope.size)
    # Both are spelt out in full, since NumPy broadcasts slowly over a short last axis.
    inverse, penalty = (
        np.broadcast_to(each, shape).astype("f4").ravel() for each in (1 / (penalty + typical), penalty)
    )
    system = LinearOperator(size, lambda x: product(x.reshape(shape)).ravel() + penalty * x, dtype="f4")
    preconditioner = LinearOperator(size, inverse.__mul__, dtype="f4")
    return cg(system, -slope.ravel(), M=preconditioner, maxiter=iterations, rtol=1e-3)[0].reshape(shape)


def solve(
    basis: CosineBasis,
    curvature: Operator,
    typical: float | np.ndarray,
    penalty: np.ndarray,
    slope: np.ndarray,
    iterations: int,
) -> np.ndarray:
    """The coefficients x of (B'HB + penalty) x = -slope, by conjugate gradients.

    ``curvature`` applies H to a field. The preconditioner is exact where B'HB is the diagonal ``typical``.
    """
    return _conjugate_gradients(
        lambda x: basis.analyse(curvature(basis.synthesise(x))), typical, penalty, slope, iterations
    )


@kernel
def _project(directions: np.ndarray, field: np.ndarray) -> None:
    """Replace each vector v of a (y, 3, z) plane by the sum of d d'v over its (y, channels, 3, z) directions."""
    ny, channels, _, nz = directions.shape
    along = np.empty((channels, nz), np.float32)
    for j in range(ny):
        for m in range(channels):
            for k in range(nz):
                along[m, k] = (
                    directions[j, m, 0, k] * field[j, 0, k]
                    + directions[j, m, 1, k] * field[j, 1, k]
                    + directions[j, m, 2, k] * field[j, 2, k]
                )
        for axis in range(3):
            for k in range(nz):
                field[j, axis, k] = along[0, k] * directions[j, 0, axis, k]
            for m in range(1, channels):
                for k in range(nz):
                    field[j, axis, k] += along[m, k] * directions[j, m, axis, k]


def solve_shifts(
    basis: CosineBasis, directions: np.ndarray, penalty: np.ndarray, slope: np.ndarray, iterations: int
) -> np.ndarray:
    """As `solve`, for vectors whose curvature H is the sum of d d' over some (x, y, channels, 3, z) directions d."""
    typical = float(np.vdot(directions, directions)) * directions.shape[2] / directions.size + 1e-12
    product = partial(basis.through_planes, change=lambda index, plane: _project(directions[index], plane))
    found = _conjugate_gradients(product, typical, penalty.swapaxes(2, 3), slope.swapaxes(2, 3), iterations)
    return np.ascontiguousarray(found.swapaxes(2, 3))
