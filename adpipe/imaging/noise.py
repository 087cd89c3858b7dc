"""Measure the noise of a scan, and lessen it without blurring edges."""

import numpy as np
from scipy.special import ndtri

from adpipe.geometry.volume import Volume
from adpipe.jit import kernel

REACH_MM, REACH_SDS = 1.0, 5


def noise_level(values: np.ndarray, uniform: np.ndarray) -> float:
    """The standard deviation of noise, from each ``uniform`` voxel's difference to its six neighbours' mean."""
    centres = np.argwhere(uniform[1:-1, 1:-1, 1:-1]) + 1
    offsets = np.vstack([np.eye(3, dtype=int), -np.eye(3, dtype=int)])
    residuals = values[tuple(centres.T)] - np.mean([values[tuple((centres + step).T)] for step in offsets], axis=0)
    deviation = np.median(np.abs(residuals - np.median(residuals)))  # scipy.stats would take 0.1 s to import.
    return float(deviation / ndtri(0.75) / np.sqrt(7 / 6))


@kernel
def _bilateral(values: np.ndarray, nearness: np.ndarray, reach: np.float32) -> np.ndarray:
    nx, ny, nz = values.shape
    out = values.copy()
    for i in range(1, nx - 1):
        sums, totals = np.empty(nz - 2, np.float32), np.empty(nz - 2, np.float32)
        for j in range(1, ny - 1):
            sums[:], totals[:] = 0, 0
            centre = values[i, j, 1:-1]
            for n in range(27):
                a, b, c = n // 9, n // 3 % 3, n % 3
                row, near = values[i + a - 1, j + b - 1, c : nz - 2 + c], nearness[a, b, c]
                for k in range(nz - 2):
                    likeness = max(np.float32(1) - ((row[k] - centre[k]) / reach) ** 2, np.float32(0))
                    sums[k] += near * likeness * likeness * row[k]
                    totals[k] += near * likeness * likeness
            for k in range(nz - 2):
                out[i, j, k + 1] = sums[k] / totals[k] if centre[k] > 0 else 0
    return out


def denoise(scan: Volume, noise: float) -> Volume:
    """Average each voxel with the neighbours that noise alone could set apart from it (a bilateral filter)."""
    offsets_mm = np.moveaxis(np.indices((3, 3, 3)) - 1, 0, -1) * scan.grid.spacing_mm
    nearness = np.exp(-0.5 * (offsets_mm**2).sum(-1) / REACH_MM**2).astype("f4")
    return scan.with_data(_bilateral(scan.data, nearness, np.float32(max(REACH_SDS * noise, 1e-4))))
