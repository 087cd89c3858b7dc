"""Users' own maps and segmentations: checked and copied into the study, unchanged, so that it can be moved."""

import shutil
import threading

import numpy as np

from adpipe.atlases.template import structure_volumes_ml
from adpipe.datasets.duplicates import fingerprint
from adpipe.errors import ScanError
from adpipe.features.maps import require_coverage
from adpipe.geometry.files import load_volume
from adpipe.geometry.volume import Volume
from adpipe.study.files import atomic
from adpipe.study.layout import Study
from adpipe.study.plan import Job
from adpipe.workflows.images import write_image
from adpipe.workflows.steps import SUPPLIED, Source, performing, sources

_ONE_AT_A_TIME = threading.Lock()  # Without OpenMP or TBB, numba aborts when two threads run parallel kernels.


def _as_labels(volume: Volume, source: Source) -> Volume:
    labels = np.rint(volume.data).astype("i4")
    if np.abs(labels - volume.data).max() > 0.01:
        raise ScanError(f"{source.path} holds fractions, so it is no segmentation. Give a file such as aseg.mgz.")
    return volume.with_data(labels.astype(np.result_type(*map(np.min_scalar_type, (labels.min(), labels.max())))))


def bring_in(study: Study, job: Job, name: str) -> None:
    source = sources(job.subject)[name][name]
    copy = study.subject_file(job.subject.id, SUPPLIED[name])
    with performing(study, job, name) as step:
        volume = load_volume(*source)
        if volume.data.min() == volume.data.max():
            raise ScanError(f"{source.path} is empty: all its voxels have one value, or none. Make it again.")
        step.fingerprint = fingerprint(volume.data)
        if name == "labels":
            volume = _as_labels(volume, source)
            step.measures = {name: ml for name, ml in structure_volumes_ml(volume).items() if ml}
        else:
            with _ONE_AT_A_TIME:
                require_coverage(volume.grid, source.path)
        if source.path.name.endswith(".nii.gz") and not source.orientation:
            with atomic(copy) as partial:
                shutil.copyfile(source.path, partial)
        else:
            write_image(volume, copy)
