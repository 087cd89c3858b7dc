"""A study that looks preprocessed, made from the template, for the report's tests and benchmarks.

Everybody has the same images. Whatever is lopsided in them is on the left: a hole, the only hippocampus, and shrinkage.
"""

from pathlib import Path

import numpy as np
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from adpipe.atlases.template import ATLAS_IDS, MAP_GRID, load_atlas, load_brain_mask, load_head
from adpipe.config import Config
from adpipe.config.loading import IMAGING_SECTIONS
from adpipe.datasets.records import Scan, Subject
from adpipe.geometry.displacement import Displacement
from adpipe.geometry.sampling import resample
from adpipe.geometry.volume import Volume, move
from adpipe.study.dataset import create_study
from adpipe.study.layout import StudyFolder
from adpipe.study.store import Store
from adpipe.workflows.images import write_image
from adpipe.workflows.plan import Plan, plan_job
from adpipe.workflows.results import SubjectResults
from adpipe.workflows.step import Findings
from adpipe.workflows.steps import STEPS
from adpipe.workflows.tables import write_tables

HOLE_MM = (-34, -20, 8)

_MEANS_AND_SDS = {
    "segmentation": {
        "quality": (0.8, 0.02),
        "template_fit": (0.72, 0.01),
        "noise_pct": (2.5, 0.3),
        "blur_mm": (3.5, 0.1),
        "contrast_pct": (25, 1),
        "shading_pct": (10, 1),
        "coverage": (1, 0),
        "tiv_ml": (1450, 90),
        "gm_ml": (650, 40),
        "hippocampus_left_ml": (3.4, 0.3),
        "hippocampus_right_ml": (3.5, 0.3),
    },
    "regions": {},
    "change": {"brain_change_pct_per_year": (-0.6, 0.4), "hippocampus_change_pct_per_year": (-2, 1)},
}


def _images() -> dict[str, Volume]:
    """By output. The scan lies far from the template, tilted, with its voxels running from right to left."""
    hole = np.linalg.norm(MAP_GRID.points_mm() - HOLE_MM, axis=-1) < 14
    brain = resample(load_head(), MAP_GRID).data / 200 * resample(load_brain_mask(), MAP_GRID).data * ~hole
    hippocampus = resample(load_atlas(), MAP_GRID, nearest=True).data == ATLAS_IDS[17]
    to_scan = from_matvec(Rotation.from_euler("xz", [20, 10], degrees=True).as_matrix(), [90, -60, 40])
    native = {
        "brain": brain,
        "gm": (brain > 0.55) & (brain <= 0.88),
        "wm": brain > 0.88,
        "structures": 17 * hippocampus.astype("u1"),
    }
    left = (MAP_GRID.points_mm()[..., 0] < 0).astype("f4")
    normalised = {"brain_warped": brain, "before": brain, "after": brain * (brain > 0.6)}
    normalised |= {"log_jacobian": -0.04 * left, "magnitude": 0.5 * left}
    return {
        **{output: Volume(values, MAP_GRID.moved(to_scan)) for output, values in native.items()},
        **{output: Volume(values, MAP_GRID) for output, values in normalised.items()},
        "template_to_scan": Displacement.leading_to(move(to_scan, MAP_GRID.points_mm()), MAP_GRID),
    }


def make_study(root: Path, subjects: list[str], *, method: str = "ants") -> StudyFolder:
    """Two visits each, in the groups `atrophy` and `CN` by turns."""
    study, rng, jobs = StudyFolder(root), np.random.default_rng(0), []
    create_study(study)
    study.state_dir.mkdir()
    config, originals = Config.model_validate({"longitudinal": {"method": method}}), {}
    for output, image in _images().items():
        write_image(image, originals.setdefault(output, study.state_dir / f"{output}.nii.gz"))
    for index, subject in enumerate(subjects):
        group, scan = ("atrophy", "CN")[index % 2], Path("/made up")
        visits = tuple(Scan(subject, "made up", days=days, t1w=scan, diagnosis=group) for days in (0, 365.25))
        jobs.append(plan_job(Subject(subject, *visits, interval_years=1.0, visits=visits), config))
        results = SubjectResults(study, jobs[-1])
        for name, spread in _MEANS_AND_SDS.items():
            result, measures = results.start(name), {column: rng.normal(*normal) for column, normal in spread.items()}
            result.findings = Findings(measures=measures, fingerprint=name + subject)
            with Store(study).replacing(results.name(name), result) as draft:
                for output in originals.keys() & STEPS[name].outputs.keys():
                    draft(STEPS[name].file(study, subject, output)).hardlink_to(originals[output])
    versions = {name: STEPS[name].version for name in _MEANS_AND_SDS}
    Plan(config=config.model_dump(mode="json", include=set(IMAGING_SECTIONS)), versions=versions, jobs=jobs).write(
        study
    )
    write_tables(study)
    return study
