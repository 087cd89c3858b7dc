"""Bring a scan, however it was saved, to one voxel order and intensity convention."""

import numpy as np
from nibabel import orientations
from nibabel.affines import from_matvec

from adpipe.errors import ScanError
from adpipe.geometry.volume import Grid, Volume, bounding_box, contiguous
from adpipe.imaging.background import without_bright_background

_RAS = orientations.axcodes2ornt("RAS")
MIN_EXTENT_MM = 60
MAX_SPACING_MM = 6.5
MARGIN_MM = 12


def _reordered(scan: Volume, order: np.ndarray) -> Volume:
    data = contiguous(orientations.apply_orientation(scan.data, order))
    return Volume(data, Grid(data.shape, scan.grid.affine @ orientations.inv_ornt_aff(order, scan.grid.shape)))


def _with_zero_background(values: np.ndarray) -> np.ndarray:
    """Shift and clip so that no signal is zero, a masked-out voxel is exactly zero, and no voxel is absurdly hot."""
    some = values[::2, ::2, ::2]
    levels, counts = np.unique(some, return_counts=True)
    if len(levels) < 16:
        raise ScanError(
            f"The volume is empty, or a mask or label map: it holds {len(levels)} value(s). Give the T1 scan."
        )
    blank = levels[counts.argmax()] if counts.max() > 0.25 * some.size else levels[0]
    darkest, low, middle, high = np.percentile(some[some != blank], [0.2, 5, 50, 99.5])
    if blank >= levels[-1] or blank < min(0, 2 * darkest - middle):  # Padding, by a number far from any signal.
        floor = min(darkest, 0)
    else:  # A standardised, stripped brain has its blank in the middle of its values.
        floor = darkest if blank > low else blank
    return np.where(
        values == blank, np.float32(0), np.clip(values - np.float32(floor), 0, np.float32(1.5 * (high - floor)))
    )


def _no_finer_than_needed(scan: Volume) -> Volume:
    """Average blocks of voxels under 0.7 mm: they add noise and cost, and the template has no such detail."""
    block = np.maximum(np.floor(1.4 / scan.grid.spacing_mm - 1e-3), 1).astype(int)
    block = np.minimum(block, np.maximum(np.round(1 / scan.grid.spacing_mm), 1).astype(int))
    if (block == 1).all():
        return scan
    nx, ny, nz = scan.grid.shape // block
    data = scan.data[: nx * block[0], : ny * block[1], : nz * block[2]]
    data = data.reshape(nx, block[0], ny, block[1], nz, block[2]).mean(1).mean(2).mean(3)
    return Volume(data, Grid(data.shape, scan.grid.affine @ from_matvec(np.eye(3) * block, (block - 1) / 2)))


def _with_margin(scan: Volume) -> Volume:
    """Give a masked scan a standard blank margin: a stripped brain may come cropped tight, or in a vast grid."""
    faces = [np.take(scan.data, end, axis) for axis in range(3) for end in (0, -1)]
    if max(np.mean(face > 0) for face in faces) > 0.15:
        return scan
    scan = scan.cropped(bounding_box(scan.data > 0))
    margins = np.ceil(MARGIN_MM / scan.grid.spacing_mm).astype(int)
    data = np.pad(scan.data, np.column_stack([margins, margins]))
    return Volume(data, Grid(data.shape, scan.grid.affine @ from_matvec(np.eye(3), -margins)))


def condition(scan: Volume) -> Volume:
    """The same head in the same world space: RAS voxel order, dark air, values from zero, voxels of 0.7 mm or more."""
    spacing_mm = scan.grid.spacing_mm
    extent_mm = spacing_mm * scan.grid.shape
    if extent_mm.min() < MIN_EXTENT_MM or spacing_mm.max() > MAX_SPACING_MM:
        raise ScanError(
            f"The volume spans {extent_mm.round().tolist()} mm in voxels of {spacing_mm.round(2).tolist()} mm, which "
            "cannot show a whole brain. Give a three-dimensional T1 of the head, or correct the header's voxel size."
        )
    scan = _reordered(scan, orientations.io_orientation(scan.grid.affine))
    scan = without_bright_background(scan.with_data(_with_zero_background(scan.data)))
    return _with_margin(_no_finer_than_needed(scan))


def as_conditioned(result: Volume) -> Volume:
    """Undo `onto`: a result in RAS voxel order, and in the blocks that `condition` made of fine voxels."""
    return _no_finer_than_needed(_reordered(result, orientations.io_orientation(result.grid.affine)))


def onto(result: Volume, grid: Grid) -> Volume:
    """Undo `condition` and any crop: a result on the scan's own grid, with zero where it has no voxels."""
    result = _reordered(result, orientations.ornt_transform(_RAS, orientations.io_orientation(grid.affine)))
    to_grid = np.linalg.inv(grid.affine) @ result.grid.affine
    data, box = result.data, []
    for axis, size in enumerate(grid.shape):
        nearest = np.rint((np.arange(size) - to_grid[axis, 3]) / to_grid[axis, axis]).astype(int)
        covered = np.flatnonzero((nearest >= 0) & (nearest < data.shape[axis]))
        taken = nearest[covered]
        is_run = (np.diff(taken) == 1).all()  # Unless fine voxels were averaged, a slice will do.
        data = data[(slice(None),) * axis + (slice(taken[0], taken[-1] + 1) if is_run else taken,)]
        box.append(slice(covered[0], covered[-1] + 1))
    whole = np.zeros(grid.shape, data.dtype)
    whole[tuple(box)] = data
    return Volume(whole, grid)
