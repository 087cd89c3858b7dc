"""ADNI's tables: image lists, quality ratings, DXSUM and ADNIMERGE."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from adpipe.datasets.history import NOT_ALZHEIMERS, History
from adpipe.datasets.labels import ENTRY_GROUPS
from adpipe.datasets.sheets import Layout, Row, Sheet
from adpipe.datasets.timing import session_days
from adpipe.datasets.values import MISSING

_MISSING = MISSING | {"-4", "-1", "-4.0", "-1.0"}
_PERSON = {"rid": "rid", "ptid": "ptid", "visit": "viscode2 viscode", "date": "examdate"}
_STATES = {"1": "CN", "2": "MCI", "3": "AD"} | ENTRY_GROUPS
_CHANGES = dict(zip("179248356", ["CN"] * 3 + ["MCI"] * 3 + ["AD"] * 3, strict=True))
_DIAGNOSIS_COLUMNS = {"diagnosis": _STATES, "current": _STATES, "change": _CHANGES, "dx": _STATES}
_PET = re.compile(r"pet(?!e)|av.?45|av.?1451|fdg|pib|amy|tau|fbb|suvr|tracer", re.IGNORECASE)


def _meaning(row: Row, column: str) -> str | None:
    return _DIAGNOSIS_COLUMNS[column].get(row.code(column).rpartition(" TO ")[2])  # Old copies: "MCI to Dementia".


def _holds_diagnoses(sheet: Sheet) -> bool:
    """Tell whether a table is in ADNI's codes, a few slips aside. One that counts from 0 means other things by them."""
    cells = [(row, column) for column in _DIAGNOSIS_COLUMNS for row in sheet if row.code(column)]
    foreign = [row.code(column) for row, column in cells if not _meaning(row, column)]
    return "0" not in foreign and 2 * len(foreign) <= len(cells)


def _rates_mri_series(sheet: Sheet) -> bool:
    """Tell MRIQUALITY from the PET quality tables, which have the same two headings and list images (I123)."""
    is_pet = _PET.search(" ".join([sheet.path.stem, *sheet.header]))
    return not is_pet and not any(row.code("series").startswith("I") for row in sheet)


LAYOUTS = {
    # The collection CSV, an advanced search's export, MPRAGEMETA and All_Images.
    "images": Layout(
        {
            "image": "imagedataid imageid imageuid",
            "subject": "subject subjectid participantid",
            "series": "seriesid",
            "date": "acqdate studydate scandate imagedate",
            "visit": "visit imagevisit",
            "group": "group researchgroup",
            "sex": "sex",
            "age": "age",
            "field_strength": "magstrength fieldstrength magneticfieldstrength",
            "manufacturer": "manufacturer scannermanufacturer",
            "scanner_model": "mfgmodel scannermodel manufacturersmodelname",
            "description": "sequence description seriesdescription",
            "protocol": "imagingprotocol",
        },
        ("image", "subject"),
        _MISSING,
        usual_name=".*MPRAGEMETA",
    ),
    "series_quality": Layout(
        _PERSON | {"series": "loniuid", "passed": "pass"},
        ("series", "passed"),
        _MISSING,
        usual_name=".*MRIQUALITY",
        holds=_rates_mri_series,
    ),
    "image_quality": Layout(_PERSON | {"image": "loniimage", "grade": "seriesquality"}, ("image", "grade"), _MISSING),
    "dxsum": Layout(
        _PERSON
        | {
            "diagnosis": "diagnosis",
            "current": "dxcurren",
            "change": "dxchange",
            "cause": "dxddue",
            "other_dementia": "dxothdem",
        },
        ("rid ptid", "date", "diagnosis current change"),
        _MISSING,
        usual_name=".*DXSUM",
        holds=_holds_diagnoses,
    ),
    "adnimerge": Layout(
        _PERSON
        | {"dx": "dx", "entry": "dxbl", "age": "age", "sex": "ptgender", "education": "pteducat", "apoe4": "apoe4"}
        | {"mmse": "mmse", "cdr_sb": "cdrsb", "adas13": "adas13"},
        ("rid ptid", "date", "dx entry"),
        _MISSING,
        usual_name=".*ADNIMERGE[._]",
        holds=_holds_diagnoses,
    ),
    # MRIMETA and MRI3META, with a row for each session.
    "sessions": Layout(_PERSON | {"field_strength": "fieldstrength"}, ("rid ptid", "date", "field_strength"), _MISSING),
}


