"""What surrounds a command's work on a study: its settings, log file, migration, lock and report."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from adpipe.api.logs import to_file
from adpipe.api.migrations import migrate
from adpipe.api.report import report_if_possible
from adpipe.api.status import SIMULATED_NOTICE
from adpipe.config import Config
from adpipe.config.loading import IMAGING_SECTIONS, as_overrides
from adpipe.errors import AdpipeError
from adpipe.study.dataset import create_study
from adpipe.study.layout import StudyFolder
from adpipe.study.locks import part_of_study, whole_study
from adpipe.study.settings import study_config
from adpipe.workflows.plan import Plan
from adpipe.workflows.steps import require_known_features

log = logging.getLogger(__name__)

Place = str | PathLike
Sources = Place | Sequence[Place]
Overrides = Mapping[str, Any] | Sequence[str]


def listed(items: Any) -> tuple[str, ...]:
    """Take one name or path, or several."""
    return tuple(map(str, [items] if isinstance(items, str | PathLike) else items))


def open_study(
    root: Place, config: Sources, overrides: Overrides, base: Sequence[str] = ()
) -> tuple[StudyFolder, Config]:
    """Find a study's folder, which need not exist yet, and a command's settings for it. Nothing is written."""
    study, words = StudyFolder(Path(root)), as_overrides(overrides) if isinstance(overrides, Mapping) else overrides
    return study, require_known_features(study_config(study, listed(config), listed(words), base=base))


def as_preprocessed(config: Config, study: StudyFolder) -> Config:
    """Impose the settings that made the maps: an analysis cannot change them, and its model must state them."""
    made = Plan.read(study).imposed_on(config)
    for name in IMAGING_SECTIONS:
        if getattr(made, name) != getattr(config, name):
            log.warning("The %s settings stay as the maps were made. `adpipe preprocess` can change them.", name)
    return made


@contextmanager
def working_on(
    study: StudyFolder, command: str, jobs: int, *, shared: bool = False, reports: bool = True
) -> Iterator[None]:
    """Make the study if need be, and end with its report. ``shared`` work runs beside other shards; all else waits."""
    create_study(study)
    with to_file(study.logs_dir, command):
        migrate(study)
        with part_of_study(study) if shared else whole_study(study):
            try:
                yield
            except AdpipeError:
                if reports:  # A refusal part-way, such as a group left too small, is when the quality pages are wanted.
                    report_if_possible(study, jobs=jobs, quiet=True)
                raise
            if reports:
                report_if_possible(study, jobs=jobs)
        if study.simulated:
            log.info(SIMULATED_NOTICE)
