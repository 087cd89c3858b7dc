"""The report's files: pages from templates, figures beside them, and nothing left from an earlier report."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from textwrap import wrap
from typing import Any, TypeVar
from urllib.parse import quote

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from adpipe import __version__
from adpipe.report import words
from adpipe.report.figure import StoredFigure
from adpipe.report.words import Row
from adpipe.study.files import read_table, write_text
from adpipe.study.layout import NO_REASON, StudyFolder
from adpipe.study.store import Store

log = logging.getLogger(__name__)

T = TypeVar("T")

TEMPLATES = Path(__file__).parent / "templates"

_FILTERS = """
    name region regions features measure covariate removed_in_folds capital listed sizes
    number significant percent probability points p_value where
"""
_ASSETS = ("report.css", "report.js", "memory.js", "review.js")
_NOTE_LETTERS = 130  # A line of as many fits under a figure that spans the page.
_MAX_WARNINGS = 5  # One fault often repeats for every subject; the log has them all.


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
    )
    environment.filters |= {name: getattr(words, name) for name in _FILTERS.split()}
    environment.globals["NO_REASON"] = NO_REASON
    return environment


def as_rows(table: pd.DataFrame) -> list[Row]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def read_rows(path: Path) -> list[Row]:
    return as_rows(read_table(path, text=["notes"]))


class Site:
    """The writer of a report's files. Addresses are relative to the study, so a copy of it works anywhere."""

    def __init__(self, study: StudyFolder, *, simulated: bool) -> None:
        self.study, self.simulated = study, simulated
        self._written: set[str] = set()
        self._faults = 0
        self._root = os.path.join(study.root, "")  # noqa: PTH118  Slicing text is 20 times faster than relative_to.
        for name in _ASSETS:
            self._write(self.render(name), study.report_dir / name)

    def address(self, path: Path) -> str:
        return quote(str(path).removeprefix(self._root).replace(os.sep, "/"))

    def links(self, folder: Path, names: Sequence[str]) -> dict[str, str]:
        """The addresses of those files that are still there."""
        return {name: self.address(folder / name) for name in names if (folder / name).exists()}

    def _keep(self, path: Path) -> str:
        self._written.add(address := self.address(path))
        return address

    def _write(self, text: str, path: Path) -> str:
        return self._keep(write_text(text, path))

    def attempt(self, what: str, make: Callable[[], T]) -> T | None:
        """Make one part of the report, or warn and give None. A damaged file then costs only that part."""
        try:
            return make()
        except Exception as error:
            self._faults += 1
            log.debug("The report lacks %s", what, exc_info=True)
            if self._faults <= _MAX_WARNINGS:
                log.warning("The report lacks %s (%s: %s). No result is harmed.", what, type(error).__name__, error)
            return None

    def show(self, figure: StoredFigure) -> str | None:
        """The address of the figure, now up to date."""

        def refreshed() -> str:
            figure.refresh()
            return self._keep(figure.path)

        return self.attempt(figure.path.name, refreshed)

    def figure(self, name: str, draw: str, *inputs: Any, notes: Sequence[str] = (), shows: object = None) -> str | None:
        """Bring a figure up to date, and give its address. ``shows`` stands for the contents of inputs that are files.

        ``draw`` is a function of this package as ``module:name``, so that Matplotlib is imported only to draw. Those
        of the modules named ``*_pictures`` return a `Drawing`, and the others a Matplotlib figure.
        """
        notes = [line for note in [*notes, *[words.SIMULATED] * self.simulated] for line in wrap(note, _NOTE_LETTERS)]

        def svg() -> str:
            function = resolve_name(f"adpipe.report.{draw}")
            if "_pictures:" in draw:
                return function(*inputs).svg(*notes)
            return resolve_name("adpipe.report.charts:as_svg")(function, inputs, notes)

        return self.show(StoredFigure(self.study, self.study.report_dir / f"{name}.svg", [shows or inputs, notes], svg))

    def render(self, template: str, **values: Any) -> str:
        return _templates().get_template(template).render(values, simulated=self.simulated, version=__version__)

    def page(self, template: str, path: Path, **values: Any) -> str:
        root = "../" * self.address(path).count("/")
        return self._write(self.render(template, root=root, **values), path)

    def remove_leftovers(self) -> None:
        """Remove the last report's files that this one lacks. A figure that a user saved here stays."""
        listing = self.study.state_dir / "report-files.txt"
        leftovers = set(listing.read_text().split() if listing.exists() else ()) - self._written
        for path in self.study.report_dir.rglob("*") if leftovers else ():
            if self.address(path) in leftovers:
                path.unlink()
                Store(self.study).discard(path.relative_to(self.study.root).as_posix())
        write_text("\n".join(sorted(self._written)), listing)
