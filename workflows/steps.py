"""The steps of preprocessing. A new map is one more `Step` here, with the function that it names."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from adpipe.atlases import regions
from adpipe.atlases.template import SPACE, STRUCTURES
from adpipe.config import Config
from adpipe.config.analysis import sources_of
from adpipe.errors import InputError
from adpipe.workflows.step import Feature, Output, Step, after_baseline, pair, series

GM = Feature("gm", "grey matter", "grey-matter map")
DM = Feature("dm", "deformation", "deformation map", is_change=True)
LOG_JACOBIAN = Feature("logjacobian", "volume change", "log-Jacobian map", is_change=True)
THICKNESS = Feature("thickness", "cortical thickness", "thickness map")
MOMENTA = Feature("shape", "shape", "shape features", "vertices")

_MNI = f"space-{SPACE}_res-2"
_ON_MAP_GRID = {"Resolution": "2 mm, 79 x 95 x 79 voxels"}
_PICTURE = {"SkullStripped": True, "Description": "Free of shading, with white matter at 1; stored as bytes"}
_BRAIN = _PICTURE | {"Description": f"{_PICTURE['Description']}. The xfm files apply to this image"}
_HALFWAY = _PICTURE | {"SpatialReference": "orig", "Description": "One visit, moved halfway to the other"}
_FRACTION, _INTENSITY = 1 / 255, 1 / 170  # A byte then reaches 1, and 1.5 times white matter.


def _import(column: str, output: Output) -> Step:
    module = "adpipe.workflows.supplied"
    return Step(column, f"{module}:import_{column}", module, {"copy": output}, columns=(column,), role="import")


SEGMENTATION = Step(
    "segmentation",
    "adpipe.workflows.scans:analyse_scan",
    "adpipe.imaging.anatomy",
    columns=("t1w", "mask"),
    settings=("segmentation",),
    outputs={
        "gm": Output("label-GM_probseg.nii.gz", byte_step=_FRACTION),
        "wm": Output("label-WM_probseg.nii.gz", byte_step=_FRACTION),
        "csf": Output("label-CSF_probseg.nii.gz", byte_step=_FRACTION),
        "brain_mask": Output("desc-brain_mask.nii.gz", {"Type": "Brain"}),
        "brain": Output("desc-brain_T1w.nii.gz", _BRAIN, byte_step=_INTENSITY),
        "structures": Output("seg-structures_dseg.nii.gz", labels=STRUCTURES),
        "gm_warped": Output(
            f"{_MNI}_label-GM_probseg.nii.gz",
            _ON_MAP_GRID | {"Description": "Grey-matter fraction, unmodulated and unsmoothed"},
            feature=GM,
            modulated=False,
        ),
        "gm_modulated": Output(
            f"{_MNI}_label-GM_desc-modulated_density.nii.gz",
            _ON_MAP_GRID | {"Description": "Grey-matter fraction times the whole Jacobian, unsmoothed"},
            feature=GM,
            modulated=True,
        ),
        "brain_warped": Output(f"{_MNI}_desc-brain_T1w.nii.gz", _PICTURE | _ON_MAP_GRID, byte_step=_INTENSITY),
        # BIDS names a transform for the way images travel, and adpipe for the way points do.
        "template_to_scan": Output(f"from-T1w_to-{SPACE}_mode-image_xfm.nii.gz"),
        "scan_to_template": Output(f"from-{SPACE}_to-T1w_mode-image_xfm.nii.gz"),
        "survey": Output("desc-survey_fit.npz.gz"),
    },
)
REGIONS = Step(
    "regions",
    "adpipe.workflows.parcels:measure_regions",
    "adpipe.imaging.regions",
    needs={
        **{name: (f"segmentation.{name}",) for name in ("gm", "wm", "structures", "scan_to_template")},
        "own_labels": ("labels.copy",),
    },
    optional=("own_labels",),
    outputs={
        "parcellation": Output("seg-regions_dseg.nii.gz", labels=regions.REGIONS),
        "thickness": Output(
            f"{_MNI}_desc-cortex_thickness.nii.gz",
            _ON_MAP_GRID | {"Units": "mm", "Description": "Zero outside the template's cortex"},
            feature=THICKNESS,
        ),
    },
)
CHANGE = Step(
    "change",
    "adpipe.workflows.scans:measure_change",
    "adpipe.imaging.change",
    scope="subject",
    visits=pair,
    columns=("t1w", "mask"),
    needs={name: (f"segmentation.{name}",) for name in ("structures", "template_to_scan", "survey")},
    optional=("survey",),
    settings=("segmentation", "longitudinal"),
    outputs={
        "displacement": Output("desc-displacement_change.nii.gz"),
        "magnitude": Output(f"{_MNI}_desc-magnitude_change.nii.gz", _ON_MAP_GRID | {"Units": "mm/year"}, feature=DM),
        "log_jacobian": Output(
            f"{_MNI}_desc-logjacobian_change.nii.gz",
            _ON_MAP_GRID | {"Units": "1/year", "Description": "Negative for shrinkage"},
            feature=LOG_JACOBIAN,
        ),
        "before": Output("space-halfway_desc-before_T1w.nii.gz", _HALFWAY, byte_step=_INTENSITY),
        "after": Output("space-halfway_desc-after_T1w.nii.gz", _HALFWAY, byte_step=_INTENSITY),
    },
)
_EACH_VISIT = "A volume for each visit whose status in visits.tsv is ok"
SERIES = Step(  # Its outputs are never features: later visits would tell a classifier the outcome.
    "series",
    "adpipe.workflows.series:measure_series",
    "adpipe.imaging.trajectory",
    scope="subject",
    visits=series,
    columns=("t1w", "mask"),
    by_scanner=True,
    needs={
        **{name: (f"segmentation.{name}",) for name in ("structures", "template_to_scan", "gm_modulated", "survey")},
        "parcellation": ("regions.parcellation",),
    },
    settings=("segmentation", "longitudinal"),
    outputs={
        "brains": Output(
            "space-individual_desc-brain_series.nii.gz",
            _PICTURE | {"Description": f"{_EACH_VISIT}, in their common space"},
            byte_step=_INTENSITY,
        ),
        "gm_visits": Output(
            f"{_MNI}_label-GM_desc-modulated_series.nii.gz",
            _ON_MAP_GRID | {"Description": f"{_EACH_VISIT}: the first's modulated grey matter, times its growth since"},
        ),
    },
)
LATER_VISITS = replace(
    SERIES,
    name="later_visits",
    function="adpipe.workflows.series:measure_later_visits",
    visits=after_baseline,
    needs={},
    outputs={},
    role="fallback",
)
SHAPE = Step(
    "shape",
    "adpipe.workflows.surfaces:fit_shapes",
    "adpipe.workflows.surfaces",
    role="on demand",
    needs={"labels": ("labels.copy", "segmentation.structures")},
    settings=("shape.matching", "shape.structures"),
    outputs={
        "fits": Output("desc-shape_fits.npz", feature=MOMENTA),
        **{
            f"{kind}_{side}": Output(f"hemi-{side[0].upper()}_desc-{kind}.surf.gii")
            for kind in ("hippocampus", "amygdala")
            for side in ("left", "right")
        },
    },
)

STEPS = {
    step.name: step
    for step in (
        _import("gm", Output("desc-supplied_density.nii.gz", feature=GM)),
        _import("dm", Output("desc-supplied_change.nii.gz", feature=DM)),
        _import("labels", Output("desc-supplied_dseg.nii.gz")),
        SEGMENTATION,
        REGIONS,
        CHANGE,
        SERIES,
        LATER_VISITS,
        SHAPE,
    )
}
"""In the order of running. Of two steps with one feature, the earlier gives it; of two with one measure, the later."""
FEATURES = {out.feature.name: out.feature for step in STEPS.values() for out in step.outputs.values() if out.feature}


def providers(feature: str, modulated: bool = True) -> Iterator[tuple[Step, str]]:
    """Yield each step that can give a feature, with the name of that output, the preferred one first."""
    for step in STEPS.values():
        for name, output in step.outputs.items():
            if output.feature == FEATURES[feature] and output.modulated in (None, modulated):
                yield step, name


def features_of(sets: Iterable[str]) -> list[str]:
    """List the features that these entries of ``features.sets`` draw on, in the order of `FEATURES`."""
    wanted = {feature for name in sets for feature in sources_of(name)}
    return [feature for feature in FEATURES if feature in wanted]


def require_known_features(config: Config) -> Config:
    """Return ``config``, unless ``features.sets`` names something that no step makes."""
    for name in config.features.sets:
        if len(features_of([name])) != len(sources_of(name)):
            raise InputError(
                f"features.sets cannot be {name!r}: give joint, or one of {', '.join(FEATURES)}, "
                "or several different ones joined by +."
            )
    return config
