"""Gauss-Newton steps on smooth fields: the one solver behind the bias field, both warps and longitudinal change."""

from collections.abc import Callable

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
    shape, size = slope.shape, (slope.size, slope.size)
    inverse = (1 / (penalty + typical)).astype("f4")

    def apply(flat: np.ndarray) -> np.ndarray:
        x = flat.reshape(shape)
        return (basis.analyse(curvature(basis.synthesise(x))) + penalty * x).ravel()

    system = LinearOperator(size, apply, dtype="f4")
    preconditioner = LinearOperator(size, lambda flat: (flat.reshape(shape) * inverse).ravel(), dtype="f4")
    return cg(system, -slope.ravel(), M=preconditioner, maxiter=iterations, rtol=1e-3)[0].reshape(shape)


@kernel
def _project(directions: np.ndarray, field: np.ndarray) -> np.ndarray:
    out = np.empty_like(field)
    for n in range(len(field)):
        u, v, w = field[n, 0], field[n, 1], field[n, 2]
        x = y = z = np.float32(0)
        for m in range(directions.shape[1]):
            a, b, c = directions[n, m, 0], directions[n, m, 1], directions[n, m, 2]
            along = a * u + b * v + c * w
            x, y, z = x + along * a, y + along * b, z + along * c
        out[n, 0], out[n, 1], out[n, 2] = x, y, z
    return out


def outer_products(directions: np.ndarray) -> tuple[Operator, float]:
    """The curvature that is the sum of d d' over the (x, y, z, channels, 3) directions, and its typical size."""
    flat = np.ascontiguousarray(directions, "f4").reshape(-1, *directions.shape[3:])
    typical = float(np.vdot(flat, flat)) / (flat.shape[2] * len(flat)) + 1e-12
    return lambda field: _project(flat, field.reshape(len(flat), -1)).reshape(field.shape), typical
