"""The volume of the brain, and of any labelled region, at each visit against the person's own mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from adpipe.errors import PairError
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.sampling import inside, sample
from adpipe.geometry.volume import Volume, bounding_box, move
from adpipe.imaging.atrophy import deblur
from adpipe.imaging.series import Series


@dataclass(frozen=True)
class Growth:
    """How each point of a series' common space moves and swells. Changes are 100 times a log ratio of volumes."""

    series: Series
    flows: Sequence[Displacement]
    """From the common space to where each point lies at each visit."""
    log_jacobians: Sequence[Volume]
    """Of the flows."""

    @classmethod
    def from_velocities(cls, series: Series, velocities: Sequence[Displacement]) -> "Growth":
        """Raises `PairError` if a flow folds."""
        flows = [velocity.exponential() for velocity in velocities]
        log_jacobians = []
        for flow in flows:
            jacobian = flow.jacobian()
            if not jacobian.data[series.region].min() > 0:
                raise PairError("their registration folds, so it cannot be trusted. Look at the scans for artefacts.")
            log_jacobians.append(jacobian.with_data(deblur(np.log(np.maximum(jacobian.data, 0.01)))))
        return cls(series, flows, log_jacobians)

    def origins_mm(self, scan_mm: np.ndarray, visit: int) -> np.ndarray:
        """The points of the common space that lie at (n, 3) points of one visit's scan."""
        moved_mm = origins_mm = self.series.visits[visit].in_common(scan_mm)
        for _ in range(2):  # The flow is small and smooth, so this fixed point is its inverse.
            origins_mm = moved_mm - sample(self.flows[visit], origins_mm)
        return origins_mm

    def brain_pct(self) -> np.ndarray:
        """(visits,) changes of grey and white matter together, summing to zero. No visit's labels are involved."""
        return _about_mean([np.exp(own.data[self.series.brain]).mean(dtype="f8") for own in self.log_jacobians])

    def regions_pct(
        self, labels: Volume, regions: Mapping[str, Sequence[int]], visit: int = 0
    ) -> dict[str, np.ndarray]:
        """(visits,) changes of each region, summing to zero. NaN for a region that is absent or mostly unmeasured.

        Parameters
        ----------
        labels
            Any map of non-negative whole numbers, in the space of one visit's scan.
        regions
            For each name, the labels that make up the region. Regions may overlap.
        visit
            Whose scan the labels were drawn on.
        """
        wanted = np.unique([label for region in regions.values() for label in region])
        voxels = np.argwhere(np.isin(labels.data, wanted))
        groups = np.searchsorted(wanted, labels.data[tuple(voxels.T)])
        points_mm = self.origins_mm(move(labels.grid.affine, voxels.astype("f4")), visit)
        measured = sample(Volume(self.series.region, self.series.grid), points_mm, nearest=True, fill=0)
        drawn = sample(self.log_jacobians[visit], points_mm)
        sizes = np.array(
            [
                np.bincount(groups, measured * np.exp(sample(own, points_mm) - drawn), len(wanted))
                for own in self.log_jacobians
            ]
        )
        counts = np.bincount(groups, minlength=len(wanted))
        changes = {}
        for name, region in regions.items():
            members = np.isin(wanted, region)
            size = sizes[:, members].sum(1)
            changes[name] = (
                _about_mean(size) if size[visit] > 0.5 * counts[members].sum() else np.full(len(size), np.nan)
            )
        return changes


def _about_mean(sizes: Sequence[float] | np.ndarray) -> np.ndarray:
    logs = 100 * np.log(sizes)
    return logs - logs.mean()


def soft_masks(series: Series, labels: Volume, regions: Sequence[Sequence[int]], visit: int = 0) -> list[np.ndarray]:
    """The share of each voxel of the series' grid in each region of ``labels``, drawn on one visit's scan."""
    scan_mm = series.visits[visit].in_scan(series.points_mm)
    labelled = labels.data > 0
    near = labels.cropped(bounding_box(labelled, 2)) if labelled.any() else labels
    within = inside(near.grid, scan_mm)
    shares = np.zeros((len(regions), len(scan_mm)), "f4")
    masks = near.with_data(np.stack([np.isin(near.data, region) for region in regions], -1))
    shares[:, within] = sample(masks, scan_mm[within]).T
    return [series.volume(share).data for share in shares]
