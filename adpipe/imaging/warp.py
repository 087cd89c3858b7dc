"""A diffeomorphism grown by composing small Gauss-Newton steps."""

from dataclasses import dataclass

import numpy as np

from adpipe.geometry.displacement import Displacement
from adpipe.imaging.solver import CosineBasis, solve_shifts


@dataclass(frozen=True)
class Stiffness:
    """Weights, against a voxel's misfit, of the squared first (membrane) and second (bending) derivatives."""

    membrane: float
    bending: float

    def penalty(self, basis: CosineBasis) -> np.ndarray:
        return self.membrane * basis.laplacian + self.bending * basis.laplacian**2


def improve_warp(
    warp: Displacement,
    rest: Displacement,
    basis: CosineBasis,
    directions: np.ndarray,
    slope: np.ndarray,
    *,
    elastic: Stiffness,
    viscous: Stiffness,
) -> Displacement:
    """One step down a misfit whose (x, y, z, 3) ``slope`` and curvature ``directions`` are given on the warp's grid.

    ``directions`` are as `solve_shifts` takes them. ``elastic`` resists the whole departure from ``rest``. ``viscous``
    resists this step only, which keeps it smooth but lets many steps go far.
    """
    penalty = elastic.penalty(basis)
    total_slope = basis.analyse(slope) + penalty * basis.analyse(warp.data - rest.data)
    step = solve_shifts(basis, directions, penalty + viscous.penalty(basis), total_slope, iterations=6)
    return Displacement(basis.synthesise(step), warp.grid).exponential().then(warp)
