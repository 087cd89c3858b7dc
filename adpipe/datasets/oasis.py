"""OASIS-1, -2 and -3 downloads as scans. The diagnosis is the Clinical Dementia Rating (CDR) at the visit."""

import re
from dataclasses import replace

from adpipe.config.cohort import CohortConfig
from adpipe.datasets.bids import T1W_ENTITIES, bids_candidate, sidecar_tesla
from adpipe.datasets.choice import Candidate, choose_by_session
from adpipe.datasets.history import History, diagnosis_at, with_outcome
from adpipe.datasets.labels import CONTROL, standard_sex
from adpipe.datasets.records import DAYS_PER_YEAR, Scan, some
from adpipe.datasets.sheets import Layout, Reading, Row, rows_by
from adpipe.datasets.tree import Tree, find_tables
from adpipe.datasets.values import tesla

OASIS1_IMAGE = r"(OAS1_\d+)_(MR\d)_mpr(?:_n\d+_anon_sbj_111|-(\d)_anon)\.img"
OASIS2_IMAGE = r"mpr-(\d)\.nifti\.img"
OASIS3_IMAGE = rf"sub-(OAS3\d+)_sess?-(d\d+){T1W_ENTITIES}"

_VISITS = Layout(
    {
        "id": "mriid id",
        "days": "mrdelay delay",
        "sex": "mf sex gender",
        "age": "age",
        "cdr": "cdr",
        "education": "educ",
    },
    required=("id", "cdr"),
)
_OASIS3_TABLES = {
    "ratings": Layout(
        {"id": "oasisid", "days": "daystovisit", "age": "ageatvisit", "cdr": "cdrtot", "cause": "dx1"},
        required=("id", "days", "cdr"),
    ),
    "people": Layout({"id": "oasisid", "age": "ageatentry", "sex": "gender", "education": "educ"}, ("id", "age")),
    "scanners": Layout({"id": "label", "field_strength": "magneticfieldstrength"}, ("id", "field_strength")),
}
_OTHER_DEMENTIA = re.compile(
    r"(?!AD\b|DAT\b).*(frontotemporal|ftd|dlb|lewy|vascular|non.?ad|parkinson|/pd)", re.IGNORECASE
)


def _diagnosis(row: Row, config: CohortConfig) -> str | None:
    rating = row.number("cdr", 0, 3)
    return None if rating is None else CONTROL if rating == 0 else config.cdr_half if rating < 1 else "AD"


def _education(row: Row) -> dict[str, str]:
    value = row.number("education", 0, 99)
    return {} if value is None else {"education": f"{value:g}"}


def _note_ratings(rows: list[Row], table: str, config: CohortConfig, reading: Reading) -> None:
    reading.notes.append(
        f"CDR 0 is read as CN, 0.5 as {config.cdr_half} (cohort.cdr_half), and 1 or more as AD."
        if rows
        else f"No table of ratings was found, so nobody has a diagnosis. Put {table} in the folder."
    )


def read_oasis1(tree: Tree, config: CohortConfig, reading: Reading) -> list[Scan]:
    candidates = []
    for path, match in tree.matching(OASIS1_IMAGE):
        # Analyze records no orientation. These axes run to anterior, superior and left.
        scan = Scan(match[1], path.name, match[2], t1w=path, orientation="ASL")
        repeat = int(match[3] or 0)
        candidates.append(Candidate(scan, {"the average of the repeats": repeat > 0, "first repeat": repeat}))
    scans = _with_visits(candidates, "oasis_cross-sectional.csv", tree, config, reading)
    if raw := [scan.subject for scan in scans if scan.t1w and "_sbj_111" not in scan.t1w.name]:
        reading.notes.append(
            f"With no SUBJ_111 image, a RAW one is used, taken to have the same axes ({len(raw)}): {some(raw)}."
        )
    return scans


def read_oasis2(tree: Tree, config: CohortConfig, reading: Reading) -> list[Scan]:
    candidates = []
    for path, match in tree.matching(OASIS2_IMAGE):
        if visit := re.fullmatch(r"(OAS2_\d+)_(MR\d+)", path.parent.parent.name):
            scan = Scan(visit[1], f"{visit[0]} {path.name}", visit[2], t1w=path)
            candidates.append(Candidate(scan, {"first repeat": int(match[1])}))
    return _with_visits(candidates, "oasis_longitudinal_demographics.xlsx", tree, config, reading)


