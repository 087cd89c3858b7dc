"""Smooth distortion by a scanner, as a cubic polynomial of position along each axis."""

from functools import cache
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import null_space

from adpipe.imaging.affine import BRAIN_CENTRE_MM

RADIUS_MM = 70
_FACTORS = list(combinations_with_replacement(range(4), 3))
"""Each monomial is a product of three of 1, x, y and z."""
ANY_CUBIC = np.eye(len(_FACTORS), dtype="f4")


def cubics(points_mm: np.ndarray) -> np.ndarray:
    """The 20 monomials up to third degree of (n, 3) points, each near 1 at the brain's surface: (n, 20)."""
    terms = np.vstack([np.ones(len(points_mm), "f4"), (points_mm - BRAIN_CENTRE_MM.astype("f4")).T / RADIUS_MM])
    monomials = np.empty((len(_FACTORS), len(points_mm)), "f4")
    for row, (a, b, c) in zip(monomials, _FACTORS, strict=True):
        np.multiply(terms[a] * terms[b], terms[c], out=row)
    return monomials.T


@cache
def harmonic_cubics() -> np.ndarray:
    """(20, 16): the mixes of `cubics` with no Laplacian.

    The field of a gradient coil is harmonic, and so is the distortion that it causes (Jovicich et al. 2006). Such a
    field is fixed inside the skull by its values on it.
    """
    laplacian = np.zeros((4, len(_FACTORS)))
    for column, factors in enumerate(_FACTORS):
        for axis in (1, 2, 3):
            if (power := factors.count(axis)) >= 2:
                laplacian[sum(factors) - 2 * axis, column] += power * (power - 1)
    return null_space(laplacian).astype("f4")
