"""Scans to maps: plan what each subject needs, do what is stale, and write the tables."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from adpipe.api.migrations import holds_inputs
from adpipe.config import Config
from adpipe.config.loading import IMAGING_SECTIONS
from adpipe.datasets.headers import header_problem
from adpipe.datasets.records import Cohort, Scan, Subject, file_label, some
from adpipe.errors import InputError
from adpipe.parallel import progress
from adpipe.report.subject_pictures import draw_subject
from adpipe.study.dataset import holds_simulated_scans, mark_simulated
from adpipe.study.layout import StudyFolder
from adpipe.study.locks import subject_lock, tables_lock
from adpipe.study.settings import keep_settings
from adpipe.workflows.inventory import Inventory, exclusions
from adpipe.workflows.local import run_jobs
from adpipe.workflows.plan import Job, Plan, plan_job
from adpipe.workflows.results import SubjectResults
from adpipe.workflows.steps import LATER_VISITS, STEPS

log = logging.getLogger(__name__)

_MAX_LISTED = 20  # About a screenful. subjects.tsv has the rest.


def choose_subjects(subjects: Sequence[str], labels: Sequence[str], shard: tuple[int, int] | None = None) -> list[str]:
    """Pick subjects by label, if any is given, and then shard I of N. A label may be as in file names."""
    known, wanted = set(map(file_label, subjects)), set(map(file_label, labels))
    if unknown := [label for label in labels if file_label(label) not in known]:
        raise InputError(f"There is no subject {some(unknown)}. The subjects are {some(subjects)}.")
    chosen = [subject for subject in subjects if not wanted or file_label(subject) in wanted]
    return chosen[shard[0] :: shard[1]] if shard else chosen


def _ids(jobs: Sequence[Job]) -> list[str]:
    return [job.subject.id for job in jobs]


def _lacks_visits(subject: Subject, known: Sequence[Scan]) -> bool:
    """Say whether a subject's new rows leave out known visits. A follow-up alone would pass for the baseline."""
    scans = {scan.t1w or scan.gm for scan in subject.visits}
    return len(subject.visits) <= len(known) and any((scan.t1w or scan.gm) not in scans for scan in known)


def new_plan(cohort: Cohort, config: Config, old: Inventory | None, *, add: bool = False) -> Plan:
    """Plan what the study should hold: the cohort or, with ``add``, the cohort and those who are there already."""
    jobs, earlier = [plan_job(subject, config) for subject in cohort.subjects], old.plan.jobs if old else []
    listed = set(_ids(jobs))
    departed = old.plan.departed if old and listed == set(_ids(earlier)) else []
    departed = departed or [job for job in earlier if job.subject.id not in listed]
    if add and old:
        if config.cohort != old.config().cohort:
            raise InputError("--add cannot pair earlier visits by other cohort settings. Give an input with everybody.")
        labels = {file_label(subject).casefold() for subject in listed}
        if clashes := [subject for subject in _ids(departed) if file_label(subject).casefold() in labels]:
            raise InputError(
                f"A new subject would share a file name with {some(clashes)}. Spell the id alike, or rename it."
            )
        known = {job.subject.id: job.subject.visits for job in earlier}
        if short := [job.subject.id for job in jobs if _lacks_visits(job.subject, known.get(job.subject.id, ()))]:
            raise InputError(
                f"The study has other visits of {some(short)}, which --add would replace. List them all in this "
                "input or, to replace them, give an input with everybody."
            )
        for job in departed:
            signatures = {name: request.signature for name, request in job.requests.items()}
            jobs.append(plan_job(job.subject, config, signatures=signatures))
        jobs, departed = sorted(jobs, key=lambda job: job.subject.id), []
    return Plan(
        config=config.model_dump(mode="json", include=set(IMAGING_SECTIONS)),
        versions={name: step.version for name, step in STEPS.items() if any(name in job.requests for job in jobs)},
        jobs=jobs,
        departed=departed,
        for_prediction=bool(old and old.plan.for_prediction),
    )


