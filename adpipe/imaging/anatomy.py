"""Everything that one scan yields: tissue maps, structures, volumes and its warp to the template."""

from dataclasses import asdict, dataclass

import numpy as np

from adpipe.atlases import template
from adpipe.atlases.template import MAP_GRID, structure_volumes_ml
from adpipe.config.imaging import SegmentationConfig
from adpipe.errors import ScanError
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.sampling import resample, sample, without_shear
from adpipe.geometry.volume import Grid, Volume, box_grid, move
from adpipe.imaging.conditioning import onto
from adpipe.imaging.partial_volume import CSF, GM, OUTSIDE, WM
from adpipe.imaging.quality import assess, require_plausible, require_usable
from adpipe.imaging.segmentation import (
    LEAST_MASKED,
    Cranium,
    final_fractions,
    find_cranium,
    fine_warp,
    template_cavity,
    template_channels,
)
from adpipe.imaging.structures import label_structures, ventricle_priors
from adpipe.imaging.survey import Survey
from adpipe.imaging.unified import smoothed_priors

ALGORITHM_VERSION = 3
TRANSFORM_GRID = box_grid(np.array([-90, -126, -78]), np.array([90, 92, 102]), 2)
"""Holds the voxel centres of the map grid, and the whole template head."""


@dataclass(frozen=True)
class Anatomy:
    """The first six volumes are on the scan's own grid, and the warped ones on the map grid."""

    gm: Volume
    wm: Volume
    csf: Volume
    brain_mask: Volume
    structures: Volume
    brain: Volume
    """Stripped and free of shading, with white matter at 1."""
    gm_warped: Volume
    gm_modulated: Volume
    brain_warped: Volume
    template_to_scan: Displacement
    scan_to_template: Displacement
    survey: dict[str, np.ndarray]
    """The arrays of a `Survey`, so that a later visit can be added without segmenting this one again."""
    measures: dict[str, float | str]


def preload() -> None:
    """Read the template once, before worker processes fork. Nothing here starts a thread."""
    for load in (template.load_alignment_target, template.load_atlas, template.load_head):
        load()
    for derive in (smoothed_priors, template_cavity, template_channels, ventricle_priors, template.load_temporal_lobes):
        derive()


def _apply_mask(mask: Volume, cranium: Cranium, fractions: np.ndarray) -> np.ndarray:
    """Which points the user's mask holds. Grey and white matter outside it are removed from ``fractions``."""
    kept = sample(mask, move(cranium.to_scan, cranium.points_mm), nearest=True, fill=0) > 0
    tissue = fractions[:, GM] + fractions[:, WM]
    share = tissue[kept].sum() / tissue.sum()
    if share < LEAST_MASKED:
        raise ScanError(
            f"The mask holds only {share:.0%} of the brain in the scan. Give this scan's own whole-brain mask, "
            "in the same world space, or leave the mask out."
        )
    fractions[~kept, OUTSIDE] += tissue[~kept]
    fractions[~kept, :CSF] = 0
    return kept


def _transforms(warp: Displacement, to_scan: np.ndarray, scan_grid: Grid) -> tuple[Displacement, Displacement]:
    """Template to scan and back, the affine included, to 1/128 mm so that they compress."""
    origins_mm = move(to_scan, warp.origins_mm(TRANSFORM_GRID.points_mm()))
    forth = Displacement.leading_to(origins_mm, TRANSFORM_GRID).unfolded(0.02)
    if not forth.jacobian().data.min() > 0:
        raise ScanError(
            "The warp to the template folds, so its maps cannot be trusted. Look at the scan for artefacts."
        )
    view = scan_grid.enclosing(2)
    back = Displacement.leading_to(warp(move(np.linalg.inv(to_scan), view.points_mm())), view)
    return Displacement(np.rint(forth.data * 128) / 128, forth.grid), Displacement(np.rint(back.data * 128) / 128, view)


def _volumes(cranium: Cranium, fractions: np.ndarray, structures: Volume) -> dict[str, float | str]:
    gm_ml, wm_ml = (float(fractions[:, tissue].sum(dtype="f8")) * cranium.voxel_ml for tissue in (GM, WM))
    tiv_ml = cranium.tiv_ml
    tiv_method, csf_ml = "skull" if cranium.shows_skull else "template scaling", tiv_ml - gm_ml - wm_ml
    outside = np.maximum(fractions[:, GM] + fractions[:, WM] - sample(cranium.cavity, cranium.points_mm), 0)
    require_plausible(gm_ml=gm_ml, wm_ml=wm_ml, tiv_ml=tiv_ml, outside_ml=float(outside.sum()) * cranium.voxel_ml)
    sizes = structure_volumes_ml(structures)
    return {"tiv_ml": tiv_ml, "tiv_method": tiv_method, "gm_ml": gm_ml, "wm_ml": wm_ml, "csf_ml": csf_ml, **sizes}


def analyse_scan(scan: Volume, mask: Volume | None, config: SegmentationConfig) -> Anatomy:
    """Segment and normalise a whole head or a stripped brain. ``mask`` replaces the computed brain mask."""
    cranium = find_cranium(scan, bias_cutoff_mm=config.bias_cutoff_mm)
    quality = assess(cranium)
    require_usable(quality)
    warp = fine_warp(cranium)
    template_mm = warp(cranium.points_mm)
    fractions, in_brain = final_fractions(cranium, template_mm)
    if mask is not None:
        in_brain = _apply_mask(mask, cranium, fractions)

    def native(values: np.ndarray) -> Volume:
        return onto(cranium.volume(values).moved(cranium.to_scan), scan.grid)

    gm, wm, csf = (native(fractions[:, tissue]) for tissue in (GM, WM, CSF))
    structures = native(label_structures(cranium, warp, template_mm, fractions) * in_brain)
    brain = native(cranium.intensities * in_brain / np.float32(cranium.levels.wm))
    template_to_scan, scan_to_template = _transforms(warp, cranium.to_scan, scan.grid)
    gm_warped = template_to_scan.pull(gm, MAP_GRID, fill=0)
    return Anatomy(
        gm=gm,
        wm=wm,
        csf=csf,
        brain_mask=native(in_brain)
        if mask is None
        else resample(mask.with_data(mask.data > 0), scan.grid, nearest=True, fill=0),
        structures=structures,
        brain=without_shear(brain),
        gm_warped=gm_warped,
        gm_modulated=gm_warped.with_data(gm_warped.data * resample(template_to_scan.jacobian(), MAP_GRID).data),
        brain_warped=template_to_scan.pull(brain, MAP_GRID, fill=0),
        template_to_scan=template_to_scan,
        scan_to_template=scan_to_template,
        survey=Survey.of(cranium, quality).arrays(),
        measures={"quality": quality.overall, **asdict(quality), **_volumes(cranium, fractions, structures)},
    )
