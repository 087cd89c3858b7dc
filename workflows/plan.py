"""What was last asked of the study, so that `status`, shards and cluster jobs need not read the input again."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from adpipe.config import Config
from adpipe.config.loading import settings_of
from adpipe.datasets.records import Subject
from adpipe.errors import InputError
from adpipe.study.digests import digest, file_signature
from adpipe.study.files import read_json, write_json
from adpipe.study.layout import StudyFolder
from adpipe.workflows.step import Step
from adpipe.workflows.steps import STEPS

UNREADABLE = "unreadable"


class Request(BaseModel, frozen=True):
    """What is asked of a step, known without reading any image."""

    recipe: str
    """Digest of the algorithm's version, the settings, and the visits' orientations and times."""
    signature: str = ""
    """Digest of the input files' sizes and dates."""
    needs: dict[str, str] = {}
    """The ``step.output`` behind each of the step's `needs`."""


class Job(BaseModel, frozen=True):
    """A subject, and the steps that they need, in order."""

    subject: Subject
    requests: dict[str, Request]


class Plan(BaseModel, frozen=True):
    """The cohort and the settings that the study should hold."""

    config: dict[str, Any]
    """The sections that shape the maps."""
    versions: dict[str, int]
    """Of each requested step. After an upgrade they still say how the maps were made."""
    jobs: list[Job]
    departed: list[Job] = []
    """Those who left when the list of subjects last changed, for ``--add`` to bring back."""
    for_prediction: bool = False

    @classmethod
    def read(cls, study: StudyFolder) -> "Plan":
        try:
            return cls.model_validate(read_json(study.plan_file))
        except (FileNotFoundError, ValueError) as error:
            raise InputError(
                f"{study.root} has no list of subjects yet. Run `adpipe preprocess INPUT STUDY` first."
            ) from error

    def write(self, study: StudyFolder) -> None:
        write_json(self.model_dump(), study.plan_file)

    @property
    def subjects(self) -> list[str]:
        return [job.subject.id for job in self.jobs]

    def asks_the_same(self, other: "Plan") -> bool:
        """Say whether another plan has the same subjects, visits and settings."""
        return self.config == other.config and [job.subject for job in self.jobs] == [job.subject for job in other.jobs]

    def imposed_on(self, config: Config) -> Config:
        """Give ``config`` the settings that made the maps."""
        return Config.model_validate(config.model_dump() | self.config)


def identify_inputs(step: Step, subject: Subject, identify: Callable[[Path], str]) -> str:
    """Digest the user's files that a step reads, each by `file_signature` or `file_digest`. Empty if it reads none."""
    scans = step.visits(subject)
    paths = [getattr(scan, column) for column in step.columns for scan in scans]

    def attempt(path: Path) -> str:
        try:
            return identify(path)
        except PermissionError:  # A series does without that visit, and must still notice changes to the others.
            return UNREADABLE

    try:
        return digest([path and attempt(path) for path in paths]) if paths else ""
    except OSError:
        return UNREADABLE  # Reading it as an image gives the message.


def request_for(
    step: Step, subject: Subject, config: Config, earlier: Collection[str], version: int | None = None
) -> Request | None:
    """Make the request of a step that follows the ``earlier`` ones, or None if the subject lacks its inputs."""
    inputs, needs = step.visit_inputs(subject), {}
    for name, sources in step.needs.items():
        found = next((source for source in sources if source.partition(".")[0] in earlier), "")
        if found or name not in step.optional:
            needs[name] = found
    if not (step.visits(subject) and all(needs.values())) or (step.columns and not all(inputs[step.columns[0]])):
        return None
    values = {name: inputs[name] for name in step.visit_fields if name not in step.columns}
    recipe = digest(version or step.version, settings_of(config, step.settings), values)
    return Request(recipe=recipe, signature=identify_inputs(step, subject, file_signature), needs=needs)


def plan_job(
    subject: Subject, config: Config, *, version: int | None = None, signatures: Mapping[str, str] | None = None
) -> Job:
    """Request each step of preprocessing that applies to a subject, at ``version`` or else its present one.

    ``signatures``, by step, stand for input files that were looked at earlier and may be gone.
    """
    requests: dict[str, Request] = {}
    for name, step in STEPS.items():
        if step.role in ("imaging", "import") and (request := request_for(step, subject, config, requests, version)):
            requests[name] = request.model_copy(update={"signature": (signatures or {}).get(name, request.signature)})
    return Job(subject=subject, requests=requests)
