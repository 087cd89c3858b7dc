"""Scans to maps: plan what each subject needs, do what is stale, and write the tables."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from adpipe.config import Config
from adpipe.config.loading import IMAGING_SECTIONS
from adpipe.datasets.headers import header_problem
from adpipe.datasets.read import read_cohort
from adpipe.datasets.records import Cohort, file_label, some
from adpipe.datasets.table import subjects_table
from adpipe.errors import InputError
from adpipe.stages.progress import progress
from adpipe.stages.tables import write_tables
from adpipe.study.dataset import create_study, holds_simulated_scans, mark_simulated
from adpipe.study.layout import Study
from adpipe.study.locks import subject_lock, tables_lock
from adpipe.study.plan import Job, Plan, State, exclusions, subject_state
from adpipe.study.settings import keep_settings
from adpipe.workflows.local import record_failure, run_jobs
from adpipe.workflows.steps import accept_unchanged_files, plan_job

log = logging.getLogger(__name__)

_MAX_LISTED = 20


@dataclass(frozen=True)
class Selection:
    """The subjects that one command works on."""

    labels: tuple[str, ...] = ()
    shard: tuple[int, int] | None = None

    @property
    def is_partial(self) -> bool:
        return bool(self.labels or self.shard)

    def among(self, subjects: Sequence[str]) -> list[str]:
        """Labels may be ids as given or as in file names, with or without sub-."""
        known, wanted = set(map(file_label, subjects)), set(map(file_label, self.labels))
        if unknown := [label for label in self.labels if file_label(label) not in known]:
            raise InputError(f"There is no subject {some(unknown)}. The subjects are {some(subjects)}.")
        chosen = [subject for subject in subjects if not wanted or file_label(subject) in wanted]
        return chosen[self.shard[0] :: self.shard[1]] if self.shard else chosen


EVERYONE = Selection()


def make_plan(cohort: Cohort, study: Study, config: Config) -> Plan:
    """Record the cohort and the settings as what the study should now hold."""
    for note in cohort.notes:
        log.info("%s", note)
    create_study(study)
    folders = {path.parent for subject in cohort.subjects for path in subject.baseline.files.values()}
    mark_simulated(study, any(map(holds_simulated_scans, folders)))
    table = subjects_table(cohort).astype(object)
    plan = Plan(
        config=config.model_dump(mode="json", include=set(IMAGING_SECTIONS)),
        jobs=[plan_job(subject, config) for subject in cohort.subjects],
        table=table.where(table.notna(), None).to_dict("list"),
    )
    for job in plan.jobs:
        accept_unchanged_files(study, job)
    with tables_lock(study):
        keep_settings(config, study)
        plan.write(study)
    return plan


def remaining_jobs(plan: Plan, study: Study, selection: Selection) -> tuple[list[Job], int]:
    """The selected subjects who need work, earlier failures included, and how many fail here, before any work."""
    excluded, todo, failed = exclusions(study), [], 0
    chosen = set(selection.among([job.subject.id for job in plan.jobs]))
    for job in (job for job in plan.jobs if job.subject.id in chosen):
        subject, record = job.subject.id, study.record(job.subject.id)
        if subject_state(study, job, record, excluded).status in ("ok", "excluded"):
            continue
        reason = job.subject.problem or header_problem(job.subject)
        if reason or record.failure:
            with subject_lock(study, subject):
                record_failure(study, job, reason)
        if reason:
            log.warning("%s fails: %s", subject, reason)
            failed += 1
        else:
            todo.append(job)
    return todo, failed


def process_subjects(plan: Plan, study: Study, config: Config, *, jobs: int, selection: Selection) -> int:
    """Returns how many subjects failed."""
    todo, failed = remaining_jobs(plan, study, selection)
    with closing(run_jobs(study, todo, plan.imposed_on(config), jobs=jobs)) as outcomes:
        for subject, reason in progress(outcomes, len(todo), "Subjects"):
            if reason:
                log.warning("%s fails: %s", subject, reason)
                failed += 1
    return failed


def summarise(states: Mapping[str, State]) -> int:
    """Say how preprocessing stands, and return the number of failed subjects."""
    counts = Counter(state.status for state in states.values())
    flagged = [(subject, state.reason) for subject, state in states.items() if state.status == "ok" and state.reason]
    for subject, reason in flagged[:_MAX_LISTED]:
        log.warning("%s: %s", subject, reason)
    log.info("Preprocessing: %s.", ", ".join(f"{count} {status}" for status, count in counts.items()) or "no subjects")
    if failed := [subject for subject, state in states.items() if state.status == "failed"]:
        log.info("Failed: %s. subjects.tsv and `adpipe status` give the reasons.", some(failed))
    return len(failed)


def preprocess_cohort(
    cohort: Cohort, study: Study, config: Config, *, jobs: int, selection: Selection = EVERYONE
) -> int:
    """Returns how many of the selected subjects failed."""
    failed = process_subjects(make_plan(cohort, study, config), study, config, jobs=jobs, selection=selection)
    summarise(write_tables(study))
    return failed


def preprocess(input: Path, study: Study, config: Config, *, jobs: int) -> int:
    """Returns how many subjects failed."""
    return preprocess_cohort(read_cohort(input, config.cohort), study, config, jobs=jobs)