def archive_id(row: Row, column: str) -> int | None:
    """Read an image or series id, with or without its letter."""
    digits = re.sub(r"^[IS]|[\s,.](?=\d{3}\b)", "", row.code(column))
    return int(digits) if digits.isdecimal() and len(digits) < 19 else None


@lru_cache(maxsize=65536)
def roster_id(ptid: str) -> str:
    """Give the RID in a participant's id: the number that follows a person from site to site."""
    return re.sub(r"\D", "", ptid.rpartition("_")[2]).lstrip("0")


def person_of(row: Row) -> str:
    """Give the RID of the person whom a row is about; empty if the table does not say."""
    return roster_id(row.code("ptid") or row.code("rid"))


def by_person(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """Group rows by RID."""
    people = defaultdict(list)
    for row in rows:
        people[person_of(row)].append(row)
    return people


def listed_fields(row: Row) -> dict[str, str]:
    """Gather what an image list says of the scanner: in columns, the protocol or a standard collection's name."""
    fields = {name: text for name in ("field_strength", "manufacturer", "scanner_model") if (text := row.text(name))}
    fields |= dict(re.findall(r"([^;=]+)=([^;]+)", row.raw("protocol")))
    if named := re.search(r"ADNI1.*[ _](1[._]5|3)T(?![a-z])", row.sheet.path.name, re.IGNORECASE):
        fields["tesla"] = named[1].replace("_", ".")
    return fields


def is_screening(visit: str) -> bool:
    """Tell whether a visit's code or name is that of a new participant's screening or baseline."""
    return bool(re.fullmatch(r"(4_)?(sc|scmri|bl)|v0[123]|.*(screening|baseline).*", visit, re.IGNORECASE))


def _state(row: Row) -> str | None:
    """Read the diagnosis at a visit, whichever phase's column holds it."""
    for column, meanings in _DIAGNOSIS_COLUMNS.items():
        if row.code(column):
            state = _meaning(row, column)
            if state is None:
                row.refuse(column, f"is none of ADNI's codes ({', '.join(meanings)}). Correct it, or leave it empty")
            elif state == "AD" and (row.code("cause") == "2" or row.code("other_dementia") == "1"):
                return NOT_ALZHEIMERS
            return state
    return ENTRY_GROUPS.get(row.code("entry")) if row.code("visit") == "BL" else None


def _months_code(row: Row) -> float | None:
    """Read the days from the baseline in a translated code. Others do not tell: y1 can be a rollover's eighth year."""
    return session_days(row.raw("visit")) if re.fullmatch(r"SC|BL|M\d+", row.code("visit")) else None


def diagnoses(rows: Sequence[Row], screening_day: float | None) -> History:
    """List one person's diagnoses. An undated row is placed by its code, from a dated row or the screening scan."""
    visits = [(row, row.day("date"), _months_code(row), state) for row in rows if (state := _state(row))]
    if any(row.code("visit") == "BL" for row, *_ in visits):  # The baseline visit settles what screening suggested.
        visits = [visit for visit in visits if visit[0].code("visit") != "SC"]
    anchors = sorted((code, day - code) for _, day, code, _ in visits if day and code is not None)
    start = anchors[0][1] if anchors else screening_day
    told: dict[float, tuple[Row, str]] = {}
    for row, day, code, state in visits:
        when = day or (start + code if start and code is not None else None)
        if when is not None:
            first, first_state = told.setdefault(when, (row, state))
            if first_state != state and first.sheet is not row.sheet:
                row.sheet.reading.problems.append(
                    f"{row.source} and {first.source} give one visit two diagnoses. Keep only the newer table."
                )
    return sorted((day, state) for day, (_, state) in told.items())
