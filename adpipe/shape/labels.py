"""From a segmentation to a clean, checked surface of one structure."""

import numpy as np
from nibabel.affines import apply_affine
from scipy import ndimage
from skimage.measure import marching_cubes

from adpipe.atlases.template import STRUCTURES
from adpipe.errors import ScanError
from adpipe.geometry.mesh import Mesh
from adpipe.geometry.volume import Volume, bounding_box, box_grid

PLAUSIBLE_ML = {"hippocampus": (0.8, 8.0), "amygdala": (0.25, 4.0)}
"""Wide enough for severe atrophy and for any labelling protocol."""

MAX_VOXEL_MM = 6.0  # An amygdala would be only two or three such voxels across.
_BRIDGED_GAP_MM = 2.5  # A voxel or two, as where a segmentation loses a thin stretch of the tail.


def _main_body(label: Volume, name: str) -> np.ndarray:
    """The largest piece, with any sizeable piece that only a thin gap parts from it. The rest are stray islands."""
    pieces = ndimage.label(label.data, np.ones((3, 3, 3)))[0]
    sizes, spacing_mm = np.bincount(pieces[label.data]), label.grid.spacing_mm
    reach_mm = _BRIDGED_GAP_MM + spacing_mm.max()
    around = pieces[bounding_box(pieces == sizes.argmax(), reach_mm / spacing_mm)]
    near = np.unique(around[ndimage.distance_transform_edt(around != sizes.argmax(), spacing_mm) < reach_mm])
    kept = near[sizes[near] >= 0.05 * sizes.max()]
    if (share := sizes[kept].sum() / sizes.sum()) < 0.6:
        raise ScanError(f"{name} is scattered: its main piece holds only {share:.0%} of the label")
    return np.isin(pieces, kept)


def clean_structure(labels: Volume, name: str) -> Volume:
    """One structure's mask, cropped, without islands or holes. Raises `ScanError` if it cannot be trusted."""
    if (voxel_mm := labels.grid.spacing_mm.max()) > MAX_VOXEL_MM:
        raise ScanError(f"its voxels are {voxel_mm:.1f} mm long, past the limit of {MAX_VOXEL_MM:g} mm")
    mask = labels.data == STRUCTURES[name]
    if not mask.any():
        raise ScanError(f"{name} is missing: no voxel has FreeSurfer's id {STRUCTURES[name]}")
    # With this margin, only the edge of the image itself can touch the structure.
    label = labels.with_data(mask).cropped(bounding_box(mask, 1))
    label = label.with_data(_main_body(label, name))
    label = label.cropped(bounding_box(label.data, 1))
    body = ndimage.binary_fill_holes(label.data)
    if body.sum() > body[1:-1, 1:-1, 1:-1].sum():
        raise ScanError(f"{name} is cut by the edge of the field of view")
    volume_ml, (least, most) = body.sum() * label.grid.voxel_ml, PLAUSIBLE_ML[name.split("_")[0]]
    if not least <= volume_ml <= most:
        raise ScanError(f"{name} has an implausible volume of {volume_ml:.2f} ml, outside {least} to {most} ml")
    return label.with_data(body)


def mask_surface(mask: Volume, *, blur_mm: float = 0.8, spacing_mm: float = 1.0) -> Mesh:
    """A smooth surface that encloses the mask's volume, whatever the size and order of its voxels."""
    inside_mm = apply_affine(mask.grid.affine, np.argwhere(mask.data))
    # The lattice hangs on the centre of mass, so that it does not depend on how the voxels are stored.
    centre_mm = inside_mm.mean(axis=0)
    reach_mm = (
        np.ceil((abs(inside_mm - centre_mm).max(axis=0) + mask.grid.spacing_mm.max() + 2) / spacing_mm) * spacing_mm
    )
    grid = box_grid(centre_mm - reach_mm, centre_mm + reach_mm, spacing_mm)
    to_mask = np.linalg.inv(mask.grid.affine) @ grid.affine
    density = ndimage.affine_transform(mask.data.astype("f4"), to_mask, output_shape=grid.shape, order=1)
    density = ndimage.gaussian_filter(density, blur_mm / spacing_mm, mode="constant")
    # Blurring shrinks a convex shape at level one half. This level gives the volume back.
    level = np.quantile(density, 1 - len(inside_mm) * mask.grid.voxel_ml / (density.size * grid.voxel_ml))
    vertices, faces, *_ = marching_cubes(np.pad(density, 1), level, gradient_direction="ascent", allow_degenerate=False)
    return Mesh(vertices.astype(float) - 1, faces).moved(grid.affine)
