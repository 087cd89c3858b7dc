"""A BIDS folder, Clinica's included, as scans."""

import json
import os
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from adpipe.config.cohort import CohortConfig
from adpipe.datasets.choice import Candidate, choose_images
from adpipe.datasets.labels import ENTRY_GROUPS
from adpipe.datasets.manifest import VISIT_COLUMNS, with_visit_columns
from adpipe.datasets.records import DAYS_PER_YEAR, Scan, some
from adpipe.datasets.sheets import Layout, Reading, Row, find_sheet
from adpipe.datasets.timing import in_order
from adpipe.datasets.tree import NIFTI, Tree
from adpipe.datasets.values import tesla
from adpipe.errors import InputError

T1W_ENTITIES = rf"((?:_[a-z]+-[^_.]+)*)_T1w{NIFTI}"
_COLUMNS = VISIT_COLUMNS | {"session": "sessionid session"}
_PARTICIPANTS = Layout(
    _COLUMNS
    | {"subject": "participantid", "diagnosis": "diagnosis diagnosisbl diagnosissc dx group", "age": "age agebl"},
    required=("subject",),
)
_SESSIONS = Layout(_COLUMNS, required=("session",))
_SCANS = Layout({"file": "filename", "date": "acqtime"}, required=("file",))


def bids_candidate(scan: Scan, entities: str) -> Candidate | None:
    """Rank a T1w by the entities after its session. Derivatives and phase images are no candidates."""
    found = dict(re.findall(r"_([a-z]+)-([^_]+)", entities))
    if found.keys() & {"space", "desc"} or found.get("part", "mag") != "mag":
        return None
    run, echo = (int(text) if (text := found.get(key, "")).isdecimal() else 0 for key in ("run", "echo"))
    kind = [f"{key}-{value}" for key, value in found.items() if key not in ("run", "ses")]
    rank: dict[str, float | str] = {
        "no contrast agent": "ce" in found,
        "plainest name": len(kind),
        "first echo": echo,
        "first run": run,
    }
    return Candidate(scan, rank, "_".join(kind) or "plain T1w")


def sidecar_tesla(image: Path) -> float | None:
    try:
        with open(re.sub(NIFTI + "$", ".json", str(image)), "rb") as sidecar:  # noqa: PTH123 (quicker than Path)
            return tesla(str(json.load(sidecar)["MagneticFieldStrength"]))
    except (OSError, ValueError, KeyError, TypeError):  # The sidecar and this field are both optional.
        return None


def read_bids(tree: Tree, config: CohortConfig, reading: Reading) -> list[Scan]:
    images: dict[str, list[tuple[Path, str | None, str]]] = defaultdict(list)
    root = str(tree.root)
    for path, match in tree.matching(rf"sub-([^_]+)(?:_ses-([^_]+))?{T1W_ENTITIES}"):
        place = re.fullmatch(r"/?sub-([^/]+)/(?:ses-([^/]+)/)?anat/[^/]+", str(path)[len(root) :].replace(os.sep, "/"))
        if place and (place[1] != match[1] or match[2] not in (None, place[2] or match[2])):
            reading.problems.append(
                f"{path} is named for another subject or session than its folder. Move or rename it."
            )
        elif place:
            images[place[1]].append((path, place[2] or match[2], match[3]))
    people = defaultdict(list)
    for row, covariates in _rows(tree, root, "participants.tsv", _PARTICIPANTS, reading):
        people[row.raw("subject").removeprefix("sub-")].append((row, covariates))
    scans = [scan for label in images for scan in _subject(label, images[label], people[label], tree, config, reading)]
    known = people.keys() | {path.name[4:] for path in tree.root.glob("sub-*") if path.is_dir()}
    if without := sorted(known - {scan.subject for scan in scans}):
        reading.notes.append(f"Left out, with no T1w image ({len(without)}): {some(without)}.")
    return scans


_Described = tuple[Row, dict[str, str]]


def _rows(tree: Tree, folder: str, name: str, layout: Layout, reading: Reading) -> list[_Described]:
    """A table's rows with their covariates; none if the file is absent."""
    if name not in tree.folders.get(folder, ()):
        return []
    sheet = find_sheet(Path(folder, name), reading, layout)
    if sheet is None:
        heading = {"subject": "participant_id", "session": "session_id", "file": "filename"}[layout.required[0]]
        reading.problems.append(f"{Path(folder, name)} has no {heading} column. Add it, as BIDS requires.")
        return []
    return list(zip(sheet.rows, sheet.covariates(), strict=True))


