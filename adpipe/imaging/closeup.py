"""A second, suppler fit around the hippocampi and amygdalae.

They are small and have faint edges, so their volume follows the stiffness as much as the scans: tissue that shears past
one, or shrinks beside it, passes for its own loss. So does a ghost of 1%. Over the whole brain a supple fit would be
noisy and slow to solve. Here it costs a tenth as much.
"""

from collections.abc import Sequence

import numpy as np
from nibabel.affines import from_matvec

from adpipe.geometry.sampling import sample, smooth
from adpipe.geometry.volume import Volume, bounding_box, box_grid
from adpipe.imaging.atrophy import Patterns
from adpipe.imaging.gauss_newton import Fit, balanced
from adpipe.imaging.linearised import Linearised
from adpipe.imaging.series import SPACING_MM, Series, average

STIFFNESS, ITERATIONS = 0.1, 20
"""Stiffer misreads a sheared hippocampus by a fifth. Suppler adds more noise than it removes bias."""
MARGIN_MM = 18
"""Holds the edges that place the structures: the temporal horn, the collateral sulcus and the cisterns."""
FADE_MM, NEAR = 3, 0.15
"""The close-up counts in full where the structures, blurred this much, reach this share: to about 3 mm from them."""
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
    """The fit of a whole brain and its ``velocities``, refined around a soft mask of some ``structures``."""

    def __init__(self, whole: Fit, velocities: Sequence[np.ndarray], structures: np.ndarray) -> None:
        self._box = box = bounding_box(structures > 0, round(MARGIN_MM / SPACING_MM))
        series, rows = whole.series.cropped(box), range(len(whole.solved))
        kept = whole.series.volume(np.arange(len(whole.series.voxels))).data[box][series.region]
        patterns = Patterns(whole.model.patterns[(slice(None), *box)].copy(), whole.model.thickening[box].copy())
        model = Linearised(series, whole.model.mean[kept], patterns, ghost_terms(series))
        fit, stiff = Fit(series, STIFFNESS), [whole.elastic_part(row)[box].copy() for row in rows]
        fit.coefficients[:], fit.residuals = [fit.basis.analyse(own) for own in stiff], whole.residuals[:, kept]
        # The free terms stay as the whole brain set them, and only what they lack here is fitted.
        fit.improve(model, fit.residuals + [model.shift(own) for own in stiff], ITERATIONS)
        changes = balanced([fit.elastic_part(row) - stiff[row] + fit.atrophy(row) for row in rows])
        self._velocities = [velocity[box] + change for velocity, change in zip(velocities, changes, strict=True)]
        self._weight = np.minimum(smooth(Volume(structures[box], series.grid), FADE_MM).data / NEAR, 1)[..., None]

    def blend_into(self, velocities: Sequence[np.ndarray]) -> None:
        """Put the close-up in its place in each visit's velocity over the whole brain."""
        for velocity, close in zip(velocities, self._velocities, strict=True):
            velocity[self._box] += self._weight * (close - velocity[self._box])
