"""What a step of preprocessing declares, and how one is run."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from adpipe.config import Config
from adpipe.datasets.records import DAYS_PER_YEAR, Scan, Subject
from adpipe.geometry.mesh import Mesh
from adpipe.geometry.volume import Volume
from adpipe.shape.gifti import save_surface
from adpipe.study.layout import StudyFolder
from adpipe.workflows.images import write_arrays, write_image


class Feature(NamedTuple):
    """A measurement that analyses can use, under its name in ``features.sets``."""

    name: str
    title: str
    noun: str
    """Completes "has no"."""
    space: Literal["voxels", "vertices"] = "voxels"
    is_change: bool = False
    """Whether ``features.confounds.change_covariates`` apply to it."""


@dataclass(frozen=True)
class Output:
    """One file of a step."""

    suffix: str
    sidecar: Mapping[str, Any] = field(default_factory=dict)
    """The fields of its BIDS JSON file."""
    labels: Mapping[str, int] = field(default_factory=dict)
    """The names of a segmentation's values, for its BIDS TSV file."""
    byte_step: float | None = None
    """If given, values are stored as bytes: multiples of this."""
    feature: Feature | None = None
    modulated: bool | None = None
    """The value of ``features.maps.modulated`` under which it gives its feature; None for either."""


class VisitFindings(BaseModel):
    """What the series step found of one scan."""

    quality: float | None = None
    fault: str = ""
    diagnostics: dict[str, float] = {}
    """Further columns of visits.tsv."""


class SeriesFindings(BaseModel):
    """What all of a subject's visits show. It is kept apart from the measures and regions, which may be features."""

    visits: list[VisitFindings] = []
    """One for each of the step's visits."""
    used: list[int] = []
    """The indices of those that were measured together."""
    changes_pct: dict[str, list[float]] = {}
    """By region, 100 times the log of each used visit's volume over the first's."""
    first_ml: dict[str, float] = {}
    """The first used visit's volumes, where it is not the baseline."""


class Findings(BaseModel):
    """What a step found, beside its files."""

    measures: Mapping[str, float | str | None] = {}
    """Columns of subjects.tsv."""
    regions: dict[str, dict[str, float]] = {}
    """By the name of a table, such as ``regional_volumes``, the subject's row."""
    fingerprint: str = ""
    """Identifies the image, to find one scan under two subjects."""
    refusal: str = ""
    """Why outputs are missing, although the subject has not failed."""
    faults: dict[str, str] = {}
    """The cause for each missing output, where the others stand."""
    series: SeriesFindings = SeriesFindings()


def baseline(subject: Subject) -> Sequence[Scan]:
    """Pick the first visit."""
    return [subject.baseline]


def pair(subject: Subject) -> Sequence[Scan]:
    """Pick the two visits of Shi et al.: the baseline and the follow-up, or none if there is no follow-up."""
    return subject.scans if subject.followup else []


def series(subject: Subject) -> Sequence[Scan]:
    """Pick every visit that may give a rate, after the baseline."""
    return subject.series


def after_baseline(subject: Subject) -> Sequence[Scan]:
    """Pick the series without its baseline, unless the subject's rows are themselves in doubt."""
    later = subject.series[1:]
    return later if len(later) > 1 and subject.problem in ("", subject.visits[0].unused) else []


@dataclass(frozen=True, eq=False)
class Step:
    """One unit of a subject's work. Its Nipype interface, key, sidecars and column in `status` follow from this."""

    name: str
    function: str
    """``module:name``. It takes a `Config` and the inputs by name, and returns outputs by name and `Findings`."""
    algorithm: str
    """The module whose ``ALGORITHM_VERSION`` is raised when the same inputs would give other results."""
    outputs: Mapping[str, Output]
    scope: Literal["visit", "subject"] = "visit"
    """A visit's step gets one value of each column. A subject's gets lists over its visits, and their ``years``."""
    visits: Callable[[Subject], Sequence[Scan]] = baseline
    columns: tuple[str, ...] = ()
    """The manifest's files that it reads. It applies where all its visits have the first."""
    by_scanner: bool = False
    """Whether it also gets each visit's ``part``: a number that visits on one scanner share."""
    needs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Inputs from other steps, each the first ``step.output`` of these that the subject has."""
    optional: tuple[str, ...] = ()
    """Those of `needs` that a subject may lack. They are then None."""
    settings: tuple[str, ...] = ()
    """The keys or sections of the settings that it reads."""
    role: Literal["imaging", "import", "on demand", "fallback"] = "imaging"
    """Imaging runs in a process of its own, an import copies the user's file, and a step on demand waits for an
    analysis. A fallback is imaging that runs only where the baseline has failed."""

    @property
    def version(self) -> int:
        return resolve_name(f"{self.algorithm}:ALGORITHM_VERSION")

    def file(self, study: StudyFolder, subject: str, output: str) -> Path:
        return study.subject_file(subject, self.outputs[output].suffix)

    def visit_inputs(self, subject: Subject) -> dict[str, list[Any]]:
        """List each of `columns`, the orientation and the years since the baseline, over the step's visits."""
        scans, start = self.visits(subject), subject.baseline.days or 0
        inputs = {name: [getattr(scan, name) for scan in scans] for name in (*self.columns, "orientation", "part")}
        return inputs | {"years": [((scan.days or 0) - start) / DAYS_PER_YEAR for scan in scans]}

    @property
    def visit_fields(self) -> tuple[str, ...]:
        """The names of the inputs that come from the manifest."""
        timing = ("years",) if self.scope == "subject" else ()
        return (*self.columns, "orientation", *timing, *["part"] * self.by_scanner) if self.columns else ()

    def run(
        self, config: Config, inputs: Mapping[str, Any], place: Callable[[str], Path]
    ) -> tuple[dict[str, Path], Findings]:
        """Call the step's function, and save each output where ``place`` puts its suffix."""
        values, findings = resolve_name(self.function)(config, **inputs)
        files = {name: place(self.outputs[name].suffix) for name in values}
        for name, value in values.items():
            if isinstance(value, Volume):
                write_image(value, files[name], byte_step=self.outputs[name].byte_step)
            elif isinstance(value, Mesh):
                save_surface(value, files[name], space="scanner")
            elif isinstance(value, Path):
                shutil.copyfile(value, files[name])
            else:
                write_arrays(value, files[name])
        return files, findings
