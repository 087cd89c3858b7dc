"""Darken the noise that stands for air and bone in a ratio image, such as an MP2RAGE's uniform image."""

from itertools import product

import numpy as np
from scipy import ndimage

from adpipe.geometry.sampling import smooth
from adpipe.geometry.volume import Volume

CORNER_VOXELS = 8
DARK = 0.2
"""Of the brightest tissue. Air in a magnitude image stays far below this, and in a ratio image lies near a half."""
ANATOMY_PER_MM = 0.22
"""The most that folds of cortex bend the image, over mid-grey, for each millimetre of voxel."""


def _corners(values: np.ndarray) -> np.ndarray:
    return np.array([values[box] for box in product([slice(CORNER_VOXELS), slice(-CORNER_VOXELS, None)], repeat=3)])


def _roughness(scan: Volume) -> np.ndarray:
    """The local size of second differences along the smoothest axis. An edge has a smooth axis, and noise has none."""
    least = np.full(scan.grid.shape, np.inf, "f4")
    for axis in range(3):
        widths = [(1, 1) if other == axis else (0, 0) for other in range(3)]
        bends = np.pad(np.abs(np.diff(scan.data, 2, axis)), widths, "edge")
        np.minimum(least, smooth(scan.with_data(bends), 0.9 * scan.grid.spacing_mm).data, out=least)
    return least


def _open_air(scan: Volume, air: float) -> np.ndarray:
    """The wide space around the head that is, on average, as bright as ``air``."""
    spacing_mm = scan.grid.spacing_mm
    like_air = scan.with_data(np.abs(smooth(scan, spacing_mm).data / air - 1) < 0.2)
    parts = ndimage.label(smooth(like_air, 2 * spacing_mm).data > 0.95)[0]
    outer = np.isin(parts, np.setdiff1d(_corners(parts), 0))
    return ndimage.binary_dilation(outer, iterations=5, mask=like_air.data)


def without_bright_background(scan: Volume) -> Volume:
    """The scan with air and bone as dark as in an ordinary T1. A scan whose corners are dark is returned as it is."""
    brightest = np.percentile(scan.data[::4, ::4, ::4], 99)
    is_bright = np.median(_corners(scan.data), axis=(1, 2, 3)) > DARK * brightest
    if is_bright.sum() < 5:  # The neck can fill four corners, and defacing can empty two.
        return scan
    roughness = _roughness(scan)
    air, noise = (float(np.median(_corners(values)[is_bright])) for values in (scan.data, roughness))
    anatomy = ANATOMY_PER_MM * air * scan.grid.spacing_mm.min()
    is_noise = roughness > max(0.45 * noise, anatomy)
    if anatomy > 0.7 * noise:  # Averaging has left the noise no rougher than cortex.
        is_noise |= _open_air(scan, air)
    share = np.clip(5 * smooth(scan.with_data(is_noise), 0.8 * scan.grid.spacing_mm).data - 2, 0, 1)
    return scan.with_data((1 - share) * scan.data + share * np.float32(0.06) * (scan.data + np.float32(air)))
