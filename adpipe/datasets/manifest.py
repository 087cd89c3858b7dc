"""The reader of manifests: tables with a row for each scan."""

from collections import Counter
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from adpipe.datasets.acquisition import FACTS, with_acquisition
from adpipe.datasets.covariates import standard_sex
from adpipe.datasets.dicom import is_dicom, series_fields
from adpipe.datasets.paths import locate_files
from adpipe.datasets.records import DAYS_PER_MONTH, FILE_COLUMNS, Scan, some
from adpipe.datasets.sheets import Layout, Reading, Row, Sheet, find_sheet
from adpipe.datasets.sidecars import own_sidecar
from adpipe.datasets.values import name_key, tesla
from adpipe.errors import InputError

VISIT_COLUMNS = {
    "days": "days",
    "months": "months",
    "date": "date scandate acqdate acqtime acquisitiondate examdate examinationdate visitdate",
    "diagnosis": "diagnosis dx group",
    "age": "age ageyears ageatscan",
    "sex": "sex gender mf",
    "site": "site centre center",
    "field_strength": "fieldstrength magneticfieldstrength",
    "conversion_months": "conversionmonths",
    "followed_months": "followedmonths",
}
MANIFEST = Layout(
    {
        "subject": "subject subjectid participantid participant ptid id",
        "session": "session sessionid visit timepoint",
        "t1w": "t1w t1 t1wpath t1path",
        **{column: column for column in ("orientation", "mask", "labels", "gm", "dm")},
        **VISIT_COLUMNS,
    },
    required=("subject", "t1w gm dm labels"),
)


def read_manifest(path: Path, reading: Reading) -> list[Scan]:
    """Read every row of a manifest, those of clinical visits included."""
    sheet = find_sheet(path, reading, MANIFEST)
    if sheet is None:
        raise InputError(
            f"{path} has no header row with a subject column and one of t1w, gm, dm or labels. "
            "A manifest is a CSV, TSV or XLSX table that starts like this: subject,t1w,diagnosis"
        )
    _note_headings(sheet)
    if sheet.remark_lines:
        reading.notes.append(f"Skipped as comments, units or totals: rows {some(sheet.remark_lines)}.")
    texts = (text for row in sheet for column in FILE_COLUMNS if (text := row.text(column)))
    paths = locate_files(texts, path.parent, reading.notes)
    # Days and dates are two clocks. A subject uses days only if no row of theirs has a date alone.
    dated = {row.raw("subject") for row in sheet if row.text("date") and not (row.text("days") or row.text("months"))}
    scans = []
    for row, covariates in zip(sheet, sheet.covariates(), strict=True):
        subject = row.raw("subject")
        scan = Scan(
            subject,
            row.source,
            row.text("session"),
            orientation=_orientation(row),
            **{column: paths[text] for column in FILE_COLUMNS if (text := row.text(column))},  # type: ignore[arg-type]
        )
        if subject:
            scans.append(with_visit_columns(scan, row, covariates, by_date=subject in dated))
        else:
            reading.problems.append(f"{row.source} has no subject. Fill it in, or remove the row.")
    counts = Counter(scan.subject for scan in scans if scan.t1w)
    return [_with_recorded_acquisition(scan, counts[scan.subject] > 1, reading) for scan in scans]


def with_visit_columns(
    scan: Scan, row: Row, covariates: dict[str, str], *, by_date: bool, age_units_per_year: float = 1
) -> Scan:
    """Add what a row says under `VISIT_COLUMNS`, its covariates, and what those say of the acquisition.

    With ``by_date`` the row's date times the visit, and otherwise its days or months. All are kept in ``clocks``.
    """
    days, months = row.number("days", -50_000, 50_000), row.number("months", -999, 999)
    stated = {"dates": row.day("date", needed=by_date), "days": days, "months": months and months * DAYS_PER_MONTH}
    clocks = {name: time for name, time in stated.items() if time is not None}
    age, capped = row.age(scan.subject, age_units_per_year)
    scan = replace(
        scan,
        days=clocks.get("dates") if by_date else clocks.get("days", clocks.get("months")),
        clocks=clocks,
        diagnosis=row.text("diagnosis"),
        age=age,
        age_capped=capped,
        sex=standard_sex(row.text("sex")),
        site=row.text("site"),
        field_strength=tesla(row.text("field_strength")),
        conversion_months=row.number("conversion_months", 0, 999),
        followed_months=row.number("followed_months", 0, 999),
        covariates={name: value for name, value in covariates.items() if name not in FACTS},
    )
    return with_acquisition(scan, covariates)


def _with_recorded_acquisition(scan: Scan, has_other_scans: bool, reading: Reading) -> Scan:
    """Add what the sidecar says of the scanner, or the DICOM header where it could decide a pair."""
    if not scan.t1w:
        return scan
    fields = own_sidecar(scan.t1w, reading)
    if not fields and has_other_scans and is_dicom(scan.t1w):
        fields = series_fields(scan.t1w)
    return with_acquisition(scan, fields)


def _orientation(row: Row) -> str | None:
    codes = (row.text("orientation") or "").upper()
    if codes and sorted(codes.translate(str.maketrans("LPI", "RAS"))) != ["A", "R", "S"]:
        row.refuse("orientation", "is not three axis codes, one each of L/R, A/P and S/I. Write it like ASL")
    return codes or None


def _note_headings(sheet: Sheet) -> None:
    for place, heading in enumerate(sheet.header):
        column = next((column for column, found in sheet.places.items() if found == place), None)
        absent = [name for name in MANIFEST.columns if name not in sheet.places]
        if column and name_key(heading) != name_key(column):
            sheet.reading.notes.append(f"The column {heading} is read as {column}.")
        elif not column and heading not in FACTS and (close := get_close_matches(name_key(heading), absent, 1, 0.8)):
            sheet.reading.notes.append(f"The column {heading} is only a covariate. Did you mean {close[0]}?")
