"""Every region on the scan's own grid. The warped atlas only votes; the person's own folds decide the borders."""

import numpy as np
from scipy import sparse

from adpipe.atlases.regions import (
    CORTEX,
    FLUID,
    GREY,
    WHITE,
    is_cortex,
    template_grey_regions,
    template_regions,
)
from adpipe.atlases.template import STRUCTURES, load_temporal_lobes
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.sampling import downsample, sample
from adpipe.geometry.volume import Volume, bounding_box
from adpipe.imaging.ribbon import LEAST_GREY, Ribbon, sharpened

_PATCH_MM = 3.0  # About the warp's own detail.
_ROUNDS = 15  # Votes then spread about 6 mm along the surface.
_TOUCHING_MM = 2.3  # Roots of neighbouring columns on one bank lie within about two voxels.
_EDGE, _EDGE_WIDTH = 0.8, 0.4
"""The cortex ends where it is this grey, against the greyest nearby. At a half, it would take in the meninges and the
white matter's ramp, which surface-based tools leave out."""
_SHARPENING = (1.5, 4.0)  # Sigma in mm, and amount. It only orders the voxels, so that blurred sulci open first.
_VENTRICLES_MM = 30  # The fourth ventricle ends within this of the hippocampi.
_CORTEX_IDS = np.array(sorted(CORTEX.values()), "i2")


def _patches(ribbon: Ribbon) -> np.ndarray:
    """Number the roots that are close together and face one way alike. The banks of a sulcus face opposite ways."""
    axis = np.abs(ribbon.normals).argmax(1)
    facing = 2 * axis + (np.take_along_axis(ribbon.normals, axis[:, None], 1)[:, 0] > 0)
    cells = (ribbon.roots_mm / _PATCH_MM).astype(int)
    return np.unique(np.ravel_multi_index((*cells.T, facing), (*(cells.max(0) + 1), 6)), return_inverse=True)[1]


def _along_surface(ribbon: Ribbon, patches: np.ndarray, spacing_mm: float) -> sparse.csr_array:
    """Make the matrix that averages each patch with those that it touches on its own bank."""
    columns, pairs = ribbon.columns.ravel(), []
    voxels = np.flatnonzero(columns >= 0)
    for stride in np.array(ribbon.columns.strides) // columns.itemsize:
        own, other = columns[voxels], columns[voxels + stride]
        differ = (other >= 0) & (patches[own] != patches[other])
        pairs.append((own[differ], other[differ]))
    own, other = np.concatenate(pairs, axis=1)
    gaps_mm = ribbon.roots_mm.take(own, 0) - ribbon.roots_mm.take(other, 0)
    touching = np.einsum("ij,ij->i", gaps_mm, gaps_mm) < (_TOUCHING_MM * spacing_mm) ** 2
    touching &= np.einsum("ij,ij->i", ribbon.normals.take(own, 0), ribbon.normals.take(other, 0)) > 0
    size = patches.max() + 1
    links = sparse.csr_array(
        (np.ones(touching.sum(), "f4"), (patches[own[touching]], patches[other[touching]])), (size, size)
    )
    links = links + links.T + sparse.diags_array(np.full(size, 0.5, "f4"))
    return sparse.csr_array(sparse.diags_array(1 / links.sum(1)) @ links)


def follow_folds(
    ribbon: Ribbon, voxels: np.ndarray, labels: np.ndarray, grey: np.ndarray, spacing_mm: float
) -> np.ndarray:
    """Give all the cortex of a column one label: that for which most grey matter nearby on its own bank votes.

    ``voxels`` are flat indices, with the atlas's ``labels`` and the ``grey`` fractions there.
    """
    roots = ribbon.columns.ravel()[voxels]
    voting, patches = is_cortex(labels) & (roots >= 0), _patches(ribbon)
    voters, average = patches[roots[voting]], _along_surface(ribbon, patches, spacing_mm)
    choices = np.searchsorted(_CORTEX_IDS, labels[voting])
    votes = sparse.coo_array((grey[voting], (voters, choices)), (average.shape[0], len(_CORTEX_IDS))).toarray()
    votes /= votes.sum(1, keepdims=True) + 1e-6
    for _ in range(_ROUNDS):
        votes = average @ votes
    followed = labels.copy()
    followed[voting] = _CORTEX_IDS[votes.argmax(1)][voters]
    return followed


