"""One subject's steps, as the store has them."""

import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from filelock import Timeout

from adpipe.config import Config
from adpipe.datasets.records import Subject, file_label
from adpipe.study.digests import digest, file_digest
from adpipe.study.files import write_json, write_text
from adpipe.study.layout import StudyFolder
from adpipe.study.locks import subject_lock
from adpipe.study.store import Freshness, Result, Store
from adpipe.workflows.plan import Job, Request, identify_inputs, request_for
from adpipe.workflows.step import Findings, Step
from adpipe.workflows.steps import LATER_VISITS, SEGMENTATION, STEPS, providers


class StepResult(Result):
    """The record of a finished step."""

    signature: str = ""
    content: str = ""
    """Digest of the bytes that the input files held when they had this ``signature``."""
    findings: Findings = Findings()


class _Failure(Result):
    reason: str


class SubjectState(NamedTuple):
    """How a subject's preprocessing stands."""

    status: Literal["ok", "failed", "pending", "excluded"]
    reason: str = ""


class SubjectResults:
    """The key, the record and the freshness of each step that is requested of a subject."""

    def __init__(self, study: StudyFolder, job: Job) -> None:
        self.study, self.store, self.job, self.id = study, Store(study), job, job.subject.id
        self.requests: dict[str, Request] = {}
        self.keys: dict[str, str] = {}
        self.freshness: dict[str, Freshness] = {}
        self.stored: dict[str, StepResult] = {}
        for name, request in job.requests.items():
            self.look_up(name, request)

    def name(self, result: str) -> str:
        """The store's name for one of the subject's results."""
        return f"sub-{file_label(self.id)}/{result}"

    def key(self, request: Request, content: str) -> str:
        upstream = [self.keys[source.partition(".")[0]] for source in request.needs.values()]
        return digest(request.recipe, content, upstream)

    def look_up(self, name: str, request: Request) -> None:
        """Ask the store about one step."""
        if result := self.store.read(self.name(name), StepResult):
            self.stored[name] = result
        # Files that have not been read yet stand for themselves by their signature, which no result's key holds.
        content = result.content if result and result.signature == request.signature else request.signature
        self.requests[name], self.keys[name] = request, self.key(request, content)
        self.freshness[name] = self.store.freshness(result, self.keys[name])

    def demand(self, step: Step, config: Config) -> bool:
        """Request a step that waits for an analysis, with that analysis's settings. Returns whether it applies."""
        request = request_for(step, self.job.subject, config, self.job.requests)
        if request and request != self.requests.get(step.name):
            self.look_up(step.name, request)
        return bool(request)

    def falls_back(self, config: Config) -> bool:
        """Request the later visits alone, if the baseline has failed. Returns whether that applies."""
        has_failed = self.state().status == "failed" and self.freshness.get(SEGMENTATION.name) != "done"
        return has_failed and self.demand(LATER_VISITS, config)

    def findings(self, name: str) -> Findings:
        """Give what a step found, or nothing if it is not current."""
        return self.stored[name].findings if self.freshness.get(name) == "done" else Findings()

    def file(self, step: Step, output: str) -> Path | None:
        """The path of an output, if its step is current and made it."""
        if self.freshness.get(step.name) != "done":
            return None
        path = step.file(self.study, self.id, output)
        return path if f"{path.parts[-3]}/anat/{path.name}" in self.stored[step.name].files else None

    def provider(self, feature: str, modulated: bool = True) -> tuple[Step, str] | None:
        """The requested step that gives a feature, and the name of its output."""
        return next((pair for pair in providers(feature, modulated) if pair[0].name in self.requests), None)

    def feature_file(self, feature: str, modulated: bool = True) -> Path | None:
        """The file of a feature: the user's own if given, or else adpipe's. None if it is missing or incomplete."""
        found = self.provider(feature, modulated)
        return self.file(*found) if found and not self.findings(found[0].name).faults else None

    def lineage(self, feature: str) -> list[Step]:
        """List the step that gives a feature, and then all that it rests on."""
        found = self.provider(feature)
        names = [found[0].name] if found else []
        for name in names:
            names += {source.partition(".")[0] for source in self.requests[name].needs.values()} - set(names)
        return [STEPS[name] for name in names]

    def state(self) -> SubjectState:
        """Say how preprocessing stands, whether or not the subject is excluded."""
        if self.job.subject.problem:
            return SubjectState("failed", self.job.subject.problem)
        if all(self.freshness[name] == "done" for name in self.job.requests):
            return SubjectState(
                "ok", " ".join(filter(None, (self.findings(name).refusal for name in self.job.requests)))
            )
        failure = self.store.read(self.name("failure"), _Failure)
        if failure and failure.key == digest(self.job.requests):
            return SubjectState("failed", failure.reason)
        return SubjectState("pending")

    def record_failure(self, reason: str) -> None:
        """Note why the present requests failed. An empty reason clears the note."""
        if reason:
            self.store.record(self.name("failure"), _Failure(key=digest(self.job.requests), reason=reason))
        else:
            self.store.discard(self.name("failure"))

    def tidy(self, holds_inputs: Callable[[Step, Subject, str], bool]) -> None:
        """Accept inputs that were only touched, copied or moved, and remove the steps that no longer apply.

        ``holds_inputs`` says whether a step's files have the bytes of a result's `content`.
        """
        subject, unwanted = self.job.subject, []
        for name in (child.removesuffix(".json") for child in self.store.children(self.name(""))):
            if name in STEPS.keys() - self.requests and not request_for(STEPS[name], subject, Config(), self.requests):
                unwanted.append(name)
        redated = [name for name, result in self.stored.items() if result.signature != self.requests[name].signature]
        if subject.problem or not (unwanted or redated):
            return
        with suppress(Timeout), subject_lock(self.study, self.id).acquire(blocking=False):  # Or a shard is redoing it.
            for name in unwanted:
                self.store.discard(self.name(name))
            for name in redated:
                result = self.store.read(self.name(name), StepResult)
                if result and holds_inputs(STEPS[name], subject, result.content):
                    result.signature = self.requests[name].signature
                    self.store.record(self.name(name), result)

    def start(self, name: str) -> StepResult:
        """Remove a step's old result, and read its inputs to make the record that `finish` completes."""
        self.store.discard(self.name(name))
        request, content = self.requests[name], identify_inputs(STEPS[name], self.job.subject, file_digest)
        self.keys[name] = self.key(request, content)
        return StepResult(key=self.keys[name], signature=request.signature, content=content)

    def needed_files(self, name: str) -> dict[str, Path]:
        """The paths in the study of a step's `needs`, by input."""
        sources = {field: source.split(".") for field, source in self.requests[name].needs.items()}
        return {field: STEPS[step].file(self.study, self.id, output) for field, (step, output) in sources.items()}

    def finish(self, name: str, result: StepResult, files: Mapping[str, Path], findings: Findings) -> None:
        """Copy a step's files into the study with their BIDS sidecars, and record it as done."""
        result.findings = findings
        with self.store.replacing(self.name(name), result) as draft:
            for field, source in files.items():
                output, path = STEPS[name].outputs[field], STEPS[name].file(self.study, self.id, field)
                shutil.copyfile(source, draft(path))
                stem = path.name.partition(".")[0]
                if output.sidecar:
                    write_json(output.sidecar, draft(path.with_name(f"{stem}.json")))
                if output.labels:
                    rows = "".join(f"{index}\t{label}\n" for label, index in output.labels.items())
                    write_text(f"index\tname\n{rows}", draft(path.with_name(f"{stem}.tsv")))

    def run_here(self, name: str, config: Config, overrides: tuple[str, ...] = ()) -> None:
        """Run a visit's step in this process. Starting Nipype would take longer than a light step does."""
        step, result = STEPS[name], self.start(name)
        result.overrides, visits = list(overrides), step.visit_inputs(self.job.subject)
        inputs: dict[str, Any] = {field: visits[field][0] for field in step.visit_fields}
        with self.study.scratch_files() as temporary:
            self.finish(name, result, *step.run(config, inputs | self.needed_files(name), temporary))
