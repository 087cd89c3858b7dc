"""The readers of OASIS-1, -2 and -3. The diagnosis comes from the Clinical Dementia Rating (CDR) at the visit."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from adpipe.config.cohort import CohortConfig
from adpipe.datasets.acquisition import with_acquisition
from adpipe.datasets.bids_images import T1_ENDING, bids_candidate, entities_of, unfit_because, with_unmarked_facts
from adpipe.datasets.choice import Candidate, choose_by_session
from adpipe.datasets.covariates import standard_sex
from adpipe.datasets.history import UNCERTAIN, History, diagnosis_at, with_outcome
from adpipe.datasets.labels import CONTROL
from adpipe.datasets.records import DAYS_PER_YEAR, Scan, some
from adpipe.datasets.scores import scores_at, scores_in
from adpipe.datasets.sheets import Layout, Reading, Row, rows_by
from adpipe.datasets.sidecars import own_sidecar
from adpipe.datasets.tree import Tree, find_tables
from adpipe.datasets.values import words_of

OASIS1_IMAGE = r"(OAS1_\d+)_(MR\d)_mpr(?:_n\d+_anon_sbj_111|-(\d)_anon)\.img"
OASIS2_IMAGE = r"mpr-(\d)\.nifti\.img"
OASIS3_IMAGE = rf"sub-(OAS3\d+)_sess?-(d\d+){T1_ENDING}"

_VISITS = Layout(
    {
        "id": "mriid id",
        "days": "mrdelay delay",
        "sex": "mf sex gender",
        "age": "age",
        "cdr": "cdr",
        "mmse": "mmse",
        "education": "educ",
    },
    required=("id", "cdr"),
    usual_name="oasis_(cross|longitudinal)",
    holds=lambda sheet: any(re.fullmatch(r"OAS[12]_\d+_MR\d+", row.code("id")) for row in sheet),
)
_OASIS3_TABLES = {
    "ratings": Layout(
        {"id": "oasisid", "days": "daystovisit", "age": "ageatvisit", "cdr": "cdrtot", "cause": "dx1"}
        | {"mmse": "mmse", "cdr_sb": "cdrsum"},
        required=("id", "days", "cdr"),
        usual_name="OASIS3_UDSb4",
        holds=lambda sheet: any(row.code("id").startswith("OAS3") for row in sheet),
    ),
    "people": Layout(
        {"id": "oasisid", "age": "ageatentry", "sex": "gender", "education": "educ"},
        ("id", "age"),
        usual_name="OASIS3_demographics",
    ),
    "scanners": Layout(
        {
            "id": "label",
            "field_strength": "magneticfieldstrength",
            "manufacturer": "manufacturer",
            "scanner_model": "manufacturersmodelname",
            "scanner_serial": "deviceserialnumber",
        },
        ("id", "field_strength"),
        usual_name="OASIS3_MR_json",
    ),
}
# The clinician's diagnosis, dx1, in lower-case words. "DAT" is dementia of the Alzheimer type.
_ALZHEIMERS = re.compile(r"(?!.*(cannot|can t|not) (be )?primary)((probable )?ad( dem|$)|dat\b|alzheimer)")
_NORMAL = re.compile(r"$|(cognitively )?normal$|no dementia$|non ?demented$|cn$")
_IMPAIRED = re.compile(r"(?!.*non ad)(unc\b|uncertain|0 5 in memory|incipient|cdr 0 5|mci\b)")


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


def _lacks_header(image: Path) -> bool:
    header = image.with_suffix(".hdr" if image.suffix == ".img" else ".HDR")
    return not header.is_file() or not header.stat().st_size


def read_oasis1(tree: Tree, config: CohortConfig, reading: Reading) -> list[Scan]:
    """Read OASIS-1, with the average of each visit's repeats where the download has it."""
    candidates = []
    for path, match in tree.matching(OASIS1_IMAGE):
        # Analyze records no orientation. These axes run to anterior, superior and left.
        scan = Scan(match[1], path.name, match[2], t1w=path, orientation="ASL")
        repeat = int(match[3] or 0)
        rank = {"has its header": _lacks_header(path), "the average of the repeats": repeat > 0, "first repeat": repeat}
        candidates.append(Candidate(scan, dict(rank)))
    scans = _with_visits(candidates, "oasis_cross-sectional.csv", tree, config, reading)
    if raw := [scan.subject for scan in scans if scan.t1w and "_sbj_111" not in scan.t1w.name]:
        reading.notes.append(
            f"With no SUBJ_111 image, a RAW one is used, taken to have the same axes ({len(raw)}): {some(raw)}."
        )
    return scans


