"""The decoding of CSV, TSV and XLSX files into rows of text."""

import csv
import io
import re
import warnings
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from bs4 import UnicodeDammit

from adpipe.errors import InputError

MAX_TABLE_MB = 100
MAX_WORKBOOK_CELLS = 5_000_000
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)

Cells = Iterator[tuple[int, list[str]]]
"""Rows, each with the number that an editor shows."""


def readings(path: Path) -> Iterator[Cells]:
    """Yield each way that a file may hold a table: one for each worksheet, or for each separator."""
    try:
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            yield from _worksheets(path)
        else:
            text = _text(path)
            yield from (_split(text, separator, path) for separator in "\t;,|")
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path and its permissions.") from error


def _require_small(path: Path, size: int) -> None:
    if size > MAX_TABLE_MB * 1e6:
        raise InputError(
            f"{path} holds {size / 1e6:.0f} MB, past the limit of {MAX_TABLE_MB} MB for a table. "
            "Remove the rows and columns that you do not need."
        )


def _text(path: Path) -> str:
    _require_small(path, path.stat().st_size)
    content = path.read_bytes() or b"\n"  # The decoder warns about an empty file.
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup or ""
    if "\0" in text:
        raise InputError(f"{path} is no CSV, TSV or XLSX table. Save it as XLSX, or as CSV in UTF-8.")
    return text


def _split(text: str, separator: str, path: Path) -> Cells:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path} row {line} cannot be read ({error}). Look for a quote that is not closed.") from error


def _worksheets(path: Path) -> Iterator[Cells]:
    import openpyxl  # Slow to import, and most manifests are text.

    try:
        with ZipFile(path) as archive:
            _require_small(path, sum(member.file_size for member in archive.infolist()))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They concern styles and extensions, which are not read.
            workbook = openpyxl.load_workbook(path, data_only=True)
    except (BadZipFile, KeyError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(f"{path} is damaged, locked or no XLSX workbook ({error}). Save it again.") from error
    return (_worksheet(sheet, path) for sheet in workbook.worksheets if sheet.sheet_state == "visible")


def _worksheet(sheet: Any, path: Path) -> Cells:
    if sheet.max_row * sheet.max_column > MAX_WORKBOOK_CELLS:
        raise InputError(
            f"{path}: sheet {sheet.title} spans {sheet.dimensions}, past the limit of {MAX_WORKBOOK_CELLS:,} cells. "
            "Copy the table to a new workbook, or save it as CSV."
        )
    rows = [[_shown(cell) for cell in row] for row in sheet.iter_rows()]
    for merged in sheet.merged_cells.ranges:  # A cell merged downwards speaks for each of its rows.
        for row in rows[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = rows[merged.min_row - 1][merged.min_col - 1]
    return enumerate(rows, 1)


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, date):
        return value.isoformat()[:10]
    if type(value) in (int, float) and value % 1 == 0:
        # The number 7 under the format 000 is the id 007.
        return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    return str(value)
