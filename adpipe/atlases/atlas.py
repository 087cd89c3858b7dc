"""Named regions on the grid of the maps."""

from collections.abc import Mapping
from functools import cache, cached_property

import numpy as np
from scipy import ndimage, sparse

from adpipe.atlases.template import MAP_GRID, load_atlas, region_names
from adpipe.geometry.sampling import resample
from adpipe.geometry.volume import Volume


class Atlas:
    """A label image in MNI space, on any grid, with a name for each of its values."""

    def __init__(self, labels: Volume, names: Mapping[int, str]) -> None:
        self.labels, self.names = resample(labels, MAP_GRID, nearest=True).data, dict(names)

    @cached_property
    def _members(self) -> sparse.csr_array:
        voxels = [np.flatnonzero(self.labels == label) for label in self.names]
        starts = np.cumsum([0, *map(len, voxels)])
        return sparse.csr_array((np.ones(starts[-1]), np.concatenate(voxels), starts), (len(voxels), self.labels.size))

    @cached_property
    def _nearest(self) -> np.ndarray:
        voxels = ndimage.distance_transform_edt(self.labels == 0, return_distances=False, return_indices=True)
        return self.labels[tuple(voxels)]

    def sums(self, volume: Volume) -> np.ndarray:
        """Integrate a map on the 2 mm grid over each region: millilitres of tissue, for modulated grey matter."""
        return self._members @ volume.data.ravel() * MAP_GRID.voxel_ml

    def regions_at(self, voxels: np.ndarray) -> list[str]:
        """Name the region at, or nearest to, each of the (n, 3) voxels of the 2 mm grid."""
        return [self.names[label] for label in self._nearest[tuple(voxels.T)]]


@cache
def cerebra() -> Atlas:
    """Load the bundled CerebrA atlas."""
    return Atlas(load_atlas(), region_names())
