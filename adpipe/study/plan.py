"""What was last asked of the study, so that `status`, shards and cluster jobs need not read the input again."""

from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from adpipe.config import Config
from adpipe.datasets.records import Subject
from adpipe.errors import InputError
from adpipe.study.files import read_json, read_table, write_json
from adpipe.study.layout import Study
from adpipe.study.records import Record, Request


class Job(BaseModel, frozen=True):
    subject: Subject
    requests: dict[str, Request]
    """The steps that this subject needs, in order."""


class Plan(BaseModel, frozen=True):
    config: dict[str, Any]
    """The sections that shape the maps."""
    jobs: list[Job]
    table: dict[str, list[Any]]
    """The cohort's columns of subjects.tsv."""

    @classmethod
    def read(cls, study: Study) -> "Plan":
        try:
            return cls.model_validate(read_json(study.plan_file))
        except (FileNotFoundError, ValueError) as error:
            raise InputError(
                f"{study.root} has no list of subjects yet. Run `adpipe preprocess INPUT STUDY` first."
            ) from error

    def write(self, study: Study) -> None:
        write_json(self.model_dump(), study.plan_file)

    def imposed_on(self, config: Config) -> Config:
        return Config.model_validate(config.model_dump() | self.config)


class State(NamedTuple):
    status: Literal["ok", "failed", "pending", "excluded"]
    reason: str = ""


def exclusions(study: Study) -> dict[str, str]:
    """The reason for each subject that the user has set aside."""
    if not study.excluded_file.exists():
        return {}
    table = read_table(study.excluded_file).fillna("")
    if not {"subject", "reason"} <= set(table):
        raise InputError(
            f"{study.excluded_file} needs the columns subject and reason. Remove it; use `adpipe exclude`."
        )
    return dict(zip(table["subject"], table["reason"], strict=True))


def stale_steps(study: Study, job: Job, record: Record) -> list[str]:
    """The steps that were not done as now requested, or whose files have since been lost or cut."""

    def intact(ending: str, size: int) -> bool:
        try:
            return study.subject_file(job.subject.id, ending).stat().st_size == size
        except FileNotFoundError:
            return False

    def done(name: str) -> bool:
        step = record.steps.get(name)
        return step is not None and step.request == job.requests[name] and all(intact(*f) for f in step.files.items())

    return [name for name in job.requests if not done(name)]


def subject_state(study: Study, job: Job, record: Record, excluded: dict[str, str]) -> State:
    if job.subject.id in excluded:
        return State("excluded", excluded[job.subject.id])
    if job.subject.problem:
        return State("failed", job.subject.problem)
    if record.steps.keys() == job.requests.keys() and not stale_steps(study, job, record):
        return State("ok", " ".join(step.refusal for step in record.steps.values() if step.refusal))
    if record.failure and record.attempted == job.requests:
        return State("failed", record.failure)
    return State("pending")
