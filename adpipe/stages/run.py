"""The stages in order. Each skips what is up to date."""

import logging
from collections.abc import Sequence
from importlib import import_module
from itertools import product
from pathlib import Path

from adpipe.config import Config
from adpipe.datasets.read import read_cohort
from adpipe.datasets.records import Cohort, some
from adpipe.datasets.table import subjects_table
from adpipe.datasets.tasks import resolve_tasks
from adpipe.errors import InputError
from adpipe.stages.preprocess import preprocess_cohort, summarise
from adpipe.stages.status import analysis_stamp, subjects_digest
from adpipe.stages.tables import write_tables
from adpipe.study.layout import Study

log = logging.getLogger(__name__)

# Imported on use: each brings libraries that the others do not need.
_ANALYSES = {
    "extract-patches": ("adpipe.stages.patches", "extract_patches"),
    "classify": ("adpipe.stages.classify", "classify"),
    "shape": ("adpipe.stages.shape", "analyse_shape"),
}


def read_for_analysis(input: Path, config: Config, tasks: Sequence[str]) -> Cohort:
    """Refuses a bad manifest, an unknown task or too small a group, before any work."""
    cohort = read_cohort(input, config.cohort)
    resolve_tasks(subjects_table(cohort), tasks, config.cohort, min_group=config.validation.min_group)
    return cohort


def refresh_tables(study: Study) -> None:
    """A killed command may have left the tables behind the subjects' files."""
    if pending := [subject for subject, state in write_tables(study).items() if state.status == "pending"]:
        log.warning("Left out, since they are not preprocessed yet: %s. `adpipe preprocess` does them.", some(pending))


def analyse(stage: str, study: Study, config: Config, *, tasks: Sequence[str], jobs: int) -> int:
    """Run one of extract-patches, classify and shape. Returns how many subjects failed in it."""
    module, function = _ANALYSES[stage]
    failed = getattr(import_module(module), function)(study, config, tasks=tasks, jobs=jobs)
    key = subjects_digest(study)
    for task in resolve_tasks(study.subjects(), tasks, config.cohort, min_group=0):
        for done in (stage, "extract-patches") if stage == "classify" else (stage,):
            analysis_stamp(study, task.name, done, key).write()
    return failed or 0


def analyse_all(study: Study, config: Config, *, tasks: Sequence[str], jobs: int) -> int:
    """Classification where there are maps, and shape where there are segmentations. Returns shape's failures.

    Failed subjects can leave one task too small. Its refusal waits until the other tasks have their results.
    """
    table = study.subjects()
    usable = table.query("status == 'ok'")["subject"]
    has_labels = any(map(study.labels_file, usable))
    has_maps = any(study.map_file(subject, "gm") or study.map_file(subject, "dm") for subject in usable)
    stages = ["classify"] * (has_maps or not has_labels) + ["shape"] * has_labels
    failed, refusals = 0, list[str]()
    for stage, task in product(stages, resolve_tasks(table, tasks, config.cohort, min_group=0)):
        try:
            failed = max(failed, analyse(stage, study, config, tasks=[task.name], jobs=jobs))
        except InputError as error:
            if stage == stages[0]:
                refusals += error.args
                continue
            from adpipe.stages.shape_fits import shape_status

            log.warning("Shapes were not compared. %s", error)  # Shape needs larger groups than classification.
            failed = max(failed, sum(state == "failed" for state, _ in shape_status(study).values()))
    if refusals:
        raise InputError(*dict.fromkeys(refusals))
    return failed


def gather_and_analyse(study: Study, config: Config, *, tasks: Sequence[str], jobs: int) -> int:
    """What follows preprocessing that was done elsewhere. Returns how many failures there were."""
    return summarise(write_tables(study)) + analyse_all(study, config, tasks=tasks, jobs=jobs)


def run(cohort: Cohort, study: Study, config: Config, *, tasks: Sequence[str], jobs: int) -> int:
    """Returns how many failures there were."""
    failed = preprocess_cohort(cohort, study, config, jobs=jobs)
    return failed + analyse_all(study, config, tasks=tasks, jobs=jobs)
