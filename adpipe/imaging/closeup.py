"""A second, suppler fit around the hippocampi and amygdalae.

They are small and have faint edges, so their volume follows the stiffness as much as the scans: tissue that shears past
one, or shrinks beside it, passes for its own loss. So does a ghost of 1%. Over the whole brain a supple fit would be
slow to solve, and from voxel to voxel it is noisy even here. So only each structure's change of volume is kept.
"""

from collections.abc import Sequence

import numpy as np
from nibabel.affines import from_matvec

from adpipe.geometry.sampling import sample
from adpipe.geometry.volume import Volume, bounding_box, box_grid
from adpipe.imaging.atrophy import FIRST_STRUCTURE, Patterns, swelling_rate
from adpipe.imaging.gauss_newton import Fit, balanced
from adpipe.imaging.linearised import Linearised
from adpipe.imaging.series import SPACING_MM, Series, average

STIFFNESS, ITERATIONS = 0.1, 20
"""Stiffer misreads a sheared hippocampus by a fifth. Suppler adds more noise than it removes bias."""
MARGIN_MM = 18
"""Holds the edges that place the structures: the temporal horn, the collateral sulcus and the cisterns."""
GHOST_SHIFTS_MM = np.array([-12, -10.5, -9, -7.5, -6, -4.5, -3, 3, 4.5, 6, 7.5, 9, 10.5, 12], "f4")
"""Nearer copies are a change of sharpness. Further ones are too unlike the anatomy to pass for its change."""


def ghost_terms(series: Series) -> list[np.ndarray]:
    """The visits' mean at the region's points, shifted along each axis of their scans.

    Motion and pulsation spoil whole lines of k-space, which convolves a scan along its phase-encoding axes.
    """
    axes = np.sum([visit.axes() for visit in series.visits], 0)
    shifts_mm = (axes / np.linalg.norm(axes, axis=0)).T[:, None] * GHOST_SHIFTS_MM[:, None]
    reach_mm, corners_mm = GHOST_SHIFTS_MM.max(), series.grid.points_mm()[[0, -1], [0, -1], [0, -1]]
    grid = box_grid(corners_mm[0] - reach_mm, corners_mm[1] + reach_mm, SPACING_MM)
    mean = Volume(average(series.visits, lambda visit: visit.image, grid, 0), grid)
    # Moving the volume is cheaper than moving the points.
    moved = (mean.moved(from_matvec(np.eye(3), -shift_mm)) for shift_mm in shifts_mm.reshape(-1, 3))
    return [sample(each, series.points_mm) * series.gain for each in moved]


class Closeup:
    """The fit of a whole brain and its ``velocities``, refined for soft masks of the first ``structures``."""

    def __init__(self, whole: Fit, velocities: Sequence[np.ndarray], structures: Sequence[np.ndarray]) -> None:
        self._box = box = bounding_box(np.any(structures, 0), round(MARGIN_MM / SPACING_MM))
        series, rows = whole.series.cropped(box), range(len(whole.solved))
        kept = whole.series.volume(np.arange(len(whole.series.voxels))).data[box][series.region]
        patterns = Patterns(whole.model.patterns[(slice(None), *box)].copy(), whole.model.thickening[box].copy())
        model = Linearised(series, whole.model.mean[kept], patterns, ghost_terms(series))
        fit, stiff = Fit(series, STIFFNESS), [whole.elastic_part(row)[box].copy() for row in rows]
        fit.coefficients[:], fit.residuals = [fit.basis.analyse(own) for own in stiff], whole.residuals[:, kept]
        # The free terms stay as the whole brain set them, and only what they lack here is fitted.
        fit.improve(model, fit.residuals + [model.shift(own) for own in stiff], ITERATIONS)
        changes = balanced([fit.elastic_part(row) - stiff[row] + fit.atrophy(row) for row in rows])
        self._weights = np.array([mask[box].ravel() / mask.sum() for mask in structures])
        self._patterns = whole.model.patterns[FIRST_STRUCTURE : FIRST_STRUCTURE + len(structures)]
        self._wanted = [self._growth(own[box] + change) for own, change in zip(velocities, changes, strict=True)]

    def _growth(self, velocity: np.ndarray) -> np.ndarray:
        """Of each structure, under a velocity in the box."""
        return self._weights @ swelling_rate(velocity, SPACING_MM).ravel()

    def correct(self, velocities: Sequence[np.ndarray]) -> None:
        """Add to each visit's velocity as much of the structures' own patterns as gives them the close-up's volumes."""
        each = np.transpose([self._growth(pattern[self._box]) for pattern in self._patterns])
        for velocity, wanted in zip(velocities, self._wanted, strict=True):
            amounts = np.linalg.solve(each, wanted - self._growth(velocity[self._box]))
            velocity += np.tensordot(amounts, self._patterns, 1)
