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
from adpipe.stages.tables import write_tables
from adpipe.study import layout
from adpipe.study.dataset import create_study
from adpipe.study.layout import Study
from adpipe.study.plan import Job, Plan
from adpipe.study.records import Record, Request, Step
from adpipe.workflows.images import write_image
from adpipe.workflows.steps import CHANGE_FILES

HOLE_MM = (-34, -20, 8)

_REQUEST = Request(settings="", signature="")
_MEANS_AND_SDS = {
    "anatomy": {
        "quality": (0.8, 0.02),
        "template_fit": (0.72, 0.01),
        "noise_pct": (2.5, 0.3),
        "contrast_pct": (25, 1),
        "shading_pct": (10, 1),
        "coverage": (1, 0),
        "tiv_ml": (1450, 90),
        "gm_ml": (650, 40),
        "hippocampus_left_ml": (3.4, 0.3),
        "hippocampus_right_ml": (3.5, 0.3),
    },
    "change": {"brain_change_pct_per_year": (-0.6, 0.4), "hippocampus_change_pct_per_year": (-2, 1)},
}


def _images() -> dict[str, Volume]:
    """By ending. The scan lies far from the template, tilted, with its voxels running from right to left."""
    hole = np.linalg.norm(MAP_GRID.points_mm() - HOLE_MM, axis=-1) < 14
    brain = resample(load_head(), MAP_GRID).data / 200 * resample(load_brain_mask(), MAP_GRID).data * ~hole
    hippocampus = resample(load_atlas(), MAP_GRID, nearest=True).data == ATLAS_IDS[17]
    to_scan = from_matvec(Rotation.from_euler("xz", [20, 10], degrees=True).as_matrix(), [90, -60, 40])
    native = {
        layout.BRAIN: brain,
        layout.GM: (brain > 0.55) & (brain <= 0.88),
        layout.WM: brain > 0.88,
        layout.STRUCTURES: 17 * hippocampus.astype("u1"),
    }
    left = (MAP_GRID.points_mm()[..., 0] < 0).astype("f4")
    normalised = {layout.BRAIN_WARPED: brain, layout.BEFORE: brain, layout.AFTER: brain * (brain > 0.6)}
    normalised |= {layout.LOG_JACOBIAN: -0.04 * left, layout.MAGNITUDE: 0.5 * left}
    return {
        **{ending: Volume(values, MAP_GRID.moved(to_scan)) for ending, values in native.items()},
        **{ending: Volume(values, MAP_GRID) for ending, values in normalised.items()},
        layout.TEMPLATE_TO_SCAN: Displacement.leading_to(move(to_scan, MAP_GRID.points_mm()), MAP_GRID),
    }


def make_study(root: Path, subjects: list[str], *, method: str = "ants") -> Study:
    """Two visits each, in the groups `atrophy` and `CN` by turns."""
    study, rng, jobs = Study(root), np.random.default_rng(0), []
    create_study(study)
    originals = {}
    for ending, image in _images().items():
        originals[ending] = study.state_dir / ending
        write_image(image, originals[ending])
    for subject in subjects:
        record = Record()
        for name, spread in _MEANS_AND_SDS.items():
            measures = {column: rng.normal(*normal) for column, normal in spread.items()}
            record.steps[name] = Step(request=_REQUEST, key=name, measures=measures, fingerprint=name + subject)
        study.subject_file(subject, layout.GM).parent.mkdir(parents=True)
        for ending, original in originals.items():
            study.subject_file(subject, ending).hardlink_to(original)
            step = record.steps["change" if ending in CHANGE_FILES.values() else "anatomy"]
            step.files[ending] = original.stat().st_size
        record.write(study.record_file(subject))
        requests = dict.fromkeys(record.steps, _REQUEST)
        jobs.append(Job(subject=Subject(subject, Scan(subject, "made up")), requests=requests))
    groups = [("atrophy", "CN")[index % 2] for index in range(len(subjects))]
    config = Config.model_validate({"longitudinal": {"method": method}})
    table = {"subject": subjects, "diagnosis": groups, "interval_years": [1.0] * len(subjects)}
    Plan(config=config.model_dump(mode="json", include=set(IMAGING_SECTIONS)), jobs=jobs, table=table).write(study)
    write_tables(study)
    return study
