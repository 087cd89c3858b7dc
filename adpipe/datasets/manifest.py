"""A manifest's rows as scans."""

from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from adpipe.datasets.labels import standard_sex
from adpipe.datasets.paths import locate_files
from adpipe.datasets.records import DAYS_PER_MONTH, FILE_COLUMNS, Scan, some
from adpipe.datasets.sheets import Layout, Reading, Row, Sheet, find_sheet, name_key
from adpipe.datasets.values import tesla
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
            covariates=covariates,
            **{column: paths[text] for column in FILE_COLUMNS if (text := row.text(column))},  # type: ignore[arg-type]
        )
        if subject:
            scans.append(with_visit_columns(scan, row, by_date=subject in dated))
        else:
            reading.problems.append(f"{row.source} has no subject. Fill it in, or remove the row.")
    return scans


def with_visit_columns(scan: Scan, row: Row, *, by_date: bool) -> Scan:
    """Add what a row says under VISIT_COLUMNS."""
    days, months = row.number("days", -50_000, 50_000), row.number("months", -999, 999)
    if days is None and months is not None:
        days = months * DAYS_PER_MONTH
    values = {
        "days": row.day("date") if by_date else days,
        "diagnosis": row.text("diagnosis"),
        "age": 89.0 if row.raw("age") == "89+" else row.number("age", 0, 130),  # The cap that BIDS suggests.
        "sex": standard_sex(row.text("sex")),
        "site": row.text("site"),
        "field_strength": tesla(row.text("field_strength")),
        "conversion_months": row.number("conversion_months", 0, 999),
        "followed_months": row.number("followed_months", 0, 999),
    }
    return replace(scan, **{name: value for name, value in values.items() if value is not None})  # type: ignore[arg-type]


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
        elif not column and (close := get_close_matches(name_key(heading), absent, 1, 0.8)):
            sheet.reading.notes.append(f"The column {heading} is only a covariate. Did you mean {close[0]}?")
