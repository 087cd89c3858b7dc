"""Bringing subjects up to date on this machine. A failure is recorded, and never stops the others."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from adpipe.config import Config
from adpipe.config.loading import differences
from adpipe.errors import ScanError, describe
from adpipe.parallel import parallel_map
from adpipe.study.digests import digest
from adpipe.study.layout import StudyFolder
from adpipe.study.locks import subject_lock
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.isolation import Isolator
from adpipe.workflows.plan import Job
from adpipe.workflows.resources import subjects_at_once
from adpipe.workflows.results import SubjectResults
from adpipe.workflows.step import Step
from adpipe.workflows.steps import STEPS

log = logging.getLogger(__name__)

PRELOAD = ["adpipe.workflows.server", __name__]
_USUAL_VISITS, _VISIT_GB = 4, 0.12  # execution.memory_per_subject_gb holds four visits of 1 mm.
_FITS_A_WORKER = 8  # A worker takes as long to start as about eight subjects' shapes take to fit.


def _run_subject(*arguments: Any) -> None:
    """Call `run_subject`, so that only a command with scans to work on imports Nipype."""
    import_module("adpipe.workflows.subject").run_subject(*arguments)


def _attempt(study: StudyFolder, job: Job, config: Config, isolator: Isolator, then: Callable) -> tuple[str, str]:
    subject, start = job.subject.id, time.monotonic()
    with subject_lock(study, subject):
        results, started = SubjectResults(study, job), {}
        try:
            for name in [name for name, freshness in results.freshness.items() if freshness != "done"]:
                if STEPS[name].role != "import":
                    started[name] = results.start(name)
                else:
                    results.run_here(name, config)
            if started:
                isolator.call(_run_subject, results, started, config, then, name=digest(str(study.root), subject))
        except Exception as error:
            log.debug("%s failed", subject, exc_info=not isinstance(error, ScanError))
            # A process may die while drawing its pictures, with all results in place. The report draws them again.
            if SubjectResults(study, job).state().status != "ok":
                results.record_failure(describe(error))
                return subject, describe(error)
    log.debug("%s took %.1f s", subject, time.monotonic() - start)
    return subject, ""


@contextmanager
def run_jobs(
    study: StudyFolder, todo: Sequence[Job], config: Config, *, jobs: int, then: Callable[[SubjectResults], None]
) -> Iterator[Iterator[tuple[str, str]]]:
    """Start the jobs, and give an iterator over each subject as it ends, with the reason if it failed.

    Scans get a process each, which ends by calling ``then``. Finished maps get a thread.
    """
    study = StudyFolder(study.root.resolve())  # Nipype changes directory.
    with_scans = sum(any(STEPS[name].role != "import" for name in job.requests) for job in todo)
    further = max(max((len(job.subject.series) for job in todo), default=0) - _USUAL_VISITS, 0)
    memory_gb = config.execution.memory_per_subject_gb + further * _VISIT_GB
    at_once = subjects_at_once(jobs, with_scans or len(todo), memory_gb)
    preload = [*PRELOAD, then.__module__]
    if config.longitudinal.method == "ants" and any("change" in job.requests for job in todo):
        preload.append("ants")
    pool = ThreadPoolExecutor(at_once)
    with pool, closing(Isolator(preload, config.execution.time_limit_minutes)) as isolator:
        if with_scans:
            isolator.fork_keepers(at_once)
        try:
            attempts = [pool.submit(_attempt, study, job, config, isolator, then) for job in todo]
            yield (attempt.result() for attempt in as_completed(attempts))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def run_on_demand(
    step: Step, inventory: Inventory, config: Config, *, jobs: int, shard: tuple[int, int] = (0, 1)
) -> list[str]:
    """Bring a step up to date for the usable subjects, or shard I of N of them. Returns those with a fault."""
    subjects = [results for results in inventory.usable.values() if results.demand(step, config)][shard[0] :: shard[1]]
    stale = [results for results in subjects if results.freshness[step.name] != "done"]
    overrides = tuple(differences(config, inventory.config(), step.settings))
    run = partial(SubjectResults.run_here, name=step.name, config=config, overrides=overrides)
    list(parallel_map(run, stale, jobs=min(jobs, len(stale) // _FITS_A_WORKER), label=step.name.capitalize()))
    for results in stale:
        results.look_up(step.name, results.requests[step.name])
    faulty = {results.id: why for results in subjects if (why := results.findings(step.name).refusal)}
    for subject, why in faulty.items():
        log.warning("%s failed for %s. %s", step.name.capitalize(), subject, why)
    return list(faulty)
