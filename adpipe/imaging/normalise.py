"""The fine stage: the template's tissue maps are pulled onto the scan's, coarse to fine."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from adpipe.geometry.displacement import Displacement
from adpipe.geometry.sampling import downsample, resample, sample, smooth
from adpipe.geometry.volume import Volume
from adpipe.imaging.solver import CosineBasis
from adpipe.imaging.warp import Stiffness, improve_warp
from adpipe.jit import kernel


@dataclass(frozen=True)
class Level:
    spacing_mm: float
    blur_mm: float
    cutoff_mm: float
    steps: int
    elastic: Stiffness
    viscous: Stiffness


WHOLE_BRAIN = (
    Level(3, 1.6, 6, 8, Stiffness(0.004, 0.02), Stiffness(0.03, 0.2)),
    Level(2, 0.8, 4, 7, Stiffness(0.003, 0.01), Stiffness(0.03, 0.1)),
)


@kernel
def _linearise(
    both: np.ndarray, difference: np.ndarray, seen: np.ndarray, spacing_mm: float
) -> tuple[np.ndarray, np.ndarray]:
    """Gradients, and the slope of the squared difference, from the sum and the difference of two images.

    The mean of both gradients converges faster than either.
    """
    nx, ny, nz, channels = both.shape
    directions, slope = np.zeros((nx, ny, channels, 3, nz), np.float32), np.zeros((nx, ny, nz, 3), np.float32)
    scale = np.float32(0.25 / spacing_mm)
    for i in range(1, nx - 1):
        for j in range(1, ny - 1):
            for k in range(1, nz - 1):
                if seen[i, j, k]:
                    for m in range(channels):
                        along = (
                            (both[i + 1, j, k, m] - both[i - 1, j, k, m]) * scale,
                            (both[i, j + 1, k, m] - both[i, j - 1, k, m]) * scale,
                            (both[i, j, k + 1, m] - both[i, j, k - 1, m]) * scale,
                        )
                        for axis in range(3):
                            directions[i, j, m, axis, k] = along[axis]
                            slope[i, j, k, axis] += along[axis] * difference[i, j, k, m]
    return directions, slope


def refine_warp(
    warp: Displacement, rest: Displacement, scan: Volume, usable: Volume, template: Volume, levels: Sequence[Level]
) -> Displacement:
    """Improve a warp, so that the template's channels match the scan's wherever ``usable`` is true.

    ``scan`` is on an RAS grid of the aligned space. The warp's elasticity pulls it towards ``rest``.
    """
    for level in levels:
        fixed = downsample(scan, level.spacing_mm, level.blur_mm)
        moving = smooth(template, level.blur_mm) if level.blur_mm > 1 else template
        seen = ndimage.minimum_filter(resample(usable, fixed.grid, nearest=True).data, 3)
        warp, at_rest, basis = warp.on(fixed.grid), rest.on(fixed.grid), CosineBasis(fixed.grid, level.cutoff_mm)
        for _ in range(level.steps):
            moved = sample(moving, warp.targets_mm())
            directions, slope = _linearise(moved + fixed.data, moved - fixed.data, seen, float(level.spacing_mm))
            warp = improve_warp(warp, at_rest, basis, directions, slope, elastic=level.elastic, viscous=level.viscous)
        warp = warp.unfolded(0.05)
    return warp
