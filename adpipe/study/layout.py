"""Where everything lies in a study folder. No file in it names the folder's own place, so it can be moved."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory

from adpipe.datasets.records import STATE_FOLDER, file_label
from adpipe.study.files import read_json

NO_REASON = "Excluded by the user."
"""What excluded.tsv holds for a subject who was excluded without a reason."""


class StudyFolder:
    """The paths of a study. ``records_dir`` holds its plan and its store, where these are not the study's own."""

    def __init__(self, root: Path, records_dir: Path | None = None) -> None:
        self.root = root
        self.subjects_file = root / "subjects.tsv"
        self.excluded_file = root / "excluded.tsv"
        self.config_file = root / "config.yaml"
        self.description_file = root / "dataset_description.json"
        self.report_file = root / "report.html"
        self.report_dir = root / "report"
        self.logs_dir = root / "logs"
        self.source_dir = root / "sourcedata"
        self.state_dir = root / STATE_FOLDER
        self.scratch_dir = self.state_dir / "scratch"
        self.records_dir = records_dir or self.state_dir
        self.plan_file = self.records_dir / "cohort.json"

    @property
    def simulated(self) -> bool:
        """Whether the subjects are the demo's, made from the template."""
        return self.description_file.exists() and bool(read_json(self.description_file).get("Simulated"))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for temporary files. It is removed afterwards or, after a kill, by the next command."""
        self.scratch_dir.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=self.scratch_dir, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    @contextmanager
    def scratch_files(self) -> Iterator[Callable[[str], Path]]:
        """Give a function that names a temporary file by its ending. The files go as those of `scratch` do.

        They have no folder of their own, since removing one can take longer than writing a small result.
        """
        self.scratch_dir.mkdir(parents=True, exist_ok=True)
        paths = []

        def temporary(ending: str) -> Path:
            paths.append(self.scratch_dir / f"{token_hex(8)}-{ending}")
            return paths[-1]

        try:
            yield temporary
        finally:
            for path in paths:
                with suppress(OSError):
                    path.unlink()

    def task_dir(self, name: str) -> Path:
        return self.root / name

    def subject_file(self, subject: str, suffix: str) -> Path:
        """The path of a subject's file. ``suffix`` is all that follows ``sub-<label>_``."""
        name = f"sub-{file_label(subject)}"
        return self.root.joinpath(name, "anat", f"{name}_{suffix}")

    def subject_page(self, subject: str) -> Path:
        return self.report_dir.joinpath("subjects", f"sub-{file_label(subject)}.html")
