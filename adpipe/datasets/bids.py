"""The reader of BIDS folders, Clinica's included."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from adpipe.config.cohort import CohortConfig
from adpipe.datasets.acquisition import as_text, with_acquisition
from adpipe.datasets.bids_images import T1_ENDING, bids_candidate, entities_of, unfit_because, with_unmarked_facts
from adpipe.datasets.bids_tables import BidsTables, TableEntry
from adpipe.datasets.choice import Candidate, choose_images
from adpipe.datasets.clocks import entry_contradictions
from adpipe.datasets.history import NEAR_DAYS
from adpipe.datasets.records import DAYS_PER_YEAR, Scan
from adpipe.datasets.sheets import Reading
from adpipe.datasets.sidecars import InheritedSidecars
from adpipe.datasets.timing import days_since_entry, in_order
from adpipe.datasets.tree import Tree
from adpipe.datasets.values import parse_date
from adpipe.errors import ScanError

_NAME = re.compile(rf"sub-([^_]+)(?:_ses-([^_]+))?{T1_ENDING}", re.IGNORECASE)
_FOLDER = re.compile(r"/?sub-([^/]+)/(?:ses-([^/]+)/)?anat")
_ROW_VALUES = ("days", "diagnosis", "age", "sex", "site", "field_strength", "conversion_months", "followed_months")


class _BidsImage(NamedTuple):
    path: Path
    session: str | None
    entities: dict[str, str]
    suffix: str
    sidecar: dict[str, Any]


def read_bids(tree: Tree, config: CohortConfig, reading: Reading) -> list[Scan]:
    """Read every visit of every subject, with the best T1 of each session."""
    sidecars = InheritedSidecars(tree, reading)
    tables = BidsTables(tree, sidecars, reading)
    images = _find_images(tree, sidecars, reading)
    scans = [scan for label in images for scan in _subject(label, images[label], tables, config, reading)]
    known = tables.participants.keys() | {path.name[4:] for path in tree.root.glob("sub-*/") if path.is_dir()}
    for label in sorted(known - {scan.subject for scan in scans}):
        reading.remark("Left out, with no T1w image", label)
    return scans


def _find_images(tree: Tree, sidecars: InheritedSidecars, reading: Reading) -> dict[str, list[_BidsImage]]:
    images, root = defaultdict(list), str(tree.root)
    for folder, names in tree.folders.items():
        if not (place := _FOLDER.fullmatch(folder[len(root) :].replace(os.sep, "/"))):
            continue
        for match in filter(None, map(_NAME.fullmatch, names)):
            path, session = Path(folder, match.string), place[2] or match[2]
            if place[1] != match[1] or match[2] not in (None, session):
                reading.failures[place[1]].append(
                    f"{path} is named for another subject or session than its folder. Move or rename it."
                )
            sidecar = sidecars.fields(folder, match.string)
            images[place[1]].append(_BidsImage(path, session, entities_of(match[3]), match[4], sidecar))
    return images


def _subject(
    label: str, images: list[_BidsImage], tables: BidsTables, config: CohortConfig, reading: Reading
) -> list[Scan]:
    faults = [unfit_because(image.entities, image.sidecar) for image in images]
    if all(faults):
        reading.failures[label].append(f"{images[0].path} is {faults[0]}. Add a T1 scan of the whole head.")
        return [Scan(label, images[0].path.name)]
    visits: dict[str | None, Scan] = {}
    spellings = {image.session.casefold(): image.session for image in images if image.session}
    for entries in tables.sessions(label):
        for named, visit in _visits(label, entries, reading).items():
            session = named and spellings.get(named.casefold(), named)
            if session != named and all(image.session != named for image in images):
                visit = replace(visit, session=session)
            visits[visit.session] = _completed(visit, visits[visit.session]) if visit.session in visits else visit
    usable = [image for image, fault in zip(images, faults, strict=True) if not fault]
    listed = {session: tables.scans(label, session) for session in dict.fromkeys(image.session for image in usable)}
    candidates = [_candidate(label, image, visits.get(image.session), listed[image.session]) for image in usable]
    by_session = defaultdict(list)
    for candidate in _by_scan_dates(with_unmarked_facts(candidates)):
        by_session[candidate.scan.session].append(candidate)
    scans = choose_images(by_session.values(), config)
    scans += [visit for session, visit in visits.items() if session not in by_session]
    entries = [entry for entry in tables.participants.get(label, []) if not entry.session]
    if person := _visits(label, entries, reading).get(None):
        reading.problems += entry_contradictions(person, scans)
        return _with_person(scans, person, entries[0].has_entry_diagnosis)
    return scans


def _visits(label: str, entries: list[TableEntry], reading: Reading) -> dict[str | None, Scan]:
    visits: dict[str | None, Scan] = {}
    for entry in entries:
        visit = entry.visit(label)
        first = visits.setdefault(visit.session, visit)
        if first is not visit:
            reading.problems.append(f"{visit.source} duplicates {first.source}. Remove one.")
    return visits


def _completed(visit: Scan, other: Scan) -> Scan:
    """Fill the gaps in one table's row about a session from another table's."""
    gaps = {name: getattr(other, name) for name in _ROW_VALUES if getattr(visit, name) is None}
    gaps |= {name: getattr(other, name) | getattr(visit, name) for name in ("covariates", "acquisition", "clocks")}
    capped = other.age_capped if visit.age is None else visit.age_capped
    return replace(visit, source=f"{visit.source} with {other.source}", age_capped=capped, **gaps)


def _candidate(label: str, image: _BidsImage, visit: Scan | None, listed: list[TableEntry]) -> Candidate:
    """Describe an image by its row in the scans table, then by its session's row, then by its sidecars."""
    stem = image.path.name.partition(".")[0]
    own = [entry for entry in listed if re.split(r"[/\\]", entry.row.raw("file"))[-1].partition(".")[0] == stem]
    day, source = _scan_date(label, own + listed, image.sidecar)
    sources = " with ".join(filter(None, [visit.source if visit else "", source])) or image.path.name
    scan = replace(visit or Scan(label, "", image.session), source=sources, t1w=image.path)
    if day:
        scan = replace(scan, clocks=scan.clocks | {"scan dates": day})
    if own and own[0].covariates:
        described = with_acquisition(Scan(label, ""), own[0].covariates)
        strength = described.field_strength or scan.field_strength
        scan = replace(scan, field_strength=strength, acquisition=scan.acquisition | described.acquisition)
    return bids_candidate(scan, image.entities, image.suffix, image.sidecar)


