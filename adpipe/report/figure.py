"""A figure's file, which the store has drawn again only when what it shows has changed."""

from collections.abc import Callable
from pathlib import Path

from adpipe.study.digests import digest
from adpipe.study.layout import StudyFolder
from adpipe.study.store import Result, Store

STYLE_VERSION = 2
"""Raise it whenever the same results would be drawn differently."""


class StoredFigure:
    """A figure in the store. ``shows`` is all that it depends on, and ``draw`` returns its SVG."""

    def __init__(self, study: StudyFolder, path: Path, shows: object, draw: Callable[[], str]) -> None:
        self.path, self.draw, self.store = path, draw, Store(study)
        self.name, self.key = path.relative_to(study.root).as_posix(), digest(STYLE_VERSION, shows)

    def is_current(self) -> bool:
        return self.store.is_current(self.name, self.key)

    def refresh(self) -> None:
        if not self.is_current():
            with self.store.replacing(self.name, Result(key=self.key)) as draft:
                draft(self.path).write_text(self.draw(), "utf-8")