def _described(scan: Scan, row: Row, covariates: dict[str, str]) -> Scan:
    scan = with_visit_columns(scan, row, by_date=not row.sheet.places.keys() & {"days", "months"})
    return replace(scan, covariates=scan.covariates | covariates) if covariates else scan


def _subject(
    label: str,
    images: list[tuple[Path, str | None, str]],
    person_rows: list[_Described],
    tree: Tree,
    config: CohortConfig,
    reading: Reading,
) -> list[Scan]:
    folder = f"{tree.root}{os.sep}sub-{label}"
    # Some datasets give participants.tsv one row for each session.
    rows = [entry for entry in person_rows if entry[0].text("session")]
    visits = _visits(label, rows, reading)
    visits |= _visits(label, _rows(tree, folder, f"sub-{label}_sessions.tsv", _SESSIONS, reading), reading)
    several = len({session for _, session, _ in images}) > 1
    undated = several and all(visit.days is None for visit in visits.values())
    candidates = defaultdict(list)
    for path, session, entities in images:
        visit = visits.get(session) or Scan(label, "", session)
        scan = replace(
            visit,
            source=path.name,
            t1w=path,
            days=_acquired(path, label, session, tree, reading) if undated else visit.days,
            field_strength=visit.field_strength or (sidecar_tesla(path) if several else None),
        )
        if candidate := bids_candidate(scan, entities):
            candidates[session].append(candidate)
    if not candidates:
        return []
    scans = choose_images(candidates.values(), config)
    scans += [visit for session, visit in visits.items() if session not in candidates]
    person = _visits(label, [entry for entry in person_rows if not entry[0].text("session")], reading).get(None)
    return _with_person(scans, person) if person else scans


def _visits(label: str, rows: list[_Described], reading: Reading) -> dict[str | None, Scan]:
    visits: dict[str | None, Scan] = {}
    for row, covariates in rows:
        session = (row.text("session") or "").removeprefix("ses-") or None
        visit = _described(Scan(label, row.source, session), row, covariates)
        if "diagnosis" in row.sheet.places and row.sheet.header[row.sheet.places["diagnosis"]] == "diagnosis_sc":
            visit = replace(visit, diagnosis=ENTRY_GROUPS.get(row.raw("diagnosis").upper()))
        first = visits.setdefault(session, visit)
        if first is not visit:
            reading.problems.append(f"{row.source} duplicates {first.source}. Remove one.")
    return visits


def _acquired(image: Path, label: str, session: str | None, tree: Tree, reading: Reading) -> int | None:
    """The session's date, from its own scans file or its subject's."""
    rows = _rows(tree, str(image.parent.parent), f"sub-{label}_ses-{session}_scans.tsv", _SCANS, reading)
    rows = rows or _rows(tree, f"{tree.root}{os.sep}sub-{label}", f"sub-{label}_scans.tsv", _SCANS, reading)
    return min(
        filter(None, (row.day("date") for row, _ in rows if f"_ses-{session}_" in row.raw("file"))), default=None
    )


def _with_person(scans: list[Scan], person: Scan) -> list[Scan]:
    """Sex and site hold throughout. Age and diagnosis hold at entry: copied forward, they would pass for stability."""
    try:
        ordered = in_order(scans)[0]
    except InputError:  # Reported when the visits are paired.
        ordered = scans
    baseline = next(scan for scan in ordered if scan.t1w)
    entry = ordered[0] if any(scan.diagnosis for scan in scans) else baseline
    age = person.age and round(person.age + (baseline.days or 0) / DAYS_PER_YEAR, 2)
    at_baseline = {"age": age, "conversion_months": person.conversion_months, "followed_months": person.followed_months}
    filled = []
    for scan in scans:
        values: dict[str, Any] = {"sex": person.sex, "site": person.site}
        values |= {"diagnosis": person.diagnosis} if scan.session == entry.session else {}
        values |= at_baseline if scan.session == baseline.session else {}
        lacking = {name: value for name, value in values.items() if getattr(scan, name) is None}
        filled.append(replace(scan, covariates=person.covariates | scan.covariates, **lacking))
    return filled
