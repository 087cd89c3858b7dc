"""Each subject's surfaces and momenta, computed once and kept until the segmentation or the settings change."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pandas as pd

from adpipe.config import Config
from adpipe.config.shape import ShapeConfig, Structure
from adpipe.datasets.records import file_label
from adpipe.errors import ScanError
from adpipe.geometry.files import load_volume
from adpipe.shape.gifti import save_surface
from adpipe.shape.templates import Fit, fit_structures, template_surface
from adpipe.stages.progress import parallel_map
from adpipe.study.files import atomic, read_json, write_json
from adpipe.study.freshness import digest
from adpipe.study.layout import Study

ALGORITHM_VERSION = 1
"""Raise it whenever the same segmentation would give other surfaces or momenta."""

_REMEDY = "Look at the segmentation, and correct it or give another in the manifest's labels column."

log = logging.getLogger(__name__)


def surface_file(study: Study, subject: str, structure: str) -> Path:
    kind, side = structure.split("_")
    return study.subject_file(subject, f"hemi-{side[0].upper()}_desc-{kind}.surf.gii")


def _state_file(study: Study, subject: str, suffix: str) -> Path:
    return study.state_dir.joinpath("shape", "fits", f"{file_label(subject)}{suffix}")


def segmented_subjects(study: Study) -> list[str]:
    """Those who were preprocessed and have a segmentation. Maps alone give none."""
    table = study.subjects()
    return [subject for subject in table["subject"][table["status"] == "ok"] if study.labels_file(subject)]


def _labels_file(study: Study, subject: str) -> Path:
    path = study.labels_file(subject)
    assert path is not None
    return path


def _source_key(study: Study, subject: str) -> str:
    return digest(ALGORITHM_VERSION, study.stamp(subject, _labels_file(study, subject)))


def _settings_key(config: ShapeConfig) -> str:
    return digest(config.matching, sorted(config.structures))


def read_record(study: Study, subject: str) -> dict[str, Any] | None:
    """What `_fit_subject` noted, if it is of today's segmentation and all its files are there."""
    path = _state_file(study, subject, ".json")
    if not path.exists():
        return None
    record = read_json(path)
    files = [_state_file(study, subject, ".npz"), *(surface_file(study, subject, name) for name in record["fitted"])]
    return record if record["source"] == _source_key(study, subject) and all(map(Path.exists, files)) else None


def read_fits(study: Study, subject: str, names: Sequence[str]) -> dict[str, Fit]:
    with np.load(_state_file(study, subject, ".npz")) as arrays:
        return {name: Fit(**{field: arrays[f"{name}.{field}"][()] for field in Fit.__annotations__}) for name in names}


def _fit_subject(study: Study, config: ShapeConfig, subject: str) -> dict[str, Any]:
    path, source = _labels_file(study, subject), _source_key(study, subject)
    _state_file(study, subject, ".json").unlink(missing_ok=True)
    try:
        fits, faults = fit_structures(load_volume(path), config.structures, config.matching)
    except ScanError as error:
        fits, faults = {}, dict.fromkeys(config.structures, str(error))
    for name in get_args(Structure):
        surface_file(study, subject, name).unlink(missing_ok=True)
    for name, fit in fits.items():
        surface = template_surface(name).with_vertices(fit.vertices).moved(fit.to_scan)
        with atomic(surface_file(study, subject, name)) as target:
            save_surface(surface, target, space="scanner")
    with atomic(_state_file(study, subject, ".npz")) as target:
        np.savez(target, **{f"{name}.{key}": part for name, fit in fits.items() for key, part in asdict(fit).items()})
    record = {"source": source, "settings": _settings_key(config), "fitted": list(fits), "faults": faults}
    record["reason"] = f"{path.name}: {'; '.join(dict.fromkeys(faults.values()))}. {_REMEDY}" if faults else ""
    write_json(record, _state_file(study, subject, ".json"))
    return record


def fit_subjects(study: Study, config: Config, subjects: Sequence[str], *, jobs: int) -> dict[str, dict[str, Any]]:
    """Each subject's record, after fitting those that are missing or stale."""
    settings = _settings_key(config.shape)
    found = {subject: read_record(study, subject) for subject in subjects}
    records = {subject: record for subject, record in found.items() if record and record["settings"] == settings}
    stale = [subject for subject in subjects if subject not in records]
    # A worker takes as long to start as about eight subjects take to fit.
    jobs = min(jobs, len(stale) // 8)
    results = parallel_map(partial(_fit_subject, study, config.shape), stale, jobs=jobs, label="Surfaces")
    records.update(zip(stale, results, strict=True))
    return {subject: records[subject] for subject in subjects}


def report_failures(records: dict[str, dict[str, Any]]) -> int:
    failed = {subject: record["reason"] for subject, record in records.items() if record["faults"]}
    for subject, reason in failed.items():
        log.warning("Shape failed for %s. %s", subject, reason)
    return len(failed)


def compute_shapes(study: Study, config: Config, *, jobs: int, shard: tuple[int, int] | None = None) -> int:
    """Fit the templates to every segmentation, or to shard I of N. Returns the number of subjects with a fault."""
    index, count = shard or (0, 1)
    return report_failures(fit_subjects(study, config, segmented_subjects(study)[index::count], jobs=jobs))


def shape_status(study: Study) -> dict[str, tuple[str, str]]:
    """Done, failed or pending, with the reason, for each subject with a segmentation."""
    records = {subject: read_record(study, subject) for subject in segmented_subjects(study)}
    return {
        subject: ("pending", "") if not record else ("failed" if record["faults"] else "done", record["reason"])
        for subject, record in records.items()
    }


def shape_features(study: Study, config: Config, *, jobs: int) -> pd.DataFrame:
    """The template momenta of ``shape.structures``, a row for each subject who has them all.

    Euclidean distance between rows is the LDDMM norm of their difference, in millimetres.
    A row depends on that subject alone. Columns are
    named ``<structure>_<number>``.
    """
    records = fit_subjects(study, config, segmented_subjects(study), jobs=jobs)
    report_failures(records)
    names = sorted(set(config.shape.structures))
    subjects = pd.Index([subject for subject, record in records.items() if not record["faults"]], name="subject")
    if subjects.empty:
        return pd.DataFrame(index=subjects)
    fits = [read_fits(study, subject, names) for subject in subjects]
    blocks = [
        pd.DataFrame(np.array([fit[name].momenta for fit in fits]), subjects).add_prefix(f"{name}_") for name in names
    ]
    return pd.concat(blocks, axis=1)
