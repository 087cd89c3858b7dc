"""The writer of manifests, which read back to the same cohort."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from adpipe.datasets.acquisition import FACTS, facts_in
from adpipe.datasets.cells import WORKBOOK_SUFFIXES
from adpipe.datasets.manifest import MANIFEST
from adpipe.datasets.records import Cohort, Scan
from adpipe.datasets.sheets import guarded
from adpipe.datasets.values import name_key


def manifest_bytes(cohort: Cohort, path: Path) -> bytes:
    """Write every visit of every subject, in the format that the suffix of ``path`` names."""
    rows = _rows(cohort, path.absolute().parent)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _workbook(rows)
    text = io.StringIO()
    csv.writer(text, delimiter="\t" if path.suffix.lower() == ".tsv" else ",", lineterminator="\n").writerows(rows)
    # Excel needs the byte-order mark to read anything but ASCII.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig", "backslashreplace")


def _cell(value: object, folder: Path) -> str:
    if isinstance(value, Path) and value.is_relative_to(folder) and not value.parts[len(folder.parts)].startswith("~"):
        value = value.relative_to(folder).as_posix()
    if isinstance(value, float):
        value = repr(value).removesuffix(".0")
        value += "0" * (len(value.partition(".")[2]) == 3)  # 1.095 would be ambiguous; 1.0950 is not.
    return guarded("" if value is None else str(value))


def _rows(cohort: Cohort, folder: Path) -> list[list[str]]:
    scans = [scan for subject in cohort.subjects for scan in subject.visits]
    covariates = list(dict.fromkeys(name for scan in scans for name in scan.covariates))
    keys = set(map(name_key, covariates))
    # An empty column is kept where a covariate would otherwise be read in its place.
    columns = [
        column
        for column, headings in MANIFEST.columns.items()
        if column == "t1w" or keys & set(headings.split()) or any(getattr(s, column, None) is not None for s in scans)
    ]
    taken = set(map(name_key, columns))
    # A fact needs no column of its own where a covariate already holds it.
    unstated = {name for scan in scans for name, _ in scan.acquisition.items() - facts_in(scan.covariates).items()}
    facts = [name for name in FACTS if name in unstated]
    header = columns + facts + [f"input_{name}" if name_key(name) in taken else name for name in covariates]
    rows: list[Sequence[object]] = [
        [
            *(_value(scan, column) for column in columns),
            *map(scan.acquisition.get, facts),
            *map(scan.covariates.get, covariates),
        ]
        for scan in scans
    ]
    return [[_cell(value, folder) for value in row] for row in (header, *rows)]


def _value(scan: Scan, column: str) -> object:
    return f"{scan.age:g}+" if column == "age" and scan.age_capped else getattr(scan, column, None)


def _workbook(rows: list[list[str]]) -> bytes:
    import openpyxl  # Slow to import.
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    workbook, content = openpyxl.Workbook(write_only=True), io.BytesIO()
    sheet = workbook.create_sheet("manifest")
    for row in rows:
        sheet.append([ILLEGAL_CHARACTERS_RE.sub(" ", cell) or None for cell in row])
    workbook.save(content)
    return content.getvalue()
