"""--slurm: a command as a chain of jobs. Arrays do the subjects, and a group job gathers whatever succeeded."""

import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from adpipe.analyses.analysis import COMPARE_SHAPES
from adpipe.api.analyse import analyse, analyse_all
from adpipe.api.preprocess import process_subjects, remaining_jobs, summarise
from adpipe.api.session import working_on
from adpipe.config import Config
from adpipe.study.digests import digest
from adpipe.study.files import read_json, write_json
from adpipe.study.layout import StudyFolder
from adpipe.workflows.inventory import Inventory
from adpipe.workflows.local import run_on_demand
from adpipe.workflows.plan import Plan
from adpipe.workflows.slurm import array_size, sbatch
from adpipe.workflows.steps import SHAPE
from adpipe.workflows.tables import write_tables

log = logging.getLogger(__name__)

_LOST = "Its cluster task did not finish: it was cancelled, or ran out of time or memory. Submit the command again."


def _submission_file(study: StudyFolder, name: str) -> Path:
    return study.state_dir / "submissions" / f"{name}.json"


class Submission(BaseModel, frozen=True):
    """What the jobs need to know, fixed when they are queued, so that no user's text enters a job script."""

    command: Literal["preprocess", "shape", "run"]
    config: Config
    tasks: tuple[str, ...]
    batches: list[list[str]]
    """The subjects that each task of the first array preprocesses."""
    shape_shards: int

    @classmethod
    def read(cls, study: StudyFolder, name: str) -> "Submission":
        return cls.model_validate(read_json(_submission_file(study, name)))

    def write(self, study: StudyFolder) -> str:
        """Save it, and return its name."""
        content = self.model_dump(mode="json")
        return write_json(content, _submission_file(study, digest(content))).stem

    def chain(self) -> dict[str, int | None]:
        """Give each job's part and, for an array, its number of tasks."""
        pairs = self.shape_shards if self.config.shape.method == "pairwise" else 0
        parts = {"subjects": len(self.batches), "shapes": self.shape_shards, "pairs": pairs, "group": None}
        return {part: tasks for part, tasks in parts.items() if tasks != 0}


def submit(
    command: Literal["preprocess", "shape", "run"],
    study: StudyFolder,
    config: Config,
    subjects: Sequence[str],
    tasks: tuple[str, ...] = (),
) -> list[str]:
    """Queue the jobs for what is not up to date. Returns those of ``subjects`` who are already known to fail."""
    inventory = Inventory(study)
    if command == "shape":
        from adpipe.analyses.shape import shape_tasks

        shape_tasks(inventory, config, tasks)
    remaining, failed = remaining_jobs(study, subjects)
    todo = [job.subject.id for job in remaining]
    batches = array_size(len(todo), config.slurm) if todo else 0
    segmented = command != "preprocess" and sum(each.demand(SHAPE, config) for each in inventory.subjects.values())
    submission = Submission(
        command=command,
        config=config,
        tasks=tasks,
        batches=[todo[index::batches] for index in range(batches)],
        shape_shards=array_size(segmented, config.slurm) if segmented else 0,
    )
    name, job_id = submission.write(study), None
    for part, array in submission.chain().items():
        words = [sys.executable, "-m", "adpipe", "cluster-job", str(study.root.resolve()), name, part]
        job_id = sbatch(
            words, config.slurm, name=f"adpipe-{part}", logs=study.logs_dir.resolve(), after=job_id, tasks=array
        )
        log.info("Submitted job %s: %s%s", job_id, part, f", an array of {array}" if array else "")
    log.info("You can log out. Follow the work with `adpipe status`; the jobs' output goes to %s", study.logs_dir)
    return failed


def _run_array_task(submission: Submission, study: StudyFolder, part: str, index: int, jobs: int) -> list[str]:
    config = Plan.read(study).imposed_on(submission.config)
    if part == "subjects":
        return process_subjects(study, submission.batches[index], config, jobs)
    inventory, shard = Inventory(study), (index, submission.shape_shards)
    if part == "shapes":
        return run_on_demand(SHAPE, inventory, config, jobs=jobs, shard=shard)
    from adpipe.analyses import shape, shape_pairs

    failed = run_on_demand(SHAPE, inventory, config, jobs=jobs)  # Whatever a lost task has left.
    sources = set(list(inventory.usable)[index :: shard[1]])  # A subject in two tasks has one row, and so one writer.
    for task in shape.shape_tasks(inventory, config, submission.tasks):
        fits = shape.plan(inventory, task, config).fits()
        shape_pairs.match_pairs(inventory, config.shape.matching, fits, jobs=jobs, sources=sources)
    return failed


def _run_group_job(submission: Submission, study: StudyFolder, jobs: int) -> list[str]:
    inventory = Inventory(study)
    config = inventory.plan.imposed_on(submission.config)
    for subject in {subject for batch in submission.batches for subject in batch} & inventory.states.keys():
        if inventory.states[subject].status == "pending":
            inventory.subjects[subject].record_failure(_LOST)
    if submission.command == "shape":
        return analyse(COMPARE_SHAPES, study, config, submission.tasks, jobs)
    if submission.command == "run":
        return analyse_all(study, config, submission.tasks, jobs)
    return summarise(write_tables(study))


def run_job(root: Path, name: str, part: str, index: int, jobs: int) -> list[str]:
    """Do one part of a submission, or task ``index`` of its array. Returns who failed, as do those of a lost task."""
    study = StudyFolder(root)
    submission = Submission.read(study, name)
    with working_on(study, "cluster-job", jobs, shared=part != "group", reports=part == "group"):
        if part == "group":
            return _run_group_job(submission, study, jobs)
        return _run_array_task(submission, study, part, index, jobs)