def read_oasis2(tree: Tree, config: CohortConfig, reading: Reading) -> list[Scan]:
    """Read OASIS-2, with each visit's first whole repeat."""
    candidates = []
    for path, match in tree.matching(OASIS2_IMAGE):
        if visit := re.fullmatch(r"(OAS2_\d+)_(MR\d+)", path.parent.parent.name):
            scan = Scan(visit[1], f"{visit[0]} {path.name}", visit[2], t1w=path)
            candidates.append(Candidate(scan, {"has its header": _lacks_header(path), "first repeat": int(match[1])}))
    return _with_visits(candidates, "oasis_longitudinal_demographics.xlsx", tree, config, reading)


def _with_visits(images: list[Candidate], table: str, tree: Tree, config: CohortConfig, reading: Reading) -> list[Scan]:
    """Join the table of OASIS-1 or -2. Its Group column tells the future, and is never read."""
    rows = find_tables(tree, reading, {"visits": _VISITS})["visits"]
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
        age=row.age(scan.subject)[0],
        sex=standard_sex(row.text("sex")),
        covariates=_education(row) | scores_in(row),
    )


def read_oasis3(tree: Tree, config: CohortConfig, reading: Reading) -> list[Scan]:
    """Read OASIS-3, with each session's best T1 and the nearest clinical visit's diagnosis."""
    tables = find_tables(tree, reading, _OASIS3_TABLES)
    _note_ratings(tables["ratings"], "OASIS3_UDSb4_cdr.csv", config, reading)
    ratings, people, scanners = (rows_by(tables[kind], "id") for kind in _OASIS3_TABLES)
    names_causes = any(row.text("cause") for row in tables["ratings"])
    scans = []
    for subject, visits in choose_by_session(_oasis3_images(tree, scanners, reading), config).items():
        history = _history(ratings.get(subject, []), names_causes, config)
        if any(diagnosis == UNCERTAIN for _, diagnosis in history):
            reading.remark("Ratings are not used where dx1 is unclear, or once it names another cause", subject)
        for scan in visits:
            scan = with_outcome(replace(scan, diagnosis=diagnosis_at(history, scan.days or 0)), history)
            scans.append(_with_person(scan, people.get(subject, []), ratings.get(subject, [])))
    return scans


def _oasis3_images(tree: Tree, scanners: dict[str, list[Row]], reading: Reading) -> list[Candidate]:
    people = defaultdict(list)
    for path, match in tree.matching(OASIS3_IMAGE):
        sidecar = own_sidecar(path, reading) or own_sidecar(path, reading, path.parent.with_name("BIDS"))
        entities = entities_of(match[3])
        if fault := unfit_because(entities, sidecar):
            reading.remark(f"Not used, being {fault}", path.name)
            continue
        # The table has a row for every sequence of a session, so only what it says of the scanner is used.
        rows = scanners.get(f"{match[1]}_MR_{match[2]}".upper(), [])
        listed = ({column: row.raw(column) for column in row.sheet.places} for row in rows)
        scan = with_acquisition(Scan(match[1], path.name, match[2], int(match[2][1:]), path), *listed)
        people[scan.subject].append(bids_candidate(scan, entities, match[4], sidecar))
    return [candidate for images in people.values() for candidate in with_unmarked_facts(images)]


def _rating_day(row: Row) -> float | None:
    return row.number("days", -50_000, 50_000)


def _history(rows: list[Row], names_causes: bool, config: CohortConfig) -> History:
    """List one person's diagnoses. A rating counts where dx1 bears it out, and until dx1 names another cause."""
    visits = sorted(
        (days, diagnosis, words_of(row.text("cause") or ""))
        for row in rows
        if (days := _rating_day(row)) is not None and (diagnosis := _diagnosis(row, config))
    )
    history, other_cause = [], False
    for days, diagnosis, cause in visits:
        normal, impaired, alzheimers = (pattern.match(cause) for pattern in (_NORMAL, _IMPAIRED, _ALZHEIMERS))
        other_cause = other_cause or (diagnosis != CONTROL and not (normal or impaired or alzheimers))
        borne_out = {CONTROL: normal, "MCI": impaired or alzheimers, "AD": alzheimers}[diagnosis] or not names_causes
        history.append((days, diagnosis if borne_out and not other_cause else UNCERTAIN))
    return history


def _with_person(scan: Scan, person: list[Row], ratings: list[Row]) -> Scan:
    for row in person + ratings:
        row.owner = scan.subject
        age, days = row.age(scan.subject)[0], _rating_day(row) or 0
        if age is not None:
            scan = replace(scan, age=round(age + ((scan.days or 0) - days) / DAYS_PER_YEAR, 2))
            break
    scan = replace(scan, covariates=scores_at(((_rating_day(row), row) for row in ratings), scan.days or 0))
    if not person:
        return scan
    sex = {"1": "M", "2": "F"}.get(person[0].code("sex")) or standard_sex(person[0].text("sex"))
    return replace(scan, sex=sex, covariates=_education(person[0]) | scan.covariates)
