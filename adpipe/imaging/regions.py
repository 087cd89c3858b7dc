"""What a scan's tissue maps yield region by region: the parcellation, its volumes, and cortical thickness."""

from dataclasses import dataclass

import numpy as np

from adpipe.atlases.regions import (
    CORTEX,
    FLUID,
    GREY,
    REGIONS,
    is_cortex,
    label_volumes_ml,
    template_grey_regions,
    template_regions,
)
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.sampling import resample
from adpipe.geometry.volume import Grid, Volume, bounding_box, move
from adpipe.imaging.conditioning import as_conditioned, onto
from adpipe.imaging.parcellation import parcellate
from adpipe.imaging.ribbon import Ribbon, find_ribbon
from adpipe.imaging.thickness import MAX_VOXEL_MM, column_thickness_mm, column_weights, thickness_map

ALGORITHM_VERSION = 2
_RIM_VOXELS = 3  # The ribbon's stencils reach two voxels.
_LEAST_AGREEMENT = 0.25  # Any protocol shares over half its voxels with ours; another space or side, next to none.


@dataclass(frozen=True)
class Regions:
    """One scan's regions, by the names in `REGIONS`."""

    labels: Volume
    """On the scan's own grid."""
    volumes_ml: dict[str, float]
    thickness: Volume | None
    """On the map grid, in millimetres. None where the voxels are too coarse."""
    thickness_mm: dict[str, float]
    notes: dict[str, str]
    """Why something is missing, as columns of subjects.tsv."""


def preload() -> None:
    """Read the atlas once, before worker processes fork. Nothing here starts a thread."""
    template_regions()
    template_grey_regions()


def _working_copies(*volumes: Volume) -> list[Volume]:
    """Crop to the tissue of the first two, in the voxels that the segmentation worked on, with an empty rim."""
    box = bounding_box((volumes[0].data > 0) | (volumes[1].data > 0))
    copies = [as_conditioned(volume.cropped(box)) for volume in volumes]
    grid = copies[0].grid.cropped(tuple(slice(-_RIM_VOXELS, size + _RIM_VOXELS) for size in copies[0].grid.shape))
    return [Volume(np.pad(copy.data, _RIM_VOXELS), grid) for copy in copies]


def with_own_labels(labels: Volume, own: Volume, held: list[int]) -> Volume | None:
    """Replace the ``held`` regions by a user's, from any grid of the scan's space. None if they lie elsewhere."""
    theirs = resample(own, labels.grid, nearest=True, fill=0).data
    given, replaced = np.isin(theirs, held), np.isin(labels.data, held)
    if not np.count_nonzero(given & (theirs == labels.data)) > _LEAST_AGREEMENT * min(given.sum(), replaced.sum()):
        return None
    return labels.with_data(np.where(given, theirs, labels.data * ~replaced).astype(labels.data.dtype))


def _too_coarse(grid: Grid) -> str:
    if grid.spacing_mm.max() <= MAX_VOXEL_MM:
        return ""
    size = " x ".join(f"{step:.2g}" for step in grid.spacing_mm)
    return f"No thickness: voxels of {size} mm are too coarse to show the cortex. It needs {MAX_VOXEL_MM} mm or finer."


def _thickness(
    gm: Volume, wm: Volume, ribbon: Ribbon, labels: Volume, to_template: Displacement
) -> tuple[Volume, dict[str, float]]:
    """Make the map, and each region's mean over the white matter's surface: a column counts once, however tall."""
    voxels = np.flatnonzero(is_cortex(labels.data) & (ribbon.columns >= 0))
    ids, roots = labels.data.ravel()[voxels], ribbon.columns.ravel()[voxels]
    at_roots = column_thickness_mm(gm, wm, ribbon)
    values, weights = at_roots[roots], column_weights(wm, ribbon, at_roots)[roots] / np.bincount(roots)[roots]
    totals, areas = (np.bincount(ids, each, max(CORTEX.values()) + 1) for each in (values * weights, weights))
    means = {name: float(totals[label] / areas[label]) for name, label in CORTEX.items() if areas[label]}
    template_mm = to_template(move(gm.grid.affine, ribbon.roots_mm / gm.grid.spacing_mm))[roots]
    return thickness_map(template_mm, values, weights), means


def measure_regions(
    gm: Volume, wm: Volume, structures: Volume, scan_to_template: Displacement, own_labels: Volume | None = None
) -> Regions:
    """Parcellate a segmented scan, and measure each region.

    ``gm``, ``wm`` and ``structures`` are on the scan's grid. ``own_labels``, in FreeSurfer's ids, replaces each grey
    region and ventricle that it holds. Their volumes are counted on its own grid, so resampling cannot alter them.
    """
    scan_grid, notes = gm.grid, dict[str, str]()
    gm, wm, structures = _working_copies(gm, wm, structures)
    ribbon = find_ribbon(gm, wm)
    found = parcellate(gm, wm, structures, ribbon, scan_to_template)
    labels = onto(found, scan_grid)
    volumes_ml = label_volumes_ml(found)
    if own_labels is not None:
        held = {name: ml for name, ml in label_volumes_ml(own_labels).items() if ml and name in GREY | FLUID}
        if merged := with_own_labels(labels, own_labels, [REGIONS[name] for name in held]):
            labels, found = merged, resample(merged, found.grid, nearest=True, fill=0)
            volumes_ml = label_volumes_ml(labels)
        else:
            notes["labels_note"] = (
                "Your labels do not lie on this scan's regions, so seg-regions_dseg lacks them, though the volumes are "
                "theirs. Check that they are this scan's, in its space, with FreeSurfer's ids."
            )
        volumes_ml |= held
    if reason := _too_coarse(scan_grid):
        return Regions(labels, volumes_ml, None, {}, notes | {"thickness_note": reason})

    return Regions(labels, volumes_ml, *_thickness(gm, wm, ribbon, found, scan_to_template), notes)