def _fullest(labels: np.ndarray, shares: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """Keep, of each label, as many voxels as its shares add up to: those of most merit. The others become zero."""
    order, kept = np.argsort(labels, kind="stable"), np.zeros_like(labels)
    for members in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        if count := round(float(shares[members].sum(dtype="f8"))):
            kept[members[np.argpartition(-merit[members], count - 1)[:count]]] = labels[members[0]]
    return kept


def _greyest_nearby(gm: Volume) -> Volume:
    """Estimate the height of the ribbon's crest. Thin or myelinated cortex, such as the visual, never reaches 1."""
    cubed = gm.data * gm.data * gm.data
    fourth, third = (downsample(gm.with_data(power), 4, 4) for power in (cubed * gm.data, cubed))
    return fourth.with_data(np.maximum(fourth.data / (third.data + 1e-6), 0.5))


def _add_small_ventricles(regions: Volume, fluid: np.ndarray, structures: Volume, to_template: Displacement) -> None:
    """Label the fluid of the third and fourth ventricles and the temporal horns, in place."""
    near, box = np.zeros(fluid.shape, bool), bounding_box(structures.data > 0, _VENTRICLES_MM / regions.grid.spacing_mm)
    near[box] = (fluid[box] > 0.5) & (regions.data[box] == 0)
    template_mm = to_template(regions.grid.centres_mm(np.flatnonzero(near)))
    labels = sample(template_regions(), template_mm, nearest=True, fill=0)
    in_horn = sample(load_temporal_lobes(), template_mm, nearest=True, fill=0)[:, 3] > 0.5
    left, right = (FLUID[f"{side} inferior lateral ventricle"] for side in ("left", "right"))
    small = np.isin(labels, [left, right, FLUID["third ventricle"], FLUID["fourth ventricle"]])
    regions.data[near] = np.where(in_horn, np.where(template_mm[:, 0] < 0, left, right), labels * small)


def parcellate(gm: Volume, wm: Volume, structures: Volume, ribbon: Ribbon, to_template: Displacement) -> Volume:
    """Label each voxel of the brain with one of `REGIONS`. ``structures`` stand as they are given."""
    voxels = np.flatnonzero((gm.data + wm.data > LEAST_GREY) & (structures.data == 0))
    grey, white = gm.data.ravel()[voxels], wm.data.ravel()[voxels]
    points_mm = gm.grid.centres_mm(voxels)
    template_mm = to_template(points_mm)
    exact = sample(template_regions(), template_mm, nearest=True, fill=0)
    nearest = sample(template_grey_regions(), template_mm, nearest=True, fill=0)

    some = np.flatnonzero((grey > LEAST_GREY) & (nearest > 0) & ~np.isin(nearest, list(STRUCTURES.values())))
    labels = follow_folds(ribbon, voxels[some], nearest[some], grey[some], gm.grid.spacing_mm.mean())
    crest = sample(_greyest_nearby(gm), points_mm[some])
    edged = np.clip((grey[some] / crest - _EDGE) / _EDGE_WIDTH + 0.5, 0, 1)
    crisp = sharpened(gm, *_SHARPENING).ravel()[voxels[some]] / crest
    cortical = is_cortex(labels)
    found = np.zeros(len(voxels), "i2")
    found[some] = _fullest(labels, np.where(cortical, edged, grey[some]), np.where(cortical, crisp, grey[some]))

    rest = (found == 0) & (grey + white > 0.5)
    left = template_mm[:, 0] < 0
    cerebral = np.where(left, WHITE["left cerebral white matter"], WHITE["right cerebral white matter"])
    cerebellar = np.where(left, WHITE["left cerebellum white matter"], WHITE["right cerebellum white matter"])
    in_cerebellum = np.isin(nearest, [GREY["left cerebellum gray matter"], GREY["right cerebellum gray matter"]])
    is_white = rest & (white > 1 - grey - white)
    found[is_white] = np.where(in_cerebellum, cerebellar, cerebral)[is_white]
    whole = rest & np.isin(
        exact, [*WHITE.values(), GREY["left ventral diencephalon"], GREY["right ventral diencephalon"]]
    )
    found[whole] = exact[whole]
    regions = structures.data.astype("i2")
    regions.ravel()[voxels] = found
    _add_small_ventricles(structures.with_data(regions), 1 - gm.data - wm.data, structures, to_template)
    return structures.with_data(regions)
