"""Small linear motions, for Gauss-Newton fits of a pose or an affine."""

import numpy as np
from nibabel.affines import from_matvec
from scipy.linalg import expm

from adpipe.geometry.volume import move

_UNITS = np.eye(12).reshape(12, 3, 4)
_TURNS = [_UNITS[4 * i + j] - _UNITS[4 * j + i] for i, j in ((1, 2), (2, 0), (0, 1))]

RIGID = np.array([*_UNITS[[3, 7, 11]], *_TURNS])
AXIS_SCALED = np.array([*RIGID, *_UNITS[[0, 5, 10]]])
AFFINE = _UNITS


def motion_derivatives(generators: np.ndarray, points_mm: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """How the value at each of (n, 3) points changes with each of the (m, 3, 4) generators: (n, m)."""
    homogeneous = np.column_stack([points_mm, np.ones(len(points_mm), "f4")])
    return (gradients[:, :, None] * homogeneous[:, None]).reshape(-1, 12) @ generators.reshape(-1, 12).T


def motion_matrix(generators: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    return expm(np.vstack([np.tensordot(amounts, generators, 1), np.zeros(4)]))


def reach_mm(generators: np.ndarray, amounts: np.ndarray) -> float:
    """Roughly how far the motion takes the brain's surface."""
    return float(np.abs(np.tensordot(amounts, generators, 1) * [70, 70, 70, 1]).max())


def nearest_rigid(matrix: np.ndarray, about_mm: np.ndarray) -> np.ndarray:
    """The rigid motion that turns as the affine does and takes ``about_mm`` to the same place."""
    left, _, right = np.linalg.svd(matrix[:3, :3])
    return from_matvec(left @ right, move(matrix, about_mm) - left @ right @ about_mm)
