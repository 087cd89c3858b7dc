"""The steps of preprocessing: which a subject needs, what each depends on, and how its results are put in place."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import Timeout

from adpipe.config import Config
from adpipe.datasets.records import Subject
from adpipe.study import layout
from adpipe.study.freshness import digest, file_digest, file_signature
from adpipe.study.layout import Study
from adpipe.study.locks import subject_lock
from adpipe.study.plan import Job
from adpipe.study.records import Record, Request, Step
from adpipe.study.sidecars import remove_with_sidecars, write_sidecars

SUPPLIED = {"gm": layout.SUPPLIED_GM, "dm": layout.SUPPLIED_DM, "labels": layout.SUPPLIED_LABELS}
"""The steps that only bring the user's own file into the study."""

ANATOMY_FILES = {
    "gm": layout.GM,
    "wm": layout.WM,
    "csf": layout.CSF,
    "brain_mask": layout.BRAIN_MASK,
    "brain": layout.BRAIN,
    "structures": layout.STRUCTURES,
    "gm_warped": layout.GM_WARPED,
    "gm_modulated": layout.GM_MODULATED,
    "brain_warped": layout.BRAIN_WARPED,
    "template_to_scan": layout.TEMPLATE_TO_SCAN,
    "scan_to_template": layout.SCAN_TO_TEMPLATE,
}
CHANGE_FILES = {
    "displacement": layout.DISPLACEMENT,
    "magnitude": layout.MAGNITUDE,
    "log_jacobian": layout.LOG_JACOBIAN,
    "before": layout.BEFORE,
    "after": layout.AFTER,
}
_ENDINGS = {name: [ending] for name, ending in SUPPLIED.items()}
_ENDINGS |= {"anatomy": list(ANATOMY_FILES.values()), "change": list(CHANGE_FILES.values())}


class Source(NamedTuple):
    path: Path
    orientation: str | None


def sources(subject: Subject) -> dict[str, dict[str, Source]]:
    """The images that each of the subject's steps depends on, by role."""
    first, second = subject.baseline, subject.followup
    steps = {name: {name: Source(path, first.orientation)} for name in SUPPLIED if (path := getattr(first, name))}
    if first.t1w:
        roles = {"t1w": first.t1w, "mask": first.mask}
        steps["anatomy"] = {role: Source(path, first.orientation) for role, path in roles.items() if path}
        if second and second.t1w:
            roles = {"followup": second.t1w, "followup_mask": second.mask}
            later = {role: Source(path, second.orientation) for role, path in roles.items() if path}
            steps["change"] = steps["anatomy"] | later
    return steps


def _settings(name: str, config: Config) -> list[Any]:
    # The imaging code is imported late, since a cohort of finished maps never needs it.
    if name == "anatomy":
        from adpipe.imaging import anatomy

        return [anatomy.ALGORITHM_VERSION, config.segmentation]
    if name == "change":
        from adpipe.imaging import change

        return [*_settings("anatomy", config), change.ALGORITHM_VERSION, config.longitudinal]
    return []


def _each(identify: Callable[[Path], str], images: dict[str, Source]) -> dict[str, str]:
    def attempt(path: Path) -> str:
        try:
            return identify(path)
        except OSError:
            return "unreadable"  # Reading it as an image gives the message.

    return {role: attempt(source.path) for role, source in images.items()}


def plan_job(subject: Subject, config: Config) -> Job:
    requests = {}
    for name, images in sources(subject).items():
        orientations = {role: source.orientation for role, source in images.items()}
        interval_years = subject.interval_years if name == "change" else None
        settings = digest(_settings(name, config), orientations, interval_years)
        requests[name] = Request(settings=settings, signature=digest(_each(file_signature, images)))
    return Job(subject=subject, requests=requests)


def step_key(job: Job, name: str) -> str:
    return digest(job.requests[name].settings, _each(file_digest, sources(job.subject)[name]))


def accept_unchanged_files(study: Study, job: Job) -> None:
    """Inputs that were only touched, copied or moved leave a step up to date."""

    def redated(record: Record) -> list[str]:
        pairs = ((name, record.steps[name].request, now) for name, now in job.requests.items() if name in record.steps)
        return [name for name, then, now in pairs if then != now and then.settings == now.settings]

    subject = job.subject.id
    if job.subject.problem or not redated(study.record(subject)):
        return
    with suppress(Timeout), subject_lock(study, subject).acquire(blocking=False):  # Else a shard is redoing it.
        record = study.record(subject)
        for name in redated(record):
            if record.steps[name].key == step_key(job, name):
                record.steps[name].request = job.requests[name]
        record.write(study.record_file(subject))


def forget_steps(study: Study, subject: str, names: list[str]) -> None:
    """Withdraw the steps' record first and their files second, so that a kill leaves nothing vouched for."""
    record = study.record(subject)
    for name in names:
        if record.steps.pop(name, None):
            record.write(study.record_file(subject))
        for ending in _ENDINGS[name]:
            remove_with_sidecars(study.subject_file(subject, ending))


def forget_unrequested(study: Study, job: Job) -> None:
    """Remove, for instance, the change maps of a follow-up that has left the manifest."""
    forget_steps(study, job.subject.id, [name for name in _ENDINGS if name not in job.requests])


@contextmanager
def performing(study: Study, job: Job, name: str) -> Iterator[Step]:
    """Write the step's files and fill in the `Step` inside this block. Only its end records the step as done."""
    subject = job.subject.id
    forget_steps(study, subject, [name])
    step = Step(request=job.requests[name], key=step_key(job, name))
    yield step
    written = {ending: study.subject_file(subject, ending) for ending in _ENDINGS[name] if not step.refusal}
    for ending, path in written.items():
        write_sidecars(path, ending)
        step.files[ending] = path.stat().st_size
    record = study.record(subject)
    record.steps[name] = step
    record.write(study.record_file(subject))