def _with_visits(images: list[Candidate], table: str, tree: Tree, config: CohortConfig, reading: Reading) -> list[Scan]:
    """Join the table of OASIS-1 or -2. Its Group column tells the future, and is never read."""
    rows = find_tables(tree, reading, {"visits": _VISITS}, "oasis_(cross|longitudinal)")["visits"]
    _note_ratings(rows, table, config, reading)
    people = choose_by_session(images, config)
    scans = {f"{subject}_{scan.session}": scan for subject, visits in people.items() for scan in visits}
    for visit, same in rows_by(rows, "id").items():
        subject, _, session = visit.rpartition("_")
        if subject not in people:
            continue
        told = [_visit(scans.get(visit, Scan(subject, same[0].source, session)), row, config) for row in same]
        scans[visit] = told[0]
        if any(other != told[0] for other in told):
            reading.problems.append(f"{some(row.source for row in same)} disagree about {visit}. Keep one.")
    return list(scans.values())


def _visit(scan: Scan, row: Row, config: CohortConfig) -> Scan:
    return replace(
        scan,
        days=0 if scan.session == "MR1" else row.number("days", 0, 20_000),
        diagnosis=_diagnosis(row, config),
        age=row.number("age", 0, 130),
        sex=standard_sex(row.text("sex")),
        covariates=_education(row),
    )


def read_oasis3(tree: Tree, config: CohortConfig, reading: Reading) -> list[Scan]:
    tables = find_tables(tree, reading, _OASIS3_TABLES, "OASIS3_(UDSb4|demographics|MR_json)")
    _note_ratings(tables["ratings"], "OASIS3_UDSb4_cdr.csv", config, reading)
    ratings, people, scanners = (rows_by(tables[kind], "id") for kind in _OASIS3_TABLES)
    candidates = []
    for path, match in tree.matching(OASIS3_IMAGE):
        listed = (tesla(row.text("field_strength")) for row in scanners.get(f"{match[1]}_MR_{match[2]}".upper(), []))
        strength = next(filter(None, listed), None) or sidecar_tesla(path)
        scan = Scan(match[1], path.name, match[2], int(match[2][1:]), path, field_strength=strength)
        candidates.append(bids_candidate(scan, match[3]))
    scans, others = [], []
    for subject, visits in choose_by_session(filter(None, candidates), config).items():
        history, other_dementia = _history(ratings.get(subject, []), config)
        others += [subject] * other_dementia
        for scan in visits:
            scan = with_outcome(replace(scan, diagnosis=diagnosis_at(history, scan.days or 0)), history)
            scans.append(_with_person(scan, people.get(subject, []), ratings.get(subject, [])))
    if others:
        reading.notes.append(f"Ratings are not used once dx1 names another dementia ({len(others)}): {some(others)}.")
    return scans


def _rating_day(row: Row) -> float | None:
    return row.number("days", -50_000, 50_000)


def _history(rows: list[Row], config: CohortConfig) -> tuple[History, bool]:
    """The ratings up to any dementia that is not Alzheimer's, and whether there was one."""
    visits = sorted(
        (days, diagnosis, row.raw("cause"))
        for row in rows
        if (days := _rating_day(row)) is not None and (diagnosis := _diagnosis(row, config))
    )
    ends = [
        n for n, (_, diagnosis, cause) in enumerate(visits) if diagnosis != CONTROL and _OTHER_DEMENTIA.match(cause)
    ]
    return [visit[:2] for visit in visits[: ends[0] if ends else None]], bool(ends)


def _with_person(scan: Scan, person: list[Row], ratings: list[Row]) -> Scan:
    for row in person + ratings:
        age, days = row.number("age", 0, 130), _rating_day(row) or 0
        if age is not None:
            scan = replace(scan, age=round(age + ((scan.days or 0) - days) / DAYS_PER_YEAR, 2))
            break
    if not person:
        return scan
    sex = {"1": "M", "2": "F"}.get(person[0].code("sex")) or standard_sex(person[0].text("sex"))
    return replace(scan, sex=sex, covariates=_education(person[0]))