def adopt_plan(plan: Plan, study: StudyFolder, config: Config, notes: Sequence[str]) -> None:
    """Record a plan as what the study should now hold, and say who leaves the study by it."""
    for note in notes:
        log.info("%s", note)
    before = set(Plan.read(study).subjects) if study.plan_file.exists() else set()
    if leaving := [subject for subject in _ids(plan.departed) if subject in before]:
        log.warning(
            "%d of the study's %d subjects are not in this input, so they leave its tables and analyses: %s. Their "
            "files are kept. To keep them in the study, give the same command again with --add.",
            len(leaving),
            len(before),
            some(leaving),
        )
    folders = {path.parent for job in plan.jobs for path in job.subject.baseline.files.values()}
    mark_simulated(study, any(map(holds_simulated_scans, folders)))
    for job in plan.jobs:
        SubjectResults(study, job).tidy(holds_inputs)
    with tables_lock(study):
        keep_settings(config, study)
        plan.write(study)


def remaining_jobs(study: StudyFolder, subjects: Sequence[str]) -> tuple[list[Job], list[str]]:
    """List those of ``subjects`` who need work, earlier failures included, and those who fail here, before any."""
    wanted, todo, failed = set(subjects) - exclusions(study).keys(), [], []
    for job in (job for job in Plan.read(study).jobs if job.subject.id in wanted):
        results = SubjectResults(study, job)
        if (status := results.state().status) == "ok":
            continue
        reason = job.subject.problem or header_problem(job.subject)
        if reason or status == "failed":
            with subject_lock(study, results.id):
                results.record_failure(reason)
        if reason:
            log.warning("%s fails: %s", results.id, reason)
            failed.append(results.id)
        else:
            todo.append(job)
    return todo, failed


def _keep_later_visits(study: StudyFolder, failed: Collection[str], config: Config, jobs: int) -> None:
    """Measure the other visits of those whose baseline has failed. The subjects stay failed."""
    people = [SubjectResults(study, job) for job in Plan.read(study).jobs if job.subject.id in failed]
    name, todo = LATER_VISITS.name, {}
    for results in (each for each in people if each.falls_back(config) and each.freshness[name] != "done"):
        job = Job(subject=replace(results.job.subject, problem=""), requests={name: results.requests[name]})
        todo[results.id] = job, results, results.state().reason
    if not todo:
        return
    with run_jobs(study, [job for job, *_ in todo.values()], config, jobs=jobs, then=draw_subject) as outcomes:
        for subject, reason in progress(outcomes, len(todo), "Visits after a failed baseline"):
            if reason:
                log.warning("%s: the later visits fail too: %s", subject, reason)
                _, results, first_reason = todo[subject]
                results.record_failure(first_reason)


def process_subjects(study: StudyFolder, subjects: Sequence[str], config: Config, jobs: int) -> list[str]:
    """Bring some subjects up to date, and return those who failed."""
    todo, failed = remaining_jobs(study, subjects)
    with run_jobs(study, todo, config, jobs=jobs, then=draw_subject) as outcomes:
        for subject, reason in progress(outcomes, len(todo), "Subjects"):
            if reason:
                log.warning("%s fails: %s", subject, reason)
                failed.append(subject)
    if failed:
        _keep_later_visits(study, failed, config, jobs)
    return failed


def summarise(inventory: Inventory) -> list[str]:
    """Say how preprocessing stands, and return the failed subjects."""
    states = inventory.states
    counts = Counter(state.status for state in states.values())
    flagged = [(subject, state.reason) for subject, state in states.items() if state.status == "ok" and state.reason]
    for subject, reason in flagged[:_MAX_LISTED]:
        log.warning("%s: %s", subject, reason)
    rows = (row for subject in inventory.usable for row in inventory.visits[subject].rows(states[subject]))
    left_out = [row for row in rows if row["status"] != "ok"]
    for row in [row for row in left_out if row["status"] == "failed"][:_MAX_LISTED]:
        visit = row["session"] or f"at {12 * (row['years'] or 0):.1f} months"
        log.warning("%s: the visit %s is left out. %s", row["subject"], visit, row["reason"])
    if left_out:
        log.info("Visits that give no rate: %d. visits.tsv has the reasons.", len(left_out))
    for column in inventory.table.filter(["thickness_note", "labels_note"]):
        for note, subjects in inventory.table.groupby(column)["subject"]:
            log.warning("%s: %s", some(list(subjects)), note)
    log.info("Preprocessing: %s.", ", ".join(f"{count} {status}" for status, count in counts.items()) or "no subjects")
    if failed := [subject for subject, state in states.items() if state.status == "failed"]:
        log.info("Failed: %s. subjects.tsv and `adpipe status` give the reasons.", some(failed))
    return failed
