"""The tables of a BIDS folder: participants, sessions and scans, each read as its JSON sidecar describes it."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from adpipe.datasets.acquisition import as_text
from adpipe.datasets.covariates import standard_sex
from adpipe.datasets.labels import ENTRY_GROUPS
from adpipe.datasets.manifest import VISIT_COLUMNS, with_visit_columns
from adpipe.datasets.records import DAYS_PER_YEAR, Scan
from adpipe.datasets.sheets import Layout, Reading, Row, find_sheet
from adpipe.datasets.sidecars import InheritedSidecars
from adpipe.datasets.tree import Tree
from adpipe.datasets.values import name_key
from adpipe.errors import InputError

_COLUMNS = VISIT_COLUMNS | {"session": "sessionid session", "subject": "participantid"}
_PARTICIPANTS = Layout(
    _COLUMNS | {"diagnosis": "diagnosis diagnosisbl diagnosissc dx group", "age": "age agebl"}, required=("subject",)
)
_SESSIONS = Layout(_COLUMNS, required=("session",))
_ALL_SESSIONS = Layout(_COLUMNS, required=("subject", "session"))
_SCANS = Layout({"file": "filename", "date": "acqtime"}, required=("file",))
_HEADINGS = {"subject": "participant_id", "session": "session_id", "file": "filename"}
_UNITS_PER_YEAR = {"m": 12.0, "w": DAYS_PER_YEAR / 7, "d": DAYS_PER_YEAR}


@dataclass(frozen=True)
class TableEntry:
    """One row of a BIDS table."""

    row: Row
    covariates: dict[str, str]
    descriptions: dict[str, Any]
    """The table's sidecar, by the name key of each column."""

    def described(self, column: str, field: str) -> Any:
        """Look up what the sidecar says of a column, such as its Units."""
        description = self.descriptions.get(name_key(self.row.heading(column)))
        return description.get(field) if isinstance(description, dict) else None

    @property
    def session(self) -> str | None:
        """The session's label, without ses-."""
        return (self.row.text("session") or "").removeprefix("ses-") or None

    @property
    def has_entry_diagnosis(self) -> bool:
        """Whether the diagnosis is Clinica's at screening or baseline, and not the person's throughout."""
        return name_key(self.row.heading("diagnosis")) in ("diagnosissc", "diagnosisbl")

    def visit(self, subject: str) -> Scan:
        """Read the row as a visit with no image. A cell that cannot be read fails this subject alone."""
        row = self.row
        row.owner = subject
        unit = as_text(self.described("age", "Units")).casefold()
        scan = with_visit_columns(
            Scan(subject, row.source, self.session),
            row,
            self.covariates,
            by_date=not row.sheet.places.keys() & {"days", "months"},
            age_units_per_year=_UNITS_PER_YEAR.get(unit[:1], 1.0),
        )
        if row.heading("diagnosis") == "diagnosis_sc":
            scan = replace(scan, diagnosis=ENTRY_GROUPS.get(row.raw("diagnosis").upper()))
        if isinstance(levels := self.described("sex", "Levels"), dict) and (level := levels.get(scan.sex)):
            sex = standard_sex(as_text(level.get("Description") if isinstance(level, dict) else level))
            scan = replace(scan, sex=sex) if sex in ("M", "F", None) else scan
        # Clinica rounds OASIS-3's sessions to six months, and keeps the day here.
        day = re.fullmatch(r"d(\d{1,5})", self.covariates.get("source_session_id", ""))
        if day and scan.days is None:
            scan = replace(scan, days=float(day[1]), clocks={"days": float(day[1])})
        return scan


class BidsTables:
    """Reads the tables of one BIDS folder, those at its top once and a subject's own on request."""

    def __init__(self, tree: Tree, sidecars: InheritedSidecars, reading: Reading) -> None:
        self._tree, self._sidecars, self._reading = tree, sidecars, reading
        self.participants = self._by_subject("participants.tsv", _PARTICIPANTS)
        self._sessions = self._by_subject("sessions.tsv", _ALL_SESSIONS)

    def sessions(self, subject: str) -> list[list[TableEntry]]:
        """Give a subject's rows about sessions, from each table that may hold some. The most specific comes last."""
        try:
            own = self._entries(self._folder(subject), f"sub-{subject}_sessions.tsv", _SESSIONS)
        except InputError as error:
            self._reading.failures[subject] += error.args
            own = []
        shared = self._sessions[subject]
        for entry in (entry for entry in shared + own if not entry.session):
            entry.row.refuse("session", "names no session. Fill it in, or remove the row", subject)
        # Some datasets give participants.tsv one row for each session.
        return [
            [entry for entry in rows if entry.session] for rows in (self.participants.get(subject, []), shared, own)
        ]

    def scans(self, subject: str, session: str | None) -> list[TableEntry]:
        """Give the rows about a session's files, from its own scans table or its subject's."""
        folder = self._folder(subject)
        try:
            own = self._entries(f"{folder}{os.sep}ses-{session}", f"sub-{subject}_ses-{session}_scans.tsv", _SCANS)
            shared = own or self._entries(folder, f"sub-{subject}_scans.tsv", _SCANS)
        except InputError:
            self._reading.remark("A scans table cannot be read, so what it records is not checked", subject)
            return []
        return [entry for entry in shared if own or not session or f"_ses-{session}_" in entry.row.raw("file")]

    def _folder(self, subject: str) -> str:
        return f"{self._tree.root}{os.sep}sub-{subject}"

    def _by_subject(self, name: str, layout: Layout) -> dict[str, list[TableEntry]]:
        people = defaultdict(list)
        for entry in self._entries(str(self._tree.root), name, layout):
            people[entry.row.raw("subject").removeprefix("sub-")].append(entry)
        return people

    def _entries(self, folder: str, name: str, layout: Layout) -> list[TableEntry]:
        """Read a table if it is there. Raises InputError if it cannot be read."""
        if name not in self._tree.folders.get(folder, ()):
            return []
        sheet = find_sheet(Path(folder, name), self._reading, layout)
        if sheet is None:
            headings = " or ".join(_HEADINGS[column] for column in layout.required)
            raise InputError(f"{Path(folder, name)} has no {headings} column. Add it, as BIDS requires.")
        described = sheet.places.keys() & {"age", "sex"}
        fields = self._sidecars.fields(folder, name) if described else {}
        descriptions = {name_key(heading): value for heading, value in fields.items()}
        return [TableEntry(*entry, descriptions) for entry in zip(sheet.rows, sheet.covariates(), strict=True)]
