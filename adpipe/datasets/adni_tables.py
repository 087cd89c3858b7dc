"""ADNI's tables: image lists, quality ratings, DXSUM and ADNIMERGE."""

import re
from collections.abc import Sequence

from adpipe.datasets.history import History
from adpipe.datasets.labels import ENTRY_GROUPS
from adpipe.datasets.sheets import Layout, Row
from adpipe.datasets.timing import session_days
from adpipe.datasets.values import MISSING, tesla

_MISSING = MISSING | {"-4", "-1", "-4.0", "-1.0"}
_PERSON = {"rid": "rid", "ptid": "ptid", "visit": "viscode2 viscode", "date": "examdate"}
USUAL_NAMES = r"(?!.*dict).*(DXSUM|ADNIMERGE[._]|MPRAGEMETA|MRIQUALITY)"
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
            "protocol": "imagingprotocol",
        },
        ("image", "subject"),
        _MISSING,
    ),
    "series_quality": Layout({"series": "loniuid", "passed": "pass"}, ("series", "passed"), _MISSING),
    "image_quality": Layout({"image": "loniimage", "grade": "seriesquality"}, ("image", "grade"), _MISSING),
    "dxsum": Layout(
        _PERSON | {"diagnosis": "diagnosis", "current": "dxcurren", "change": "dxchange"},
        ("rid ptid", "date", "diagnosis current change"),
        _MISSING,
    ),
    "adnimerge": Layout(
        _PERSON
        | {"dx": "dx", "entry": "dxbl", "age": "age", "sex": "ptgender", "education": "pteducat", "apoe4": "apoe4"},
        ("rid ptid", "date", "dx entry"),
        _MISSING,
    ),
}
_STATES = {"1": "CN", "2": "MCI", "3": "AD"} | ENTRY_GROUPS
_CHANGES = dict(zip("179248356", ["CN"] * 3 + ["MCI"] * 3 + ["AD"] * 3, strict=True))


def archive_id(row: Row, column: str) -> int | None:
    """An image or series id, with or without its letter."""
    digits = re.sub(r"^[IS]|[\s,.](?=\d{3}\b)", "", row.code(column))
    return int(digits) if digits.isdecimal() and len(digits) < 19 else None


def roster_id(ptid: str) -> str:
    """The number that follows a person from site to site."""
    return re.sub(r"\D", "", ptid.rpartition("_")[2]).lstrip("0")


def listed_tesla(row: Row) -> float | None:
    """From a column, from the protocol, or from the name of a standard collection such as ADNI1_Complete_1Yr_1.5T."""
    protocol = re.search(r"Field Strength=([\d.]+)", row.raw("protocol"))
    named = re.search(r"ADNI1.*[ _](1[._]5|3)T(?![a-z])", row.sheet.path.name, re.IGNORECASE)
    text = row.text("field_strength") or (protocol and protocol[1]) or (named and named[1].replace("_", "."))
    return tesla(text or None)


def is_screening(visit: str) -> bool:
    return bool(re.fullmatch(r"(4_)?(sc|scmri|bl)|v0[123]|.*(screening|baseline).*", visit, re.IGNORECASE))


def _state(row: Row) -> str | None:
    """The diagnosis at a visit, whichever phase's column holds it."""
    for column, meanings in ("diagnosis", _STATES), ("current", _STATES), ("change", _CHANGES), ("dx", _STATES):
        if code := row.code(column):
            state = meanings.get(code.rpartition(" TO ")[2])  # Old copies write "MCI to Dementia".
            if state is None:
                row.refuse(column, f"is none of ADNI's codes ({', '.join(meanings)}). Correct it, or leave it empty")
            return state
    return ENTRY_GROUPS.get(row.code("entry")) if row.code("visit") == "BL" else None


def _months_code(row: Row) -> float | None:
    """Only translated codes count from the baseline: y1 can be a rollover's eighth year."""
    return session_days(row.raw("visit")) if re.fullmatch(r"SC|BL|M\d+", row.code("visit")) else None


def diagnoses(rows: Sequence[Row], screening_day: float | None) -> History:
    """One person's diagnoses. An undated row is placed by its code, from a dated row or the screening scan."""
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
