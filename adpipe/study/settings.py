"""The settings that a study keeps from one command to the next."""

from collections.abc import Sequence
from pathlib import Path

from adpipe.config import Config
from adpipe.config.loading import KEPT_SECTIONS, load_config
from adpipe.config.yaml_text import commented_yaml
from adpipe.study.dataset import require_study_or_room
from adpipe.study.files import write_text
from adpipe.study.layout import StudyFolder

_HEADING = "# Later commands keep these settings. `adpipe preprocess` and `adpipe run` rewrite this file.\n\n"


def keep_settings(config: Config, study: StudyFolder) -> None:
    write_text(_HEADING + commented_yaml(config, only=KEPT_SECTIONS), study.config_file)


def study_config(
    study: StudyFolder, sources: Sequence[str | Path], overrides: Sequence[str], *, base: Sequence[str] = ()
) -> Config:
    """The study's own settings, beneath those of this command."""
    require_study_or_room(study)
    return load_config([*filter(Path.exists, [study.config_file]), *sources], overrides, base=base)