def _scan_date(label: str, listed: list[TableEntry], sidecar: dict[str, Any]) -> tuple[int | None, str]:
    """Give the day of the first dated row and that row's name, or else the sidecar's day."""
    for entry in listed:
        entry.row.owner = label
        if day := entry.row.day("date"):
            return day, entry.row.source
    if stamp := sidecar.get("AcquisitionDateTime") or sidecar.get("AcquisitionDate"):
        with suppress(ValueError):  # Anonymisers leave all sorts here.
            return parse_date(as_text(stamp), set()).toordinal(), ""
    return None, ""


def _by_scan_dates(candidates: list[Candidate]) -> list[Candidate]:
    """Time the images by their own dates, which beat those of the clinic's visits if they are on the same calendar."""
    scans = [candidate.scan for candidate in candidates]
    days = [scan.clocks.get("scan dates", 0) for scan in scans]
    if not any(days):
        return candidates
    if len(set(days)) == 1 and (day := date.fromordinal(int(days[0]))).month == day.day == 1 and day.year <= 1925:
        # An anonymiser's one date for every scan.
        scans = [replace(s, clocks={k: v for k, v in s.clocks.items() if k != "scan dates"}) for s in scans]
    elif all(
        day and abs(day - (day if s.days is None else s.days)) <= NEAR_DAYS for s, day in zip(scans, days, strict=True)
    ):
        scans = [replace(scan, days=day) for scan, day in zip(scans, days, strict=True)]
    return [replace(candidate, scan=scan) for candidate, scan in zip(candidates, scans, strict=True)]


def _with_person(scans: list[Scan], person: Scan, diagnosed_at_entry: bool) -> list[Scan]:
    """Add a participant's row to their visits.

    Sex and site hold throughout. Age and diagnosis hold at entry: copied forward, they would pass for stability.
    """
    try:
        ordered = in_order(scans)[0]
    except ScanError:  # Reported when the visits are paired.
        ordered = scans
    baseline = next(scan for scan in ordered if scan.t1w)
    entry = ordered[0] if any(scan.diagnosis for scan in scans) else baseline
    start_days = days_since_entry(ordered[0].session)  # The folder may lack the first sessions.
    outdated = diagnosed_at_entry and person.diagnosis != "AD" and start_days + (entry.days or 0) > NEAR_DAYS
    at_baseline: dict[str, Any] = {name: getattr(person, name) for name in ("conversion_months", "followed_months")}
    if person.age and baseline.age is None:
        at_baseline["age"] = round(person.age + (start_days + (baseline.days or 0)) / DAYS_PER_YEAR, 2)
    sex = None if any(scan.sex for scan in scans) else person.sex  # Else pairing spreads the sessions' own.
    filled = []
    for scan in scans:
        values: dict[str, Any] = {"sex": sex, "site": person.site, "field_strength": person.field_strength}
        if scan.session == entry.session and not outdated:
            values["diagnosis"] = person.diagnosis
        if scan.session == baseline.session:
            values |= at_baseline
        lacking = {name: value for name, value in values.items() if getattr(scan, name) is None}
        if "age" in lacking:
            lacking["age_capped"] = person.age_may_be_capped
        covariates, acquisition = person.covariates | scan.covariates, person.acquisition | scan.acquisition
        filled.append(replace(scan, covariates=covariates, acquisition=acquisition, **lacking))
    return filled
