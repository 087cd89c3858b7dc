"""Where everything lies in a study folder. No file in it names the folder's own place, so it can be moved."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal

from adpipe.atlases.template import SPACE
from adpipe.datasets.records import STATE_FOLDER, file_label
from adpipe.errors import InputError
from adpipe.study.files import read_json, read_table
from adpipe.study.freshness import file_digest
from adpipe.study.records import Record

if TYPE_CHECKING:
    import pandas as pd

_ON_MAP_GRID = f"space-{SPACE}_res-2"

GM = "label-GM_probseg.nii.gz"
WM = "label-WM_probseg.nii.gz"
CSF = "label-CSF_probseg.nii.gz"
BRAIN_MASK = "desc-brain_mask.nii.gz"
BRAIN = "desc-brain_T1w.nii.gz"
STRUCTURES = "seg-structures_dseg.nii.gz"
GM_WARPED = f"{_ON_MAP_GRID}_label-GM_probseg.nii.gz"
GM_MODULATED = f"{_ON_MAP_GRID}_label-GM_desc-modulated_density.nii.gz"
BRAIN_WARPED = f"{_ON_MAP_GRID}_desc-brain_T1w.nii.gz"
# BIDS names a transform for the way images travel, and these constants for the way points do.
TEMPLATE_TO_SCAN = f"from-T1w_to-{SPACE}_mode-image_xfm.nii.gz"
SCAN_TO_TEMPLATE = f"from-{SPACE}_to-T1w_mode-image_xfm.nii.gz"

DISPLACEMENT = "desc-displacement_change.nii.gz"
MAGNITUDE = f"{_ON_MAP_GRID}_desc-magnitude_change.nii.gz"
LOG_JACOBIAN = f"{_ON_MAP_GRID}_desc-logjacobian_change.nii.gz"
BEFORE = "space-halfway_desc-before_T1w.nii.gz"
AFTER = "space-halfway_desc-after_T1w.nii.gz"

# Copies of the user's own files, on their own grids.
SUPPLIED_GM = "desc-supplied_density.nii.gz"
SUPPLIED_DM = "desc-supplied_change.nii.gz"
SUPPLIED_LABELS = "desc-supplied_dseg.nii.gz"

MapKind = Literal["gm", "gm_unmodulated", "dm", "logjacobian"]
_MAP_ENDINGS = {
    "gm": (SUPPLIED_GM, GM_MODULATED),
    "gm_unmodulated": (SUPPLIED_GM, GM_WARPED),
    "dm": (SUPPLIED_DM, MAGNITUDE),
    "logjacobian": (LOG_JACOBIAN,),
}


def is_supplied(path: Path) -> bool:
    """Whether a subject's file is a copy of the user's own."""
    return path.name.endswith((SUPPLIED_GM, SUPPLIED_DM, SUPPLIED_LABELS))


@dataclass(frozen=True)
class Study:
    root: Path

    @property
    def subjects_file(self) -> Path:
        return self.root / "subjects.tsv"

    @property
    def regional_volumes_file(self) -> Path:
        return self.root / "regional_volumes.tsv"

    @property
    def excluded_file(self) -> Path:
        return self.root / "excluded.tsv"

    @property
    def config_file(self) -> Path:
        return self.root / "config.yaml"

    @property
    def report_file(self) -> Path:
        return self.root / "report.html"

    @property
    def report_dir(self) -> Path:
        return self.root / "report"

    @property
    def logs_dir(self) -> Path:
        return self.root / "logs"

    @property
    def source_dir(self) -> Path:
        """The demo's scans."""
        return self.root / "sourcedata"

    @property
    def state_dir(self) -> Path:
        """adpipe's own bookkeeping and caches."""
        return self.root / STATE_FOLDER

    @property
    def description_file(self) -> Path:
        return self.root / "dataset_description.json"

    @property
    def plan_file(self) -> Path:
        return self.state_dir / "plan.json"

    @property
    def scratch_dir(self) -> Path:
        return self.state_dir / "scratch"

    @property
    def simulated(self) -> bool:
        """Whether the subjects are the demo's, made from the template."""
        return self.description_file.exists() and bool(read_json(self.description_file).get("Simulated"))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for large temporary files. It is removed afterwards or, after a kill, by the next command."""
        self.scratch_dir.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self.scratch_dir, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def task_dir(self, name: str) -> Path:
        return self.root / name

    def task_names(self) -> list[str]:
        """The tasks that have a folder."""
        return sorted(path.name for path in self.root.glob("*-vs-*") if path.is_dir())

    def subject_dir(self, subject: str) -> Path:
        return self.root / f"sub-{file_label(subject)}"

    def subject_file(self, subject: str, ending: str) -> Path:
        """``ending`` includes the extension."""
        name = f"sub-{file_label(subject)}"
        return self.root.joinpath(name, "anat", f"{name}_{ending}")

    def subject_page(self, subject: str) -> Path:
        return self.root.joinpath("report", "subjects", f"sub-{file_label(subject)}.html")

    def record_file(self, subject: str) -> Path:
        return self.state_dir.joinpath("records", f"{file_label(subject)}.json")

    def record(self, subject: str) -> Record:
        return Record.read(self.record_file(subject))

    def subjects(self) -> pd.DataFrame:
        """One row for each subject that is ok, failed or excluded, in the cohort's order. Empty cells are NaN."""
        if not self.subjects_file.exists():
            raise InputError(f"{self.root} has no subjects.tsv yet. Run `adpipe preprocess INPUT STUDY` first.")
        return read_table(self.subjects_file)

    def regional_volumes(self) -> pd.DataFrame:
        """Grey matter in ml, a column a region, indexed by subject. Only segmented scans have a row."""
        return read_table(self.regional_volumes_file).set_index("subject")

    def map_file(self, subject: str, kind: MapKind) -> Path | None:
        """The user's own map if given, which may lie on any grid in MNI space; else adpipe's."""
        return self._first(subject, _MAP_ENDINGS[kind])

    def labels_file(self, subject: str) -> Path | None:
        """The user's own segmentation if given; else adpipe's."""
        return self._first(subject, (SUPPLIED_LABELS, STRUCTURES))

    def labels_files(self, subjects: Iterable[str]) -> list[Path]:
        """Of those who have one."""
        return list(filter(None, map(self.labels_file, subjects)))

    def stamp(self, subject: str, path: Path) -> str:
        """A digest that changes just when this file of the subject does. Preprocessing's files are not read for it."""
        ending = path.name.partition("_")[2]
        key = next((step.key for step in self.record(subject).steps.values() if ending in step.files), None)
        return f"{key}_{ending}" if key else file_digest(path)

    def _first(self, subject: str, endings: tuple[str, ...]) -> Path | None:
        return next(filter(Path.exists, (self.subject_file(subject, ending) for ending in endings)), None)
